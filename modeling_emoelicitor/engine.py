"""The inference engine, which a pipeline owns: a model's own forward passes, on faster layers where there are some."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import torch
from torch import nn

from .base import ElicitingModel
from .engine_backbone import PackedBackbone
from .engine_weights import lending
from .hardware import fastest_dtype, has_onednn
from .layout import Tokens

PACKED_FAMILIES = ("llama", "gpt2", "xlnet")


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


def can_use_int8(model: ElicitingModel) -> bool:
    return _family(model) == "llama" and has_onednn(model.device, torch.float32)


def choose_engine(
    model: ElicitingModel, dtype: torch.dtype, calibration: Tokens | None = None, last: Engine | None = None
) -> Engine:
    """Chosen for each call, since a model can be moved or given adapters in between.

    Args:
        calibration: A typical text. With one, a Llama backbone computes in 8 bits.
        last: The engine of the last call, which serves again if it still fits.
    """
    if _family(model) in PACKED_FAMILIES and has_onednn(model.device, dtype) and all(map(_is_plain, model.modules())):
        fits = isinstance(last, PackedEngine) and (last.model, last.dtype, last.calibration) == (
            model,
            dtype,
            calibration,
        )
        return last if last and fits else PackedEngine(model, dtype, calibration)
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

    def __init__(self, model: ElicitingModel, dtype: torch.dtype, calibration: Tokens | None = None) -> None:
        self.model, self.dtype, self.calibration = model, dtype, calibration
        self.shares_prefixes = _family(model) != "gpt2"
        self.backbone: PackedBackbone | None = None

    def forget(self) -> None:
        self.backbone = None

    @contextmanager
    def running(self) -> Iterator[ElicitingModel]:
        model: Any = self.model.eval() if self.model.training else self.model
        with lending, torch.inference_mode():
            backbone = self.backbone
            if backbone is None or not backbone.is_current(model.backbone):
                self.backbone = backbone = PackedBackbone(model, self.dtype, self.calibration)
                for loan in backbone.loans:
                    loan.borrowers.add(self)
        with torch.inference_mode():
            yield backbone.view_of(model)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"backbone": None}


def _family(model: ElicitingModel) -> str | None:
    return getattr(getattr(model.config, "text_config", None), "model_type", None)


def _is_plain(module: nn.Module) -> bool:
    """A view would miss what adapters, wrappers and hooks do. Those that transformers sets only record outputs."""
    adapted = type(module).__module__.startswith(("peft", "bitsandbytes", "torch.distributed", "torch.nn.utils"))
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    foreign = any(not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks)
    return not (adapted or foreign or "forward" in vars(module))
