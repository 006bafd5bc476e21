"""tdlab reproduce"""

from pathlib import Path

from tdlab._support import checks as check
from tdlab.cli._claims import CLAIMS
from tdlab.cli._figures import panels


def command(claims: list[int], output: Path, quick: bool) -> None:
    numbers = [check.whole("claim", n, 1, len(CLAIMS)) for n in claims] or range(1, len(CLAIMS) + 1)
    panels()  # without matplotlib, fail before the work
    output.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        claim = CLAIMS[number - 1]
        figure, axes = panels(2)
        table, findings = claim(axes, 4 if quick else 96)
        title = f"Claim {number}: {claim.__doc__}"
        figure.suptitle(title)
        figure.savefig(output / f"claim-{number}.png")
        table.to_csv(output / f"claim-{number}.csv", index=False)
        text = table.to_string(index=False, float_format="{:.3g}".format)
        report = "\n".join([title, "", text, "", *(f"- {finding}" for finding in findings), ""])
        (output / f"claim-{number}.txt").write_text(report, "utf-8")
        print(report, flush=True)
    print(f"Written to {output}")
