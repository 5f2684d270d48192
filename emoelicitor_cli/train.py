"""`emoelicitor train`."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    # The options are the Trainer's, which need torch. With another prefix than "-", this parser hands them all on.
    parser = commands.add_parser(
        "train", help="train or fine-tune a model on a corpus", add_help=False, prefix_chars="+"
    )
    parser.add_argument("options", nargs=argparse.REMAINDER)
    parser.set_defaults(run=_train)


def _train(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor.training.run import train

    train(arguments.options)
