"""Opening and writing checkpoints, with one plain message for each way in which that can fail."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import cached_file

from .base import ElicitingModel
from .pipeline_emoelicitor import EmoElicitorPipeline
from .tokenization_emoelicitor import EmoElicitorTokenizer

# torch says only that its stream did not advance.
NO_SPACE = re.compile(r"No space left|not enough space|quota exceeded|unexpected pos|file write failed|iostream error")
FAILED_WRITE = re.compile(rf"{NO_SPACE.pattern}|\(os error \d+\)|cannot be opened|open file failed")


class AutoModel(transformers.AutoModel):
    """Opens a checkpoint for `transformers.pipeline`, which saves this class's name and looks it up in transformers."""

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        model = super().from_pretrained(*args, **kwargs)
        model.opened_by_pipeline = True
        return model


def open_config(name: str | os.PathLike, revision: str | None = None) -> PreTrainedConfig:
    name = os.fspath(name)
    if not os.path.isdir(name) and (name.startswith((".", "/", "~")) or os.path.isdir(os.path.dirname(name))):
        raise FileNotFoundError(f"There is no checkpoint folder at {name}.")
    return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)


def open_checkpoint(
    name: str | os.PathLike, revision: str | None = None, **settings: Any
) -> tuple[ElicitingModel, EmoElicitorTokenizer]:
    """The model and its tokenizer."""
    name, config = os.fspath(name), open_config(name, revision)
    if not hasattr(config, "tokenizer_fingerprint"):
        raise ValueError(f"{name} is a '{config.model_type}' model, not an EmoElicitor checkpoint. Train one on it.")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        if not cached_file(name, file, revision=revision, _raise_exceptions_for_missing_entries=False):
            raise FileNotFoundError(f"The checkpoint {name} lacks its tokenizer: there is no {file}.")
    try:
        model = transformers.AutoModel.from_pretrained(name, revision=revision, **settings)
    except SafetensorError as error:
        raise OSError(f"The weight file of {name} is damaged or cut short ({error}).") from None
    try:
        return model, EmoElicitorTokenizer.from_pretrained(name, revision=revision or "main")
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise OSError(f"The tokenizer of {name} cannot be read: {error}") from None


@contextmanager
def writing(folder: str | os.PathLike) -> Iterator[None]:
    """torch, safetensors and tokenizers each report a failed write in a way of their own, and not as an OSError."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0]
        if not (isinstance(error, OSError) or FAILED_WRITE.search(cause)):
            raise
        hint = " Is the disk full?" if NO_SPACE.search(cause) else ""
        raise OSError(f"Could not write to {folder} ({cause}).{hint}") from error


def open_pipeline(name: str | os.PathLike, device: str | None = None, dtype: str = "auto") -> EmoElicitorPipeline:
    if device is not None:
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"The device {device!r} cannot be used: {error}") from None
    model, tokenizer = open_checkpoint(name)
    model.opened_by_pipeline = True
    if dtype == "int8":
        return EmoElicitorPipeline(model, tokenizer, device=device, dtype="auto", int8=True)
    return EmoElicitorPipeline(model, tokenizer, device=device, dtype=getattr(torch, dtype, dtype))
