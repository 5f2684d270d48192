"""Weights in the layout of oneDNN's kernels, which are twice as fast on a few rows, without a second copy of them.

The engine borrows a weight: it packs the values, and the parameter is left empty. Any use of that parameter, even
through `.data`, first takes the values back, and the engine's next call packs them anew. So the two cannot differ.
Where packing rounds them, the exact values are kept to give back; mapped from their file, those take no memory.
This file holds every private operation of torch that the engine needs.
"""

import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

# oneDNN chooses a layout for a number of rows. This one serves from one row to thousands.
TYPICAL_ROWS = 16
TILE = 64
# What an empty parameter can still answer.
METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("dtype", "device", "shape", "ndim", "requires_grad", "is_meta")),
    *(Tensor.is_floating_point, Tensor.numel, Tensor.size, Tensor.dim, Tensor.__len__),
}

# Linux describes each page of the process there. An entry's top three bits are: present, swapped, from a file.
PAGE_MAP, ABSENT, PRESENT_FROM_FILE = Path("/proc/self/pagemap"), 0b000, 0b101

# Threads may share a model, and a parameter must not be seen half lent.
lending = threading.RLock()


class Borrower(Protocol):
    def forget(self) -> None:
        """Drops all that was worked out from a loan, which has ended."""


class BorrowedParameter(nn.Parameter):
    loan: "Loan"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in METADATA:
            with lending:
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
        dtype: The packed matrix's. For int8, which needs calibrating, the borrower sets `packed`.
        transposed: The parameters are (inputs, ...), not (outputs, ...).
        keep: Keep the values as they are too, in `originals`. A narrower `dtype` always does, to lose nothing.
    """

    def __init__(self, parameters: Sequence[Tensor], dtype: torch.dtype, transposed: bool, keep: bool) -> None:
        # The parameters hold the loan. Held in turn, they would outlive their model until the next collection.
        self.parameters, self.dtype, self.transposed = [*map(weakref.ref, parameters)], dtype, transposed
        self.borrowers: weakref.WeakSet[Borrower] = weakref.WeakSet()
        values = [parameter.detach() for parameter in parameters]
        matrices = [value.flatten(1).T if transposed else value.flatten(1) for value in values]
        self.sizes = [len(matrix) for matrix in matrices]
        self.packed: Any = None
        if dtype != torch.int8:
            joined = torch.cat(matrices) if len(matrices) > 1 else matrices[0].contiguous()
            self.packed = torch.ops.mkldnn._reorder_linear_weight(joined.to(dtype), TYPICAL_ROWS)
        self.originals = values if keep or dtype != values[0].dtype else None
        for parameter, value in zip(parameters, values, strict=True):
            parameter.data = value.new_full((), torch.nan).expand(value.shape)
            parameter.__class__, parameter.loan = BorrowedParameter, self  # type: ignore[attr-defined]
            release_pages(value)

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
        for borrower in list(self.borrowers):
            borrower.forget()


def borrow(
    parameters: Sequence[Tensor], dtype: torch.dtype, transposed: bool = False, keep: bool = False
) -> Loan | None:
    """The loan of these parameters. There is none while another tensor shares their memory, and could write to it."""
    with lending, torch.inference_mode(False):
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


class Int8Matrix:
    """Whole numbers (outputs, inputs), and for each output the step that they count."""

    # oneDNN packs byte by byte, which would be half of the time to start. So where `_lay_out` is seen to give the same
    # bytes for one matrix, it fills copies of that one for the others of its shape.
    patterns: ClassVar = weakref.WeakValueDictionary[torch.Size, Tensor]()

    def __init__(self, levels: Tensor, steps: Tensor) -> None:
        self.steps, self.zero_points = steps.float(), torch.zeros(len(steps), dtype=torch.long)
        if (pattern := self.patterns.get(levels.shape)) is not None:
            self.packed = pattern.clone()
            _lay_out(levels, _words_of(self.packed))
            return
        self.packed = torch.ops.onednn.qlinear_prepack(levels, [TYPICAL_ROWS, levels.shape[1]])
        (outputs, inputs), words = levels.shape, _words_of(self.packed)
        fits = outputs % TILE == inputs % TILE == 0 and words.nbytes == outputs * (inputs + 4)
        # Equal levels would agree with any layout.
        if fits and len(levels[:TILE].unique()) > TILE and torch.equal(_lay_out(levels, words.clone()), words):
            self.patterns[levels.shape] = self.packed

    def times(self, levels: Tensor, dtype: torch.dtype) -> Tensor:
        """The product with int8 `levels` (rows, inputs), which are overwritten."""
        unsigned = levels.view(torch.uint8).bitwise_xor_(128)  # adds 128: only unsigned inputs have a fast kernel
        return torch.ops.onednn.qlinear_pointwise.default(
            unsigned, 1.0, 128, self.packed, self.steps, self.zero_points, None, 1.0, 0, dtype, "none", [], ""
        )


def _words_of(packed: Tensor) -> Tensor:
    memory = (ctypes.c_int32 * (torch.ops.mkldnn._nbytes(packed) // 4)).from_address(torch.ops.mkldnn.data_ptr(packed))
    return torch.frombuffer(memory, dtype=torch.int32)


def _lay_out(levels: Tensor, words: Tensor) -> Tensor:
    """For each tile of outputs, four inputs of each output in turn; and at the end each output's negated sum."""
    tiles = levels.view(torch.int32).unflatten(0, (-1, TILE))
    words[: tiles.numel()].view(tiles.mT.shape).copy_(tiles.mT)
    words[tiles.numel() :] = torch._int_mm(levels, levels.new_full((levels.shape[1], 1), -1))[:, 0]
    return words


def release_pages(value: Tensor) -> None:
    """Takes a weight that is mapped from its file out of resident memory. Reading it brings it back."""
    first, last = -(-value.data_ptr() // mmap.PAGESIZE), (value.data_ptr() + value.nbytes) // mmap.PAGESIZE
    if first >= last or value.untyped_storage().resizable() or not os.access(PAGE_MAP, os.R_OK):
        return
    with PAGE_MAP.open("rb", buffering=0) as file:
        file.seek(8 * first)
        flags = np.frombuffer(file.read(8 * (last - first)), np.uint64) >> 61
    # A page that was written to is no longer the file's, and would be lost.
    if len(flags) == last - first and ((flags == ABSENT) | (flags == PRESENT_FROM_FILE)).all():
        start, size = ctypes.c_void_p(first * mmap.PAGESIZE), ctypes.c_size_t((last - first) * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_DONTNEED)
