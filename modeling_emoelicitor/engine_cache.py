"""The key/value cache of the pipeline's decoding loop."""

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

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity, self.length = capacity, 0
        self.common: Tensor | None = None  # (2, heads, length, size)

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        rows, heads, new, size = key_states.shape
        if not self.length:
            self.store = key_states.new_empty(2, rows, heads, self.capacity, size)
        start, self.length = self.length, self.length + new
        keys, values = self.store.narrow(3, 0, self.length).unbind()
        keys.narrow(2, start, new).copy_(key_states)
        values.narrow(2, start, new).copy_(value_states)
        return (keys, values) if self.common is None else tuple(map(Prefixed, self.common, (keys, values)))

    def get_seq_length(self) -> int:
        return self.length + (0 if self.common is None else self.common.shape[2])

    def share(self) -> None:
        """What the one row holds so far becomes the beginning of all rows, without being copied for each."""
        self.common = self.store[:, 0, :, : self.length].contiguous()
        self.capacity, self.length = self.capacity - self.length, 0

    def spread(self, sources: Tensor) -> None:
        """Row i becomes a copy of row `sources[i]`."""
        if self.length:
            filled = self.store[:, :, :, : self.length]
            self.store = self.store.new_empty(2, len(sources), *self.store.shape[2:])
            self.store[:, :, :, : self.length] = filled.index_select(1, sources)

    def shrink(self, rows: int, gaps: Tensor, fillers: Tensor) -> None:
        if self.length:
            self.store[:, gaps, :, : self.length] = self.store[:, fillers, :, : self.length]
            self.store = self.store[:, :rows]
