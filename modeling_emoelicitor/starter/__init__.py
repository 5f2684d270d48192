"""The starter checkpoint, shipped as its difference from a pinned revision of its backbone."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from safetensors import safe_open
from safetensors.torch import save_file

from ..loading import writing
from ..modeling_emoelicitor import EmoElicitorModel
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .defaults import STARTER_DEFAULTS, Defaults

DIFFERENCE = Path(__file__).with_name("difference.safetensors")


def starter_checkpoint() -> str:
    """The path of an ordinary checkpoint folder. The first call downloads the backbone and builds it."""
    return str(built_checkpoint(DIFFERENCE))


def path_of(name: str) -> str:
    """On the command line, `starter` names the starter checkpoint, unless a checkpoint folder has that name."""
    return starter_checkpoint() if name == "starter" and not Path(name, "config.json").exists() else name


def built_checkpoint(difference: Path, defaults: Defaults = STARTER_DEFAULTS) -> Path:
    home = cached_assets_path("emoelicitor", subfolder="starter")
    folder = home / hashlib.sha256(difference.read_bytes() + repr(defaults).encode()).hexdigest()[:16]
    # The folder appears by one rename, so it is whole or absent; the lock keeps two callers from both building it.
    if not folder.exists():
        with FileLock(home / "lock"):
            if not folder.exists():
                unfinished = home / "unfinished"
                shutil.rmtree(unfinished, ignore_errors=True)
                parts = _apply(difference)
                defaults.give_to(*parts)
                with writing(home):
                    for part in parts:
                        part.save_pretrained(unfinished)
                unfinished.rename(folder)
    return folder


@torch.no_grad()
def _apply(difference: Path) -> tuple[Any, Any]:
    with safe_open(difference, "pt") as file:
        recipe = json.loads(file.metadata()["recipe"])
        tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
    backbone, reactions, revision = (recipe[key] for key in ("backbone", "reactions", "revision"))
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone, reactions, revision=revision, **recipe["windows"])
    with torch.random.fork_rng([]):  # the caller's random numbers should not depend on whether the folder existed
        model = EmoElicitorModel.from_backbone(backbone, reactions, revision=revision, **recipe["settings"])
    model.generation_config.max_new_tokens = tokenizer.max_reply_tokens
    for name, parameter in model.named_parameters():
        if name in tensors:
            parameter.copy_(tensors[name])
        elif f"{name}.up" in tensors:
            parameter.add_(tensors[f"{name}.up"] @ tensors[f"{name}.down"])
    return model, tokenizer


def save_difference(adapted: Any, recipe: dict[str, Any], path: Path) -> None:
    """Saves a Llama model from `add_lora`, whose adapters have a scale of 1, and what `_apply` needs to rebuild it."""
    renames = {
        "lora_A.default.weight": "weight.down",
        "lora_B.default.weight": "weight.up",
        "modules_to_save.default.": "",
    }
    tensors = {}
    for name, parameter in adapted.get_base_model().named_parameters():
        if parameter.requires_grad:
            for old, new in renames.items():
                name = name.replace(old, new)
            tensors[name] = parameter.detach().half().cpu()
    save_file(tensors, path, {"recipe": json.dumps(recipe)})
