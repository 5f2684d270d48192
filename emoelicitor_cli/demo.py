"""`emoelicitor demo`."""

import argparse
import importlib.util
import os
from typing import Any

from .loading import add_model_options, load_pipeline


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("demo", help="try a model in the browser, on this machine only")
    parser.add_argument("--port", type=int, help="the first free one from 7860 by default")
    add_model_options(parser)
    parser.set_defaults(run=_demo)


def _demo(arguments: argparse.Namespace) -> None:
    if importlib.util.find_spec("gradio") is None:
        raise ValueError("The demo needs Gradio. In the project's folder, run: pip install '.[demo]'")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from .web.page import launch

    launch(load_pipeline(arguments, arguments.model), arguments.port)
