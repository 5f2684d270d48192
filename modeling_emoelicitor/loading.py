"""Opening a checkpoint by name, with one plain message for each way in which that can fail."""

import os
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel
from transformers.utils import cached_file

from .pipeline_emoelicitor import EmoElicitorPipeline
from .tokenization_emoelicitor import EmoElicitorTokenizer


def open_checkpoint(name: str | os.PathLike, revision: str | None = None, **settings: Any) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    name = os.fspath(name)
    if not os.path.isdir(name) and (name.startswith((".", "/", "~")) or os.path.isdir(os.path.dirname(name))):
        raise FileNotFoundError(f"There is no checkpoint folder at {name}.")
    config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not hasattr(config, "tokenizer_fingerprint"):
        raise ValueError(f"{name} is a '{config.model_type}' model, not an EmoElicitor checkpoint. Train one on it.")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        if not cached_file(name, file, revision=revision, _raise_exceptions_for_missing_entries=False):
            raise FileNotFoundError(f"The checkpoint {name} lacks its tokenizer: there is no {file}.")
    try:
        model = AutoModel.from_pretrained(name, revision=revision, **settings)
    except SafetensorError as error:
        raise OSError(f"The weight file of {name} is damaged or cut short ({error}).") from None
    return model, EmoElicitorTokenizer.from_pretrained(name, revision=revision)


def open_pipeline(name: str | os.PathLike, device: str | None = None, dtype: str = "auto") -> EmoElicitorPipeline:
    if device is not None:
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"The device {device!r} cannot be used: {error}") from None
    return EmoElicitorPipeline(*open_checkpoint(name), device=device, dtype=getattr(torch, dtype, dtype))
