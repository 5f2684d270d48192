"""Attention and dropout, for XLNet and for the engine's Llama layer.

Off the CPU these are torch's own. On it, for rows of a few hundred tokens, torch's fused attention takes several
times as long to differentiate as the plain products do, and its dropout takes longer than the layer it follows.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

RANDOM_LEVELS = 2**16
# In bfloat16, fused attention from one query is faster only while the count of operations matters more than their size.
MIN_UNFUSED_KEYS = 1024


def dropout(values: Tensor, share: float) -> Tensor:
    """Draws 16 bits for each value from a fast generator, which torch's own seeds."""
    if not share or values.device.type != "cpu":
        return F.dropout(values, share) if share else values
    dropped = max(1, round(share * RANDOM_LEVELS))
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = generator.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    keep = torch.from_numpy((bits >= dropped).view(np.uint8)).view(values.shape).to(values.dtype)
    return (values * keep).mul_(RANDOM_LEVELS / (RANDOM_LEVELS - dropped))


class Prefixed(NamedTuple):
    """Keys or values whose beginning, the same in every row, is held once."""

    common: Tensor  # (heads, length, size)
    own: Tensor  # (rows, heads, length, size)


def attend(query: Tensor, key: Any, value: Any, bias: Tensor, scale: float, dropped: float = 0.0) -> Tensor:
    """(rows, queries, heads, size), from (rows, heads, length, size). Several query heads may share a key head."""
    rows, heads, queries, size = query.shape
    prefixed = isinstance(key, tuple)  # loaded as remote code, the pipeline has a Prefixed class of its own
    key_heads = (key.own if prefixed else key).shape[1]
    grouped = query.reshape(rows, key_heads, -1, size)  # the queries that share a key head become one matrix
    is_long = queries > 1 or rows * key_heads * bias.shape[-1] >= MIN_UNFUSED_KEYS

    def weights_of(scores: Tensor) -> Tensor:
        biased = torch.add(bias, scores.view(rows, heads, queries, -1), alpha=scale)
        return dropout(biased.softmax(-1), dropped).view_as(scores)

    if prefixed:
        weights = weights_of(torch.cat([_times_common(grouped, key.common.mT), _scores(grouped, key.own)], -1))
        on_common, on_own = weights.tensor_split([key.common.shape[1]], -1)
        attended = (on_own @ value.own).add_(_times_common(on_common, value.common))
    elif query.device.type == "cpu" and (torch.is_grad_enabled() or (value.dtype == torch.bfloat16 and is_long)):
        attended = weights_of(_scores(grouped, key)) @ value
    elif queries == 1 and bias.shape[1] == 1:
        attended = F.scaled_dot_product_attention(grouped, key, value, bias, dropped, scale=scale)
    else:
        if heads != key_heads:
            key, value = (shared.repeat_interleave(heads // key_heads, 1) for shared in (key, value))
        attended = F.scaled_dot_product_attention(query, key, value, bias, dropped, scale=scale)
    return attended.reshape(query.shape).transpose(1, 2)


def _scores(query: Tensor, key: Tensor) -> Tensor:
    # The product would copy a slice of a cache anyway, and transposed, which takes three times as long.
    return query @ key.contiguous().mT


def _times_common(each_row: Tensor, common: Tensor) -> Tensor:
    """One product for each head, over all rows at once."""
    return (each_row.transpose(0, 1).flatten(1, 2) @ common).unflatten(1, (len(each_row), -1)).transpose(0, 1)
