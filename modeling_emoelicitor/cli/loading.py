"""The options that choose a model, and loading it quietly."""

import argparse
from typing import Any


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a checkpoint: a folder, or its name on the Hub")
    parser.add_argument("--device", help="cpu, cuda, cuda:1 and so on; the best at hand by default")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16"], default="auto", help="auto is the fastest")


def load_pipeline(arguments: argparse.Namespace) -> Any:
    from transformers.utils import logging

    from modeling_emoelicitor.loading import open_pipeline

    logging.disable_progress_bar()
    return open_pipeline(arguments.model, arguments.device, arguments.dtype)
