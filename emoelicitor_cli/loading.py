"""The options that run a model, which several commands share."""

import argparse
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeling_emoelicitor import EmoElicitorPipeline
    from modeling_emoelicitor.workflows import OpenAIWriter

WRITER_KEY_VARIABLE = "EMOELICITOR_WRITER_KEY"
DECODING_OPTIONS = {
    "num_replies": (int, "how many distinct replies to print for each reaction"),
    "num_candidates": (int, "how many replies to write and rank"),
    "guidance_scale": (float, "how hard to steer; 1 is not at all"),
    "max_new_tokens": (int, "the longest reply, in tokens"),
    "temperature": (float, "the temperature of sampling"),
    "latent_seed": (int, "sample the latents with this seed, instead of taking their mean"),
}


def add_system_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", metavar="TEXT", help="who the replier is, and facts that it knows")


def add_conversation_options(parser: argparse.ArgumentParser, turns: str = "+") -> None:
    parser.add_argument("turns", nargs=turns, metavar="TURN", help="oldest first; the last is the other person's")
    add_system_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def conversation_of(arguments: argparse.Namespace) -> list[dict[str, str]]:
    from modeling_emoelicitor import as_conversation

    return as_conversation(arguments.turns, arguments.system)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="starter", help="a checkpoint's folder or name on the Hub; the starter by default"
    )
    add_device_options(parser)


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1 and so on; the best at hand by default")
    types = ["auto", "float32", "bfloat16", "int8"]
    parser.add_argument("--dtype", choices=types, default="auto", help="auto is the fastest that the checkpoint allows")


def add_decoding_options(parser: argparse.ArgumentParser) -> None:
    for name, (kind, meaning) in DECODING_OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help=meaning)
    parser.add_argument("--greedy", action="store_true", help="the paper's decoding: one greedy, unguided reply")
    parser.add_argument("--seed", type=int, help="make sampling repeatable")


def decoding_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from modeling_emoelicitor.request import PAPER_DECODING

    options = dict(PAPER_DECODING) if arguments.greedy else {}
    given = {name: getattr(arguments, name) for name in DECODING_OPTIONS if getattr(arguments, name) is not None}
    if "temperature" in given:
        options["do_sample"] = True
    return {**options, **given}


def add_writer_options(parser: argparse.ArgumentParser) -> None:
    about = f"Another model writes, and this one chooses. Any API key is read from {WRITER_KEY_VARIABLE}."
    add = parser.add_argument_group("writer", about).add_argument
    add("--writer", metavar="URL", help="an OpenAI-compatible API, such as http://127.0.0.1:8080/v1")
    add("--writer-model", metavar="NAME", help="needed where the server has several")
    add("--writer-timeout", type=float, metavar="SECONDS", help="for each answer (default: 120)")


def load_writer(arguments: argparse.Namespace, **options: Any) -> "OpenAIWriter | None":
    if arguments.writer is None:
        if arguments.writer_model or arguments.writer_timeout:
            raise ValueError("--writer-model and --writer-timeout need --writer, the server's address.")
        return None
    from modeling_emoelicitor.workflows import OpenAIWriter

    if arguments.writer_timeout is not None:
        options["timeout"] = arguments.writer_timeout
    key = os.environ.get(WRITER_KEY_VARIABLE)
    return OpenAIWriter(arguments.writer, arguments.writer_model, api_key=key, **options)


def quieten() -> None:
    """Hides the libraries' bars and reports about loading weights. A download still shows its progress."""
    from huggingface_hub.utils import enable_progress_bars
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    enable_progress_bars()


def load_pipeline(arguments: argparse.Namespace, model: str) -> "EmoElicitorPipeline":
    from modeling_emoelicitor.loading import open_pipeline
    from modeling_emoelicitor.starter import path_of

    quieten()
    return open_pipeline(path_of(model), arguments.device, arguments.dtype)
