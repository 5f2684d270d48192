"""The `emoelicitor` command.

Each command module has `add_commands(commands)`, and imports the library only inside the function that it runs, so
that `--help` and argument errors answer at once.
"""

import argparse
from collections.abc import Sequence

from . import build, demo, evaluate, export, predict, push, replies, train
from .errors import run_reporting_errors


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="emoelicitor", description="Write the reply that gets the reaction you want.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (replies, predict, demo, build, train, evaluate, export, push):
        module.add_commands(commands)
    arguments = parser.parse_args(argv)
    return run_reporting_errors(lambda: arguments.run(arguments))
