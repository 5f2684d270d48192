"""The starter checkpoint: a pinned chat model, left as it is, with small heads that choose among its replies."""

import hashlib
import json
import shutil
from copy import deepcopy
from pathlib import Path

import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from ..loading import writing
from ..modeling_emoelicitor import EmoElicitorModel
from ..safety import SafetyWeights
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .defaults import PROVENANCE, STARTER, UNSAFE_THRESHOLD, Blueprint

HEADS, SAFETY = (Path(__file__).with_name(f"{name}.safetensors") for name in ("heads", "safety"))
BACKBONE_SHARD, OWN_SHARD = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


def starter_checkpoint() -> str:
    """The path of an ordinary checkpoint folder. The first call downloads the backbone and builds it."""
    return str(built_checkpoint())


def path_of(name: str) -> str:
    """On the command line, `starter` names the starter checkpoint, unless a checkpoint folder has that name."""
    return starter_checkpoint() if name == "starter" and not Path(name, "config.json").exists() else name


def built_checkpoint(heads: Path = HEADS, safety: Path = SAFETY, blueprint: Blueprint = STARTER) -> Path:
    home = cached_assets_path("emoelicitor", subfolder="starter")
    # A checkpoint carries the package's code and is made by this folder's, so other code needs another folder too.
    sources = [heads, safety, *sorted(HEADS.parent.parent.glob("*.py")), *sorted(HEADS.parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources) + repr(blueprint).encode())
    folder = home / digest.hexdigest()[:16]
    # The folder appears by one rename, so it is whole or absent; the lock keeps two callers from both building it.
    if not folder.exists():
        with FileLock(home / "lock"):
            if not folder.exists():
                unfinished = home / "unfinished"
                shutil.rmtree(unfinished, ignore_errors=True)
                _build(unfinished, heads, safety, blueprint)
                unfinished.rename(folder)
    return folder


def untrained(blueprint: Blueprint = STARTER) -> tuple[EmoElicitorModel, EmoElicitorTokenizer]:
    """The starter with random heads, and without its safety classifiers."""
    backbone, reactions, revision = blueprint.backbone, list(blueprint.aims), blueprint.revision
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone, reactions, revision=revision)
    tokenizer.set_prompting(**blueprint.prompting)
    tokenizer.set_label_words(blueprint.aims)
    with torch.random.fork_rng([]):  # the caller's random numbers should not depend on whether the folder existed
        model = EmoElicitorModel.from_backbone(backbone, reactions, revision=revision, **blueprint.settings)
    model.config.update(deepcopy({"steering": blueprint.steering, "provenance": PROVENANCE}))
    return model, tokenizer


def trained_heads(model: EmoElicitorModel) -> nn.ModuleDict:
    """The layers whose weights are shipped."""
    return nn.ModuleDict({name: getattr(model, name) for name in ("reaction_head", "quality_head")})


def _build(folder: Path, heads: Path, safety: Path, blueprint: Blueprint) -> None:
    model, tokenizer = untrained(blueprint)
    model.safety = SafetyWeights.from_file(safety)
    model.safety.settings["thresholds"]["unsafe"] = UNSAFE_THRESHOLD
    model.config.update({"safety": model.safety.settings, "int8": True})
    trained_heads(model).load_state_dict(load_file(heads))
    own = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith("backbone.")}
    stock = Path(str(cached_file(blueprint.backbone, SAFE_WEIGHTS_NAME, revision=blueprint.revision))).resolve()
    with safe_open(stock, "pt") as file:
        shards = dict.fromkeys(file.keys(), BACKBONE_SHARD) | dict.fromkeys(own, OWN_SHARD)
    with writing(folder.parent):
        model.save_pretrained(folder, state_dict=own)
        tokenizer.save_pretrained(folder)
        (folder / SAFE_WEIGHTS_NAME).rename(folder / OWN_SHARD)
        (folder / SAFE_WEIGHTS_INDEX_NAME).write_text(json.dumps({"metadata": {}, "weight_map": shards}))
        # The downloaded file is the other shard. A hard link outlives the download cache, but cannot cross disks.
        try:
            (folder / BACKBONE_SHARD).hardlink_to(stock)
        except OSError:
            (folder / BACKBONE_SHARD).symlink_to(stock)
