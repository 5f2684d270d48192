"""LoRA adapters on a backbone."""

import copy
from typing import Any

import torch
from huggingface_hub import CommitInfo
from peft import LoraConfig, PeftModel
from torch import nn
from transformers.pytorch_utils import Conv1D

from ..modeling_emoelicitor import EmoElicitorModel


class AdaptedModel(PeftModel):
    def push_to_hub(self, *args: Any, **options: Any) -> CommitInfo:  # type: ignore[override]
        """Pushes a whole checkpoint as the model does. peft would push the adapters alone, to a public repository."""
        return merged_copy(self).push_to_hub(*args, **options)


def add_lora(model: EmoElicitorModel, rank: int) -> AdaptedModel:
    """Freezes the backbone under LoRA adapters; the new layers train in full. `merge_and_unload()` undoes it."""
    fixed = {id(parameter) for parameter in model.fixed_parameters()}
    trained = [
        name
        for name in ("type_embedding", "latent_head", "reaction_head")
        if (layer := getattr(model, name)) is not None and id(next(layer.parameters())) not in fixed
    ]
    if model.config.bidirectional_context:
        trained.append("word_embedding")  # for the emoji, which XLNet has never seen
    # XLNet's attention weights are bare parameters, so there only the feed-forward layers are found.
    decoder, output = set(model.backbone.get_decoder().modules()), model.backbone.get_output_embeddings()
    targets = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, (nn.Linear, Conv1D)) and layer in decoder and layer is not output
    }
    config = LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=list(targets),
        modules_to_save=trained,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in targets.values()),
    )
    adapted: Any = AdaptedModel(model, config)
    for module in adapted.modules():
        if hasattr(module, "cast_input_dtype_enabled") and model.dtype == torch.float32:
            module.cast_input_dtype_enabled = False  # it would cast up what autocast casts down again
    return adapted


def merged_copy(adapted: PeftModel) -> EmoElicitorModel:
    """A plain model with the adapters merged in. `adapted` stays as it is, and can train on."""
    # The copy leaves out mixed precision's wrapper around `forward`, which cannot be copied.
    return copy.deepcopy(adapted, {id(vars(adapted).get("forward")): None}).merge_and_unload()
