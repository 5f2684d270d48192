"""`emoelicitor push`."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("push", help="upload a finished checkpoint to the Hub, or retry a failed upload")
    parser.add_argument("folder", help="the output folder of a training run")
    parser.add_argument("repository", help="NAME or OWNER/NAME")
    parser.add_argument("--public", action="store_true", help="allow or create a public repository")
    parser.add_argument("--revision", metavar="BRANCH", help="created if need be; main by default")
    parser.set_defaults(run=_push)


def _push(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor.hub import push_checkpoint

    options = {"private": not arguments.public, "revision": arguments.revision}
    print(push_checkpoint(arguments.folder, arguments.repository, **options).repo_url)
