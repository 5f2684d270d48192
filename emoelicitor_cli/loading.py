"""The options that run a model, which several commands share."""

import argparse
from typing import Any

DECODING_OPTIONS = {
    "num_replies": (int, "how many distinct replies to print for each reaction"),
    "num_candidates": (int, "how many replies to write and rank"),
    "guidance_scale": (float, "how hard to steer; 1 is not at all"),
    "max_new_tokens": (int, "the longest reply, in tokens"),
    "temperature": (float, "the temperature of sampling"),
    "latent_seed": (int, "sample the latents with this seed, instead of taking their mean"),
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="starter", help="a checkpoint's folder or name on the Hub; the starter by default"
    )
    add_device_options(parser)


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1 and so on; the best at hand by default")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16"], default="auto", help="auto is the fastest")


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


def quieten() -> None:
    """Hides the libraries' bars and reports about loading weights. A download still shows its progress."""
    from huggingface_hub.utils import enable_progress_bars
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    enable_progress_bars()


def load_pipeline(arguments: argparse.Namespace, model: str) -> Any:
    from modeling_emoelicitor.loading import open_pipeline
    from modeling_emoelicitor.starter import path_of

    quieten()
    return open_pipeline(path_of(model), arguments.device, arguments.dtype)
