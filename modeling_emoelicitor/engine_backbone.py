"""A backbone on the engine's layers. It is kept from call to call, for as long as the stock one does not change."""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

from .engine_int8 import Int8Product
from .engine_layers import FastXLNetLayer, Product, joined_bias
from .engine_llama import FastLlama, Multiply
from .engine_reading import PrefixCache
from .engine_weights import Loan, borrow
from .layout import Tokens

# Modules that the view leaves as they are: the output layer has its own way, and the others are small or unused.
UNPACKED = ("lm_head", "auxiliary", "posterior", "reaction_head", "quality_head", "safety")
# A larger weight that could not be borrowed is not copied to compare with: the view is made anew for each call.
MAX_COMPARED = 2**16


class PackedBackbone:
    """With `calibration`, a typical text, a Llama backbone's products are in 8 bits."""

    def __init__(self, model: Any, dtype: torch.dtype, calibration: Tokens | None) -> None:
        stock, family = model.backbone, model.backbone.config.model_type
        self.dtype, self.in_8_bits = dtype, calibration is not None
        self.view, self.prefixes = self._view(stock), PrefixCache() if family == "llama" else None
        self.table = stock.get_input_embeddings().weight
        self.vocabulary: Int8Product | Product | None = None
        if family != "gpt2":  # its output layer needs float32
            self._pack_vocabulary(self.table if family == "xlnet" else stock.get_output_embeddings().weight)
        if calibration is not None:
            ids, types = torch.tensor([calibration.input_ids]), torch.tensor([calibration.token_type_ids])
            states = self.view.base_model.read_exactly(self._embed(model, ids, types))
            if isinstance(self.vocabulary, Int8Product):
                self.vocabulary.calibrate(states)

        # A lent weight reports its use, and the embeddings are read where they are. The rest must be compared.
        self.parts, self.settings = _parts(stock), copy.deepcopy(vars(stock.config))
        tensors = [part for part in self.parts if isinstance(part, Tensor)]
        self.loans: list[Loan] = [tensor.loan for tensor in tensors if hasattr(tensor, "loan")]
        others = [tensor for tensor in tensors if not hasattr(tensor, "loan") and tensor is not self.table]
        is_watched = all(tensor.numel() <= MAX_COMPARED for tensor in others)
        self.copies = [(tensor, tensor.detach().clone()) for tensor in others] if is_watched else None

    def is_current(self, stock: nn.Module) -> bool:
        if self.copies is None or [*map(id, _parts(stock))] != [*map(id, self.parts)]:
            return False
        return vars(stock.config) == self.settings and all(torch.equal(*pair) for pair in self.copies)

    def view_of(self, model: Any) -> Any:
        """The model around this backbone, with its other layers as they are now."""
        view = copy.copy(model)
        view._modules = {
            name: self.view if name == "backbone" else self._view(child, name) for name, child in model._modules.items()
        }
        view.embed = lambda input_ids, types: self._embed(model, input_ids, types)
        if self.prefixes is not None and not model.config.bidirectional_context:
            view.prefixes = self.prefixes
        if vocabulary := self.vocabulary:
            bias = model.output_bias.detach()
            view.word_logits = lambda states: vocabulary(states)[..., : len(bias)].to(bias.dtype).add_(bias)
        return view

    def _embed(self, model: Any, input_ids: Tensor, types: Tensor) -> Tensor:
        return (F.embedding(input_ids, self.table) + model.type_embedding.weight[types]).to(self.dtype)

    def _view(self, module: Any, name: str = "") -> Any:
        if module is None or name in UNPACKED:
            return module
        if isinstance(module, (nn.Linear, Conv1D)):
            return Product.of([module], self.dtype, transposed=isinstance(module, Conv1D))
        if type(module).__name__ == "LlamaModel":
            return FastLlama(module, self.dtype, self._join)
        if type(module).__name__ == "CachedXLNetLayer":
            return FastXLNetLayer(module, self._view(module.rel_attn.layer_norm), self._view(module.ff), self.dtype)
        view = copy.copy(module)
        view._modules = {name: self._view(child, name) for name, child in module._modules.items()}
        if isinstance(module, nn.LayerNorm) or name == "wpe":
            view._parameters = {name: value.detach().to(self.dtype) for name, value in module._parameters.items()}
        return view

    def _join(self, layers: Sequence[nn.Linear]) -> Multiply:
        if self.in_8_bits and (loan := borrow([layer.weight for layer in layers], torch.int8)):
            return Int8Product(loan, joined_bias([layer.bias for layer in layers], self.dtype))
        return Product.of(layers, self.dtype).forward

    def _pack_vocabulary(self, output: Tensor) -> None:
        """The output layer, which is often the embedding table too. That is then looked up in the values kept."""
        loan = borrow([output], torch.int8) if self.in_8_bits else None
        product = (
            Int8Product(loan, None, True) if loan else Product([output], [], self.dtype, keep=output is self.table)
        )
        if product.loan and output is self.table:
            (self.table,) = product.loan.originals or []
        self.vocabulary = product


def _parts(stock: nn.Module) -> list[nn.Module | Tensor]:
    found = (chain([module], module._parameters.values(), module._buffers.values()) for module in stock.modules())
    return [part for part in chain.from_iterable(found) if part is not None]
