"""The inference engine, which a pipeline owns: a model's own forward passes, on faster layers where there are some."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

from .base import ElicitingModel
from .engine_layers import FastLlamaLayer, FastXLNetLayer, Product
from .hardware import fastest_dtype, has_onednn

PACKED_FAMILIES = ("llama", "gpt2", "xlnet")
# Modules that the view leaves as they are: the output layer has its own way, and the others are small or unused.
UNPACKED = ("lm_head", "auxiliary", "posterior", "reaction_head", "quality_head", "safety")


class Engine(Protocol):
    @property
    def shares_prefixes(self) -> bool:
        """Whether its attention can read a context that all rows have in common from one copy."""

    def running(self) -> AbstractContextManager[ElicitingModel]:
        """The model to call inside the block, with the weights as they are now."""


def choose_dtype(model: ElicitingModel) -> torch.dtype:
    """The fastest type to compute in that needs no more than the weights' own."""
    if model.dtype == torch.float32 or (model.device.type == "cpu" and model.dtype == torch.bfloat16):
        return fastest_dtype(model.device)
    return torch.float32 if model.device.type == "cpu" else model.dtype


def choose_engine(model: ElicitingModel, dtype: torch.dtype) -> Engine:
    """Chosen for each call, since a model can be moved or given adapters in between."""
    family = getattr(getattr(model.config, "text_config", None), "model_type", None)
    if family in PACKED_FAMILIES and has_onednn(model.device, dtype) and all(map(_is_plain, model.modules())):
        return PackedEngine(model, dtype)
    return StockEngine(model, dtype)


class StockEngine:
    """The model's own modules: for every family and device, and for models with adapters or hooks."""

    shares_prefixes = False

    def __init__(self, model: ElicitingModel, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype

    @contextmanager
    def running(self) -> Iterator[ElicitingModel]:
        # Autocast would keep a narrow copy of every weight until the block ends, were its cache on.
        narrows = self.model.device.type != "cpu" and self.dtype.itemsize < self.model.dtype.itemsize
        autocast = torch.autocast(self.model.device.type, self.dtype if narrows else None, narrows, cache_enabled=False)
        with torch.inference_mode(), autocast:
            yield self.model.eval() if self.model.training else self.model


class PackedEngine:
    """For x86 processors. It runs a view of the model, which shares its parameters and has other layers."""

    def __init__(self, model: ElicitingModel, dtype: torch.dtype) -> None:
        self.model, self.dtype, self.family = model, dtype, model.config.text_config.model_type
        self.shares_prefixes = self.family != "gpt2"

    @contextmanager
    def running(self) -> Iterator[ElicitingModel]:
        model: Any = self.model.eval() if self.model.training else self.model
        view: Any = self._view(model)
        if self.family == "gpt2":  # its output layer needs float32
            view.embed = lambda input_ids, types: model.embed(input_ids, types).to(self.dtype)
        else:
            self._pack_vocabulary(view)
        with torch.inference_mode():
            yield view

    def _view(self, module: Any, name: str = "") -> nn.Module:
        if module is None or name in UNPACKED:
            return module
        if isinstance(module, (nn.Linear, Conv1D)):
            return Product.of([module], self.dtype, transposed=isinstance(module, Conv1D))
        if type(module).__name__ == "LlamaDecoderLayer":
            return FastLlamaLayer(module, self.dtype)
        if type(module).__name__ == "CachedXLNetLayer":
            return FastXLNetLayer(module, self._view(module.rel_attn.layer_norm), self._view(module.ff), self.dtype)
        view = copy.copy(module)
        view._modules = {name: self._view(child, name) for name, child in module._modules.items()}
        if isinstance(module, nn.LayerNorm) or type(module).__name__ == "LlamaRMSNorm" or name == "wpe":
            view._parameters = {name: value.detach().to(self.dtype) for name, value in module._parameters.items()}
        return view

    def _pack_vocabulary(self, view: Any) -> None:
        """The output layer, which is often the embedding table too. That is then looked up in the values kept."""
        table, bias = view.get_input_embeddings().weight, view.output_bias.detach()
        output = table if self.family == "xlnet" else view.backbone.get_output_embeddings().weight
        product = Product([output], [], self.dtype, keep=output is table)
        if product.loan and output is table:
            (table,) = product.loan.originals or []
        types = view.type_embedding.weight.detach()

        def embed(input_ids: Tensor, token_types: Tensor) -> Tensor:
            return (F.embedding(input_ids, table) + types[token_types]).to(self.dtype)

        view.embed = embed
        view.word_logits = lambda states: product(states)[..., : len(bias)] + bias


def _is_plain(module: nn.Module) -> bool:
    """A view would miss what adapters, wrappers and hooks do. Those that transformers sets only record outputs."""
    adapted = type(module).__module__.startswith(("peft", "bitsandbytes", "torch.distributed", "torch.nn.utils"))
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    foreign = any(not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks)
    return not (adapted or foreign or "forward" in vars(module))
