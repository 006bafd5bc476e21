"""The command line. This file imports nothing heavy, so that --help is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tdlab.errors import RuleError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tdlab",
        description="Temporal-difference learning on finite Markov processes.",
        epilog="Exit codes: 0 on success, 2 for a mistake in the input, 1 if the system failed "
        "(a full disk), 130 after Ctrl-C.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run", help="run an experiment file; a rerun carries on where it stopped"
    )
    run.add_argument("file", type=Path, help="the experiment, in TOML")
    run.add_argument("-o", "--output", type=Path, help="default: <file>-results, beside the file")
    run.add_argument("--threads", type=int, help="default: all CPUs")
    inspect = commands.add_parser("inspect", help="describe a problem or a saved result")
    inspect.add_argument(
        "target", help="a result, an experiment file, a log, a model's table or a built-in problem"
    )
    inspect.add_argument("--gamma", type=float, help="the discount, for a log or an edge list")
    reproduce = commands.add_parser(
        "reproduce", help="check the two papers' claims: figures and tables"
    )
    reproduce.add_argument(
        "claims", nargs="*", type=int, metavar="CLAIM", help="1 to 6; default: all"
    )
    reproduce.add_argument(
        "-o", "--output", type=Path, default=Path("tdlab-reproduction"), help="default: %(default)s"
    )
    reproduce.add_argument("--quick", action="store_true", help="fewer runs, so noisier figures")
    reproduce.add_argument("--pdf", action="store_true", help="write each figure as a PDF too")
    reproduce.add_argument("--threads", type=int, help="default: all CPUs")
    commands.add_parser("info", help="print the version, the instruction set and the thread count")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        importlib.import_module(f"._{options.pop('command')}", __name__).command(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("tdlab: interrupted; what was saved is kept", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, ImportError, OSError, MemoryError, RuleError) as error:
        print(f"tdlab: error: {error}", file=sys.stderr)
        bad_path = FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError
        return 2 if isinstance(error, ValueError | TypeError | bad_path) else 1
    return 0
