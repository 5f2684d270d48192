"""XLNet's content stream with a key/value cache, on the stock modules' weights.

The stock forward pass keeps hidden states instead of keys and values, and derives distances from where a token stands
in its row. This one takes positions and a mask, so padding, packing and caching are all exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, XLNetConfig, XLNetModel
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.models.xlnet.modeling_xlnet import XLNetLayer

from .attention import attend, dropout


@dataclass
class Distances:
    """How far each query is from each key, worked out once for all layers."""

    lowest: int
    highest: int
    index: Tensor  # (heads, rows * queries, keys), counted from `lowest`
    encode: Callable[[int, int], Tensor]  # the encodings of a span of distances
    dropped: float

    @cached_property
    def encodings(self) -> Tensor:
        """(distances, hidden size)."""
        return dropout(self.encode(self.lowest, self.highest), self.dropped)


class CachedXLNetLayer(GradientCheckpointingLayer, XLNetLayer):
    def __init__(self, config: XLNetConfig, index: int) -> None:
        super().__init__(config)
        self.index = index

    def project(self, hidden: Tensor) -> Tensor:
        return hidden @ torch.cat([self.rel_attn.q, self.rel_attn.k, self.rel_attn.v], 1).flatten(1)

    def merge_heads(self, attended: Tensor) -> Tensor:
        return F.linear(attended, self.rel_attn.o.flatten(1))

    def attention_norm(self, hidden: Tensor) -> Tensor:
        return self.rel_attn.layer_norm(hidden)

    def position_keys(self, distances: Distances) -> Tensor:
        """(heads, head size, distances)."""
        return (self.rel_attn.r.flatten(1).T @ distances.encodings.T).view(*self.rel_attn.r.shape[1:], -1)

    def forward(  # type: ignore[override]
        self, hidden: Tensor, mask: Tensor, distances: Distances, cache: Cache | None
    ) -> Tensor:
        attention, feed_forward = self.rel_attn, self.ff
        rows, queries, _ = hidden.shape
        heads = attention.n_head
        query, key, value = self.project(hidden).view(rows, queries, 3, heads, -1).unbind(2)
        key, value = key.transpose(1, 2), value.transpose(1, 2)
        if cache is not None:
            key, value = cache.update(key, value, self.index)

        position_query = ((query + attention.r_r_bias.to(query.dtype)) * attention.scale).flatten(0, 1).transpose(0, 1)
        by_distance = position_query @ self.position_keys(distances)
        bias = by_distance.gather(2, distances.index).view(heads, rows, queries, -1).transpose(0, 1) + mask
        query = (query + attention.r_w_bias.to(query.dtype)).transpose(1, 2)
        dropped = attention.dropout.p * self.training
        attended = self.merge_heads(attend(query, key, value, bias, attention.scale, dropped).flatten(2))
        hidden = self.attention_norm(hidden + dropout(attended, dropped))
        inner = dropout(feed_forward.activation_function(feed_forward.layer_1(hidden)), dropped)
        return feed_forward.layer_norm(hidden + dropout(feed_forward.layer_2(inner), dropped))


class CachedXLNetModel(XLNetModel):
    supports_gradient_checkpointing = True

    def __init__(self, config: XLNetConfig) -> None:
        super().__init__(config)
        self.layer = nn.ModuleList(CachedXLNetLayer(config, index) for index in range(config.n_layer))
        self.to(torch.get_default_dtype())  # the stock modules make some weights in float32 whatever is asked for
        self.post_init()

    def unused_parameters(self) -> list[nn.Parameter]:
        """The query stream's and the segment encoding's. They are kept so that a stock checkpoint loads whole."""
        layers: Any = self.layer
        return [self.mask_emb, *(p for layer in layers for p in (layer.rel_attn.r_s_bias, layer.rel_attn.seg_embed))]

    def encode_distances(self, lowest: int, highest: int) -> Tensor:
        """(distances, hidden size)."""
        distances = torch.arange(lowest, highest + 1, dtype=torch.float32, device=self.device)
        if self.clamp_len > 0:
            distances = distances.clamp(-self.clamp_len, self.clamp_len)
        frequencies = 1 / 10000 ** (torch.arange(0, self.d_model, 2, device=self.device) / self.d_model)
        return self.positional_embedding(distances, frequencies)[:, 0].to(self.dtype)

    def forward(  # type: ignore[override]
        self, embeddings: Tensor, positions: Tensor, mask: Tensor, cache: Cache | None
    ) -> Tensor:
        between = positions[:, -embeddings.shape[1] :, None] - positions[:, None]
        lowest, highest = (int(bound) for bound in between.aminmax())
        index = (between - lowest).flatten(0, 1).expand(self.config.n_head, -1, -1)
        dropped = self.dropout.p * self.training
        distances = Distances(lowest, highest, index, self.encode_distances, dropped)
        if self.training:
            _ = distances.encodings  # drawn now, or a layer that is recomputed would draw other numbers after them
        hidden = dropout(embeddings, dropped)
        for layer in self.layer:
            hidden = layer(hidden, mask, distances, cache)
        return dropout(hidden, dropped)
