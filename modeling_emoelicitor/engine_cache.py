"""The key/value cache of the pipeline's decoding loop."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig
from transformers.cache_utils import DynamicLayer

from .attention import Prefixed


def cache_bytes_a_token(config: PreTrainedConfig, dtype: torch.dtype) -> int:
    """About what the keys and values of one token take, over all layers."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", 1)
    width = text.hidden_size * (getattr(text, "num_key_value_heads", None) or heads) // heads
    return 2 * getattr(text, "num_hidden_layers", 1) * width * dtype.itemsize


class ReservedLayer(DynamicLayer):
    """A cache layer that writes into space set aside, instead of copying itself at every step."""

    def __init__(self, max_rows: int, capacity: int) -> None:
        super().__init__()
        self.max_rows, self.capacity, self.length = max_rows, capacity, 0
        self.common: Tensor | None = None  # (2, heads, length, size): the beginning of every row
        self.store: Tensor | None = None  # (2, max rows, heads, capacity, size)

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        rows, heads, new, size = key_states.shape
        if self.store is None:
            self.store = key_states.new_empty(2, self.max_rows, heads, self.capacity, size)
        start, self.length = self.length, self.length + new
        store = self.store if rows == self.max_rows else self.store.narrow(1, 0, rows)
        keys, values = store.narrow(3, 0, self.length).unbind()
        keys.narrow(2, start, new).copy_(key_states)
        values.narrow(2, start, new).copy_(value_states)
        return (keys, values) if self.common is None else tuple(map(Prefixed, self.common, (keys, values)))

    def get_seq_length(self) -> int:
        return self.length + (0 if self.common is None else self.common.shape[2])

    def share(self) -> None:
        """What the one row holds so far becomes the beginning of all rows, without being copied for each."""
        if self.store is not None:
            self.common, self.store = self.store[:, 0, :, : self.length].contiguous(), None
            self.capacity, self.length = self.capacity - self.length, 0

    def fill(self, row: int, keys_values: Tensor) -> None:
        """`keys_values` (2, heads, tokens, size) become the last of the row's `length` tokens, after any padding."""
        _, heads, count, size = keys_values.shape
        if self.store is None:
            self.store = keys_values.new_empty(2, self.max_rows, heads, self.capacity, size)
        self.store[:, row, :, : self.length - count] = 0
        self.store[:, row, :, self.length - count : self.length] = keys_values

    def copy_rows(self, targets: Tensor, sources: Tensor) -> None:
        if self.store is not None:
            filled = self.store[:, :, :, : self.length]
            filled.index_copy_(1, targets, filled.index_select(1, sources))


def rearrange(layers: Sequence[ReservedLayer], sources: Tensor) -> None:
    """Row i becomes what row `sources[i]` is."""
    moved = (sources != torch.arange(len(sources), device=sources.device)).nonzero()[:, 0]
    for layer in layers if len(moved) else []:
        layer.copy_rows(moved, sources[moved])
