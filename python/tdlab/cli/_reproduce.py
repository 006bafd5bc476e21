"""tdlab reproduce"""

from pathlib import Path

from tdlab._support import checks as check
from tdlab.cli._claims import CLAIMS, Effort
from tdlab.cli._figures import panels


def command(claims: list[int], output: Path, quick: bool, pdf: bool, threads: int | None) -> None:
    effort = Effort(
        runs=4 if quick else 96,
        threads=None if threads is None else check.whole("threads", threads, 1),
    )
    asked = claims or range(1, len(CLAIMS) + 1)
    numbers = [check.whole("claim", n, low=1, high=len(CLAIMS)) for n in asked]
    panels()  # without matplotlib, fail before the work
    output.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        claim = CLAIMS[number - 1]
        figure, axes = panels(2)
        figure.set_size_inches(11, 5.6)
        table, findings = claim(axes, effort)
        title = f"Claim {number}: {claim.__doc__}"
        figure.suptitle(title)
        for suffix in ["png"] + ["pdf"] * pdf:
            figure.savefig(output / f"claim-{number}.{suffix}")
        table.to_csv(output / f"claim-{number}.csv", index=False)
        text = table.filter(regex="(?<!, low)(?<!, high)$").to_string(
            index=False, float_format="{:.3g}".format
        )
        report = "\n".join([title, "", text, "", *(f"- {finding}" for finding in findings), ""])
        (output / f"claim-{number}.txt").write_text(report, "utf-8")
        print(report, flush=True)
    print(f"Written to {output}")
