"""`emoelicitor demo`."""

import argparse
import importlib.util
from typing import Any

from .loading import add_model_options, add_writer_options, load_pipeline, load_writer


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("demo", help="serve a chat page and a JSON API, on this machine only by default")
    parser.add_argument("--port", type=int, default=7860, help="7860 by default; 0 takes any free one")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on. There is no login")
    add_model_options(parser)
    add_writer_options(parser)
    parser.set_defaults(run=_demo)


def _demo(arguments: argparse.Namespace) -> None:
    if not all(map(importlib.util.find_spec, ("fastapi_offline", "uvicorn"))):
        raise ValueError("The demo needs its extra. In the project's folder, run: pip install '.[demo]'")
    from .web.server import listen, make_server, url_of

    writer = load_writer(arguments)
    with listen(arguments.host, arguments.port) as listener:  # first, so that a taken port is told at once
        server = make_server(load_pipeline(arguments, arguments.model), writer, listener)
        print(f"The demo is at {url_of(listener)} and its API at {url_of(listener)}/docs. Ctrl+C ends it.", flush=True)
        server.run([listener])
