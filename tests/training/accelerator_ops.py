"""Finds the operations that would fail on a GPU, without one.

A run on the CPU follows which tensors would be on the accelerator: the weights, whatever is sent to a device or made
on one, and whatever is computed from those, until `.cpu()`. torch's own table says which backends have each kernel.
"""

import functools
from contextlib import contextmanager
from pathlib import Path

import torch
import torchgen
import yaml
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

BACKENDS = {"CUDA", "MPS"}
# The attention function picks this kernel only on a CPU.
PICKED_BY_DEVICE = "_scaled_dot_product_flash_attention_for_cpu"


@functools.cache
def native_functions():
    table = Path(torchgen.__file__).with_name("packaged") / "ATen/native/native_functions.yaml"
    return {entry["func"].partition("(")[0]: entry for entry in yaml.load(table.read_bytes(), yaml.CSafeLoader)}


def backends_without(name):
    entry = native_functions().get(name)
    if entry is None:  # an overload that torch generates from the others
        entry = native_functions()[name.partition(".")[0]]
    keys = {key.strip() for listed in entry.get("dispatch", {}) for key in listed.split(",")}
    keys |= {"CUDA"} if "ufunc_inner_loop" in entry else set()
    if "structured_delegate" in entry:
        return backends_without(entry["structured_delegate"]) - keys
    return (
        set()
        if not keys or any(key.startswith("Composite") and "Nested" not in key for key in keys)
        else BACKENDS - keys
    )


def tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def place(*values, on_device):
    for tensor in tensors(values):
        tensor.untyped_storage().on_device = on_device


def is_on_device(tensor):
    return isinstance(tensor, torch.nn.Parameter) or getattr(tensor.untyped_storage(), "on_device", False)


class Moves(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if function is torch.Tensor.cpu:
            result = result.clone()
            place(result, on_device=False)
        elif any(isinstance(value, torch.device) for value in (*args, *kwargs.values())):
            place(result, on_device=True)
        return result


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen, self.in_float64 = set(), set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with self:  # in inference mode, an operation that is made of others arrives whole
            if (result := function.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        result, inputs = function(*args, **kwargs), tensors(args, kwargs)
        if any(map(is_on_device, inputs)) and function.namespace != "profiler":
            place(result, on_device=True)
            self.seen.add(function.name())
            if any(tensor.dtype == torch.float64 and is_on_device(tensor) for tensor in inputs + tensors(result)):
                self.in_float64.add(function.name())
        return result

    def faults(self):
        found = {f"{name} in float64, which MPS lacks" for name in self.in_float64}
        for namespace, name in (full.split("::") for full in self.seen if PICKED_BY_DEVICE not in full):
            missing = backends_without(name) if namespace == "aten" else BACKENDS
            found |= {f"{namespace}::{name} has no {backend} kernel" for backend in missing}
        return found


@contextmanager
def watching():
    with Moves(), Operations() as operations:
        yield operations
