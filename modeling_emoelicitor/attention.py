"""Attention and dropout, as every backbone trains with them.

Off the CPU these are torch's own. On it, for rows of a few hundred tokens, torch's fused attention takes several
times as long to differentiate as the plain products do, and its dropout takes longer than the layer it follows.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RANDOM_LEVELS = 2**16


def dropout(values: Tensor, share: float) -> Tensor:
    """Draws one random number for four values, where torch draws one for each."""
    if not share or values.device.type != "cpu":
        return F.dropout(values, share) if share else values
    dropped = round(share * RANDOM_LEVELS)
    bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    keep = bits.view(torch.int16)[: values.numel()].view(values.shape) >= dropped - RANDOM_LEVELS // 2
    # The backward kernel is the masked, scaled product, and it keeps only the mask for the gradient.
    return torch.ops.aten.native_dropout_backward(values, keep, RANDOM_LEVELS / (RANDOM_LEVELS - dropped))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, dropped: float = 0.0) -> Tensor:
    """(rows, queries, heads, size), from (rows, heads, length, size). Several query heads may share a key head."""
    rows, heads, queries, size = query.shape
    key_heads = key.shape[1]
    if queries == 1 and bias.shape[1] == 1:  # the queries that share a key head become one small matrix
        grouped = query.reshape(rows, key_heads, -1, size)
        return F.scaled_dot_product_attention(grouped, key, value, bias, dropped, scale=scale).view(
            rows, 1, heads, size
        )
    if query.device.type == "cpu" and torch.is_grad_enabled():
        scores = query.reshape(rows, key_heads, -1, size) @ key.transpose(2, 3)
        weights = dropout(torch.add(bias, scores.view(rows, heads, queries, -1), alpha=scale).softmax(-1), dropped)
        return (weights.view_as(scores) @ value).view(query.shape).transpose(1, 2)
    if heads != key_heads:
        key, value = (shared.repeat_interleave(heads // key_heads, 1) for shared in (key, value))
    return F.scaled_dot_product_attention(query, key, value, bias, dropped, scale=scale).transpose(1, 2)


def stock_layer_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    """`attend` in the form of transformers' `AttentionInterface`."""
    return attend(query, key, value, mask, scaling, options.get("dropout", 0.0)), None
