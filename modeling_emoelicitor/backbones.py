"""The backbone seam: embeddings, positions, who may see whom and a cache go in; hidden states come out."""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AutoModel, Cache, PreTrainedConfig

from .attention import stock_layer_attention
from .masks import additive_mask
from .xlnet import CachedXLNetModel

ATTENTION = "emoelicitor"
AttentionInterface.register(ATTENTION, stock_layer_attention)


def build_backbone(config: PreTrainedConfig) -> Any:
    if config.model_type == "xlnet":
        return CachedXLNetModel._from_config(config, attn_implementation="eager")
    return AutoModel.from_config(config, attn_implementation=ATTENTION)


def run_backbone(backbone: Any, embeddings: Tensor, positions: Tensor, visible: Tensor, cache: Cache | None) -> Tensor:
    """`embeddings` are the new tokens'. `positions` (rows, keys) and `visible` cover the cached tokens too."""
    device = embeddings.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else embeddings.dtype
    mask = additive_mask(visible, dtype)
    if backbone.config.model_type == "xlnet":
        return backbone(embeddings, positions, mask, cache)
    window = backbone.config.max_position_embeddings
    if positions.shape[1] > window and positions.max() >= window:
        raise ValueError(f"The conversation and its reply are longer than the backbone's {window} positions.")
    output = backbone(
        inputs_embeds=embeddings,
        position_ids=positions[:, -embeddings.shape[1] :],
        attention_mask=mask,
        cache=cache,
        use_cache=cache is not None,
    )
    return output.last_hidden_state
