"""The engine's stand-in for the body of a stock Llama model."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache

from .attention import attend
from .engine_int8 import Int8Product
from .masks import additive_mask

Multiply = Callable[[Tensor], Tensor]


class FirstTokens(NamedTuple):
    """Where sequences begin, and one layer's exact keys and values there, each (sequences, heads, size)."""

    rows: Tensor
    columns: Tensor
    keys: Tensor
    values: Tensor


class Output(NamedTuple):
    last_hidden_state: Tensor


class FastNorm:
    """RMSNorm, in four operations where torch's takes eight."""

    def __init__(self, norm: Any, dtype: torch.dtype) -> None:
        size = len(norm.weight)
        self.gain = (norm.weight.detach().float() * size**0.5).to(dtype)
        self.least = torch.tensor((size * norm.variance_epsilon) ** 0.5, dtype=dtype)

    def __call__(self, hidden: Tensor) -> Tensor:
        return (hidden / torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).hypot_(self.least)).mul_(self.gain)


class FastLlamaLayer(nn.Module):
    """A stock Llama layer in four products, with queries and keys rotated together."""

    def __init__(self, layer: Any, dtype: torch.dtype, join: Callable[[Sequence[nn.Linear]], Multiply]) -> None:
        super().__init__()
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        self.index, self.head_size, self.activation = attention.layer_idx, attention.head_dim, mlp.act_fn.forward
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads
        projections = [attention.q_proj, attention.k_proj, attention.v_proj]
        self.products = [*map(join, (projections, [attention.o_proj], [mlp.gate_proj, mlp.up_proj], [mlp.down_proj]))]
        self.norms = [FastNorm(norm, dtype) for norm in (layer.input_layernorm, layer.post_attention_layernorm)]

    def exact(self) -> "FastLlamaLayer":
        layer = copy.copy(self)
        layer.products = [each.exact if isinstance(each, Int8Product) else each for each in self.products]
        return layer

    def forward(
        self, hidden: Tensor, mask: Tensor, cos: Tensor, sin: Tensor, cache: Cache | None, first: FirstTokens | None
    ) -> Tensor:
        rows, length, _ = hidden.shape
        (project, merge_heads, widen, narrow), (attention_norm, mlp_norm) = self.products, self.norms
        projected = project(attention_norm(hidden)).view(rows, length, -1, self.head_size).transpose(1, 2)
        rotating, value = projected.split_with_sizes([self.heads + self.key_heads, self.key_heads], 1)
        rotated = (rotating * cos).addcmul_(rotating.roll(self.head_size // 2, -1), sin)
        query, key = rotated.split_with_sizes([self.heads, self.key_heads], 1)
        if first is not None:
            key[first.rows, :, first.columns], value[first.rows, :, first.columns] = first.keys, first.values
        if cache is not None:
            key, value = cache.update(key, value, self.index)
        hidden = merge_heads(attend(query, key, value, mask, self.head_size**-0.5).flatten(2)).add_(hidden)
        gate, up = widen(mlp_norm(hidden)).chunk(2, -1)
        return narrow(self.activation(gate).mul_(up)).add_(hidden)

    __call__ = forward


class FastLlama(nn.Module):
    """Takes the arguments that `run_backbone` gives a stock body.

    The first token of a sequence draws the attention that has nowhere else to go, with activations thousands of times
    the usual size. They do not survive 8 bits, so there its keys and values come from the exact weights, once.
    """

    def __init__(self, body: Any, dtype: torch.dtype, join: Callable[[Sequence[nn.Linear]], Multiply]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(FastLlamaLayer(layer, dtype, join) for layer in body.layers)
        self.whole: list[Any] = [*self.layers]  # `lower_layers` shortens `layers`
        self.norm, self.rotary, self.config = FastNorm(body.norm, dtype), body.rotary_emb.forward, body.config
        self.signs = torch.tensor([-1, 1], dtype=dtype).repeat_interleave(self.whole[0].head_size // 2)
        self.first_tokens: dict[bytes, Tensor] = {}  # embedding: (layers, 2, heads, size)

    def forward(
        self, inputs_embeds: Tensor, position_ids: Tensor, attention_mask: Tensor, cache: Cache | None, **_: Any
    ) -> Output:
        firsts = self._first_tokens(inputs_embeds, position_ids, attention_mask)
        return Output(self._run(self.layers, inputs_embeds, position_ids, attention_mask, cache, firsts))

    __call__ = forward

    @property
    def base_model(self) -> "FastLlama":
        return self

    def read_exactly(self, embeddings: Tensor) -> Tensor:
        """The states of one text (1, tokens, size), without rounding. The first call calibrates the 8-bit products."""
        positions, cache = torch.arange(embeddings.shape[1])[None], DynamicCache()
        mask = additive_mask(positions[:, None] <= positions[:, :, None], embeddings.dtype)
        states = self._run([layer.exact() for layer in self.whole], embeddings, positions, mask, cache, None)
        layers: list[Any] = cache.layers
        first = [torch.stack([layer.keys[0, :, 0], layer.values[0, :, 0]]) for layer in layers]
        self.first_tokens[_bytes(embeddings[0, 0])] = torch.stack(first)
        return states

    def _first_tokens(self, embeddings: Tensor, positions: Tensor, mask: Tensor) -> list[FirstTokens] | None:
        if not self.first_tokens or positions.all():
            return None
        is_token = mask[:, 0, :, -embeddings.shape[1] :].diagonal(dim1=1, dim2=2) == 0  # padding does not see itself
        rows, columns = ((positions == 0) & is_token).nonzero(as_tuple=True)
        for embedding in embeddings[rows, columns]:
            if _bytes(embedding) not in self.first_tokens:
                self.read_exactly(embedding[None, None])
        known = [self.first_tokens[_bytes(embedding)] for embedding in embeddings[rows, columns]]
        return [FirstTokens(rows, columns, *layer) for layer in torch.stack(known, 2)] if known else None

    def _run(
        self,
        layers: Any,
        hidden: Tensor,
        positions: Tensor,
        mask: Tensor,
        cache: Cache | None,
        firsts: list[FirstTokens] | None,
    ) -> Tensor:
        cos, sin = (values.unsqueeze(1) for values in self.rotary(hidden, positions))
        sin = sin * self.signs
        for layer in layers:
            hidden = layer(hidden, mask, cos, sin, cache, firsts[layer.index] if firsts else None)
        return self.norm(hidden)


def _bytes(values: Tensor) -> bytes:
    return values.view(torch.uint8).numpy().tobytes()
