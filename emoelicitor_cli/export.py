"""`emoelicitor export`."""

import argparse
from typing import Any

from .loading import quieten
from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a stock causal model, for vLLM, llama.cpp and the like")
    parser.add_argument("checkpoint", help="a checkpoint's folder or name on the Hub, or `starter`")
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder")
    parser.set_defaults(run=_export)


def _export(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor.starter import path_of
    from modeling_emoelicitor.workflows import export_checkpoint

    quieten()
    export_checkpoint(path_of(arguments.checkpoint), arguments.folder)
    print(printable(f"Wrote {arguments.folder}. It neither ranks nor checks replies: use its server as a --writer."))
