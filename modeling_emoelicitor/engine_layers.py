"""The engine's stand-ins for stock layers. Decoding is bound by reading the weights and by the count of small
operations, so projections are joined and packed, and the rest is done in as few operations as it can be.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

from .engine_weights import borrow, packed_product
from .xlnet import CachedXLNetLayer, Distances

AHEAD = 64  # distances


def joined_bias(biases: Sequence[Tensor | None], dtype: torch.dtype) -> Tensor | None:
    given = [bias.detach() for bias in biases if bias is not None]
    return torch.cat(given).to(dtype) if given else None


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
        self.bias = joined_bias(biases, dtype)
        # Packed in a wider type, the weights would take twice the memory.
        is_narrow = weights[0].dtype.itemsize < dtype.itemsize
        self.loan = None if is_narrow else borrow(weights, dtype, transposed, keep)

    @classmethod
    def of(cls, layers: Sequence[nn.Linear | Conv1D], dtype: torch.dtype, **options: bool) -> "Product":
        return cls([layer.weight for layer in layers], [layer.bias for layer in layers], dtype, **options)

    def forward(self, values: Tensor) -> Tensor:
        if self.loan and values.dtype == self.dtype:  # a cast that does nothing still takes a microsecond
            return packed_product(values, self.loan.packed, self.bias)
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
        self.index, self.dtype, attention = layer.index, dtype, layer.rel_attn
        # Plain attributes and functions, in the right type, for what the stock layer looks up at every step.
        biases = {name: getattr(attention, name).detach().to(dtype) for name in ("r_r_bias", "r_w_bias")}
        self.rel_attn: Any = SimpleNamespace(**vars(attention), **biases, dropout=attention.dropout)
        calls = {name: module.forward for name, module in feed_forward.named_children()}
        self.ff: Any = SimpleNamespace(**vars(feed_forward) | calls)
        self.project = Product([attention.q, attention.k, attention.v], [], dtype, True).forward  # type: ignore
        self.merge_heads = Product([attention.o], [], dtype).forward  # type: ignore
        self.attention_norm = norm.forward  # type: ignore[method-assign]
        self.distance_product = Product([attention.r], [], dtype, transposed=True)
        self.known: tuple[range, Tensor] = (range(0), torch.empty(0))

    def position_keys(self, distances: Distances) -> Tensor:
        """Worked out ahead for the steps to come, which each reach one token further back, and kept for later calls."""
        span, keys = self.known
        if distances.lowest not in span or distances.highest not in span:
            span = range(min(span.start, distances.lowest - AHEAD), max(span.stop, distances.highest + AHEAD))
            keys = self.distance_product(distances.encode(span.start, span.stop - 1).to(self.dtype))
            keys = keys.T.reshape(self.rel_attn.n_head, self.rel_attn.d_head, -1).contiguous()
            self.known = span, keys
        return keys[..., distances.lowest - span.start : distances.highest - span.start + 1]
