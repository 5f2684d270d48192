"""Weights in the layout of oneDNN's kernels, which are twice as fast on a few rows, without a second copy of them.

The engine borrows a weight: it packs the values, and the parameter is left empty. Any use of that parameter, even
through `.data`, first takes the values back, and the engine's next call packs them anew. So the two cannot differ.
This file holds every private operation of torch that the engine needs.
"""

import ctypes
import mmap
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

# oneDNN chooses a layout for a number of rows. This one serves from one row to thousands.
TYPICAL_ROWS = 16
# What an empty parameter can still answer.
METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("dtype", "device", "shape", "ndim", "requires_grad", "is_meta")),
    *(Tensor.is_floating_point, Tensor.numel, Tensor.size, Tensor.dim, Tensor.__len__),
}

# Threads may share a model, and a parameter must not be seen half lent.
_lending = threading.RLock()


class BorrowedParameter(nn.Parameter):
    loan: "Loan"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in METADATA:
            with _lending:
                for value in tree_leaves((args, kwargs)):
                    if isinstance(value, cls):
                        value.loan.give_back()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.loan.give_back()
        return self.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        self.loan.give_back()
        return self.__deepcopy__(memo)


class Loan:
    """Parameters that are held as one packed (outputs, inputs) matrix, one below the other.

    Args:
        transposed: The parameters are (inputs, ...), not (outputs, ...).
        keep: Keep the values as they are too, in `originals`. A narrower `dtype` always does, to lose nothing.
    """

    def __init__(self, parameters: Sequence[Tensor], dtype: torch.dtype, transposed: bool, keep: bool) -> None:
        # The parameters hold the loan. Held in turn, they would outlive their model until the next collection.
        self.parameters, self.dtype, self.transposed = [*map(weakref.ref, parameters)], dtype, transposed
        values = [parameter.detach() for parameter in parameters]
        matrices = [value.flatten(1).T if transposed else value.flatten(1) for value in values]
        self.sizes = [len(matrix) for matrix in matrices]
        joined = torch.cat(matrices) if len(matrices) > 1 else matrices[0].contiguous()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(joined.to(dtype), TYPICAL_ROWS)
        self.originals = values if keep or dtype != values[0].dtype else None
        for parameter, value in zip(parameters, values, strict=True):
            parameter.data = value.new_full((), torch.nan).expand(value.shape)
            parameter.__class__, parameter.loan = BorrowedParameter, self  # type: ignore[attr-defined]
            if self.originals is None:
                _unmap(value)

    def give_back(self) -> None:
        with torch.inference_mode(False), torch.no_grad():
            values = self.originals or [
                (matrix.T if self.transposed else matrix).clone(memory_format=torch.contiguous_format)
                for matrix in self.packed.to_dense().split(self.sizes)
            ]
        for reference, value in zip(self.parameters, values, strict=True):
            if (parameter := reference()) is None:
                continue
            parameter.__class__ = nn.Parameter
            del parameter.loan  # type: ignore[attr-defined]
            parameter.data = value.view(parameter.shape)


def borrow(
    parameters: Sequence[Tensor], dtype: torch.dtype, transposed: bool = False, keep: bool = False
) -> Loan | None:
    """The loan of these parameters. There is none while another tensor shares their memory, and could write to it."""
    with _lending, torch.inference_mode(False):
        loan = getattr(parameters[0], "loan", None)
        if loan and loan.dtype == dtype and [id(lent()) for lent in loan.parameters] == [*map(id, parameters)]:
            return loan
        storages = [parameter.untyped_storage() for parameter in parameters]
        # One use is the parameter's, and one is the storage object's here.
        if any(torch._C._storage_Use_Count(storage._cdata) > 2 for storage in storages):
            return None
        if any(type(parameter) is not nn.Parameter or parameter.is_inference() for parameter in parameters):
            return None
        return Loan(parameters, dtype, transposed, keep)


def packed_product(values: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(values, packed, bias, "none", [], "")


def _unmap(value: Tensor) -> None:
    """Lets go of a weight that was mapped from its file. Its pages would count as ours while the file stays mapped."""
    if sys.platform != "linux" or value.untyped_storage().resizable():
        return
    start = -(-value.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    end = (value.data_ptr() + value.nbytes) // mmap.PAGESIZE * mmap.PAGESIZE
    for line in Path("/proc/self/maps").read_bytes().splitlines() if start < end else []:
        span, _, _, _, inode = line.split()[:5]
        first, last = (int(address, 16) for address in span.split(b"-"))
        if int(inode) and first <= start and end <= last:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
