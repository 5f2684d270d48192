"""Who may see whom.

One rule serves training and generation: a token sees the tokens of its own sequence up to its last visible position.
For a causal token that is its own position; for a bidirectional one it is the end of its bidirectional stretch.
"""

import torch
from torch import Tensor

from .layout import REPLIER


def positions_of(present: Tensor) -> Tensor:
    """Positions that skip padding, wherever it stands."""
    return (present.cumsum(-1) - 1).clamp(min=0)


def prompt_end(places: Tensor, types: Tensor, present: Tensor) -> Tensor:
    """The place of the last token before the reply start: the last that is not the replier's."""
    return (places * (present & (types != REPLIER))).amax(-1, keepdim=True)


def last_visible_positions(positions: Tensor, types: Tensor, present: Tensor, bidirectional_context: bool) -> Tensor:
    """The reply is causal; context and label may be bidirectional."""
    if not bidirectional_context:
        return positions
    return torch.maximum(positions, prompt_end(positions, types, present))


def visibility(same_sequence: Tensor, key_positions: Tensor, last_visible: Tensor) -> Tensor:
    """(rows, queries, keys), from `key_positions` (rows, keys) and `last_visible` (rows, queries)."""
    return same_sequence & (key_positions[:, None, :] <= last_visible[:, :, None])


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """(rows, 1, queries, keys). Finite, so padding that sees nothing gives no NaN, even once a bias is added."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min / 2)[:, None]
