"""The engine's stand-ins for stock layers. Decoding is bound by reading the weights and by the count of small
operations, so projections are joined and packed, and the rest is done in as few operations as it can be.

They are made for one call, from the stock layers as those then are.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache
from transformers.pytorch_utils import Conv1D

from .attention import attend
from .engine_weights import borrow, packed_product
from .xlnet import CachedXLNetLayer, Distances


class Product(nn.Module):
    """One or more linear layers with the same input, computed in `dtype` and side by side."""

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor | None],
        dtype: torch.dtype,
        transposed: bool = False,
        keep: bool = False,
    ) -> None:
        super().__init__()
        self.weights, self.dtype, self.transposed = weights, dtype, transposed
        given = [bias.detach() for bias in biases if bias is not None]
        self.bias = torch.cat(given).to(dtype) if given else None
        # Packed in a wider type, the weights would take twice the memory.
        is_narrow = weights[0].dtype.itemsize < dtype.itemsize
        self.loan = None if is_narrow else borrow(weights, dtype, transposed, keep)

    @classmethod
    def of(cls, layers: Sequence[nn.Linear | Conv1D], dtype: torch.dtype, **options: bool) -> "Product":
        return cls([layer.weight for layer in layers], [layer.bias for layer in layers], dtype, **options)

    def forward(self, values: Tensor) -> Tensor:
        if self.loan:
            return packed_product(values.to(self.dtype), self.loan.packed, self.bias).to(values.dtype)
        matrices = (weight.flatten(1).T if self.transposed else weight.flatten(1) for weight in self.weights)
        # One row is bound by memory, in any type. For more, widening a matrix costs less than emulating its type.
        dtype = self.weights[0].dtype if values.numel() == values.shape[-1] else self.dtype
        output = torch.cat([F.linear(values.to(dtype), matrix.to(dtype)) for matrix in matrices], -1)
        return (output if self.bias is None else output + self.bias).to(values.dtype)

    __call__ = forward  # nn.Module's hook handling costs a tenth of such a product


class FastXLNetLayer(CachedXLNetLayer):
    def __init__(self, layer: Any, norm: nn.Module, feed_forward: nn.Module, dtype: torch.dtype) -> None:
        nn.Module.__init__(self)
        self.training = False  # a new module is in training mode, and this one would drop values
        self.index, self.rel_attn, self.ff, self.dtype = layer.index, layer.rel_attn, feed_forward, dtype
        attention = layer.rel_attn
        self.project = Product([attention.q, attention.k, attention.v], [], dtype, True).forward  # type: ignore
        self.merge_heads = Product([attention.o], [], dtype).forward  # type: ignore
        self.attention_norm = norm.forward  # type: ignore[method-assign]
        self.distance_product = Product([attention.r], [], dtype, transposed=True)
        self.known: tuple[range, Tensor] = (range(0), torch.empty(0))

    def position_keys(self, distances: Distances) -> Tensor:
        """Worked out ahead for the steps to come, which each reach one token further back."""
        span, keys = self.known
        if distances.lowest not in span or distances.highest not in span:
            span = range(distances.lowest, distances.highest + 64)
            keys = self.distance_product(distances.encode(span.start, span.stop - 1).to(self.dtype))
            keys = keys.T.reshape(*self.rel_attn.r.shape[1:], -1).contiguous()
            self.known = span, keys
        return keys[..., distances.lowest - span.start : distances.highest - span.start + 1]


class FastLlamaLayer(nn.Module):
    """A stock Llama layer in four products, with queries and keys rotated together."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        self.index, self.head_size, self.activation = attention.layer_idx, attention.head_dim, mlp.act_fn.forward
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads
        self.project = Product.of([attention.q_proj, attention.k_proj, attention.v_proj], dtype).forward
        self.merge_heads = Product.of([attention.o_proj], dtype).forward
        self.widen = Product.of([mlp.gate_proj, mlp.up_proj], dtype).forward
        self.narrow = Product.of([mlp.down_proj], dtype).forward
        self.attention_gain, self.mlp_gain = (
            (norm.weight.detach().float() * config.hidden_size**0.5).to(dtype)
            for norm in (layer.input_layernorm, layer.post_attention_layernorm)
        )
        self.least_norm = torch.tensor((config.hidden_size * config.rms_norm_eps) ** 0.5, dtype=dtype)
        self.signs = torch.tensor([-1, 1], dtype=dtype).repeat_interleave(self.head_size // 2)

    def normalized(self, hidden: Tensor, gain: Tensor) -> Tensor:
        """RMSNorm, in four operations where torch's takes eight."""
        return (hidden / torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).hypot_(self.least_norm)).mul_(gain)

    def forward(
        self, hidden: Tensor, attention_mask: Tensor, position_embeddings: Any, cache: Cache | None, **_: Any
    ) -> Tensor:
        rows, length, _size = hidden.shape
        cos, sin = position_embeddings
        projected = self.project(self.normalized(hidden, self.attention_gain))
        projected = projected.view(rows, length, -1, self.head_size).transpose(1, 2)
        rotating, value = projected.split_with_sizes([self.heads + self.key_heads, self.key_heads], 1)
        swapped = rotating.roll(self.head_size // 2, -1)
        rotated = (rotating * cos.unsqueeze(1)).addcmul_(swapped, (sin * self.signs).unsqueeze(1))
        query, key = rotated.split_with_sizes([self.heads, self.key_heads], 1)
        if cache is not None:
            key, value = cache.update(key, value, self.index)
        attended = attend(query, key, value, attention_mask, self.head_size**-0.5)
        hidden = self.merge_heads(attended.flatten(2)).add_(hidden)
        gate, up = self.widen(self.normalized(hidden, self.mlp_gain)).chunk(2, -1)
        return self.narrow(self.activation(gate).mul_(up)).add_(hidden)

    __call__ = forward
