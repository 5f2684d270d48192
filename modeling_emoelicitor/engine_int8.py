"""Products with 8-bit weights and activations: half the memory to read, and twice the arithmetic in a cycle.

Rounded as they are, a few huge activations would leave no levels for the rest. So both sides of a product are first
changed in two ways that cancel out. Each input channel is scaled until activations and weights share its size
(SmoothQuant, Xiao et al. 2023), and a Hadamard rotation then spreads what still stands out over a block of channels.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .conversation import as_conversation
from .engine_weights import Int8Matrix, Loan, release_pages

BLOCK = 64
# Rounding in bfloat16 can carry the largest value one level further.
TOP_LEVEL = 126
# Weights are rounded in pieces of this many, which stay in the processor's cache from one step to the next.
PIECE = 2**18
# The size of a channel's weights is estimated from one row in so many.
ROW_SAMPLE = 32
# The VNNI kernel for fewer rows than this reads the weights a fifth more slowly.
MIN_ROWS = 4
TINY = 1e-12
SAME_SIZE = {torch.bfloat16: torch.int16, torch.float32: torch.int32}
# The activations of this conversation give the scales. Each of its tokens adds to the time that the first call takes.
CALIBRATION_CHAT = as_conversation(
    [
        "My order #4821 never came, and it's been 3 weeks. Why?!",
        "Oh no, I'm sorry. That must feel awful! Could you give me a day to find it?",
        "ok thanks (my sister gets married on Friday)",
    ],
    system="You work at a shop.",
)


class Quantized(NamedTuple):
    matrix: Int8Matrix
    scales: Tensor  # (inputs,): the weights were multiplied by these, so activations are divided
    rotation: Tensor  # (block, block)
    mean_row: Tensor | None  # (inputs,): taken out of every row of the weights before rounding


@functools.cache
def has_vnni() -> bool:
    """Without those instructions, pairs of products are summed in 16 bits, which only 7-bit weights cannot overflow."""
    full = torch.full((16, 64), TOP_LEVEL, dtype=torch.int8)
    sums = Int8Matrix(full, torch.ones(16)).times(full.clone(), torch.float32)
    return bool((sums == 64 * TOP_LEVEL**2).all())


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix


def _rounded(values: Tensor, rotation: Tensor, top_level: int) -> tuple[Tensor, Tensor]:
    """Rotates each row, and gives its levels (rows, inputs), still as floats, and its step (rows, 1)."""
    rotated = (values.view(-1, len(rotation)) @ rotation).view(values.shape)
    # Positive floats are ordered as their bits are, and whole numbers compare three times as fast.
    largest = rotated.abs().view(SAME_SIZE[rotated.dtype]).amax(1, keepdim=True).view(rotated.dtype)
    steps = largest.div_(top_level).clamp_min_(TINY)
    return rotated.div_(steps).round_(), steps


def quantize(weights: Sequence[Tensor], activations: Tensor, centred: bool) -> Quantized:
    """`weights` stand one below the other, and `activations` (tokens, inputs) are typical of their input."""
    dtype, inputs = activations.dtype, activations.shape[1]
    sample = torch.cat([weight[::ROW_SAMPLE] for weight in weights]).float()
    mean_row = sample.mean(0).to(dtype) if centred else None
    sizes = [
        values.square().mean(0).sqrt()
        for values in (activations.float(), sample if mean_row is None else sample - mean_row)
    ]
    # A channel that was silent in so short a text need not be so in others.
    of_activations, of_weights = (size.clamp_min(size.median() / 4 + TINY) for size in sizes)
    scales = (of_activations / of_weights).sqrt().to(dtype)
    rotation = _hadamard(math.gcd(inputs, BLOCK)).to(dtype)

    levels, steps, row = torch.empty(sum(map(len, weights)), inputs, dtype=torch.int8), [], 0
    for piece in (piece.to(dtype) for weight in weights for piece in weight.split(max(1, PIECE // inputs))):
        scaled = (piece if mean_row is None else piece - mean_row) * scales
        levels[row : row + len(piece)], step = _rounded(scaled, rotation, TOP_LEVEL if has_vnni() else TOP_LEVEL // 2)
        steps.append(step[:, 0])
        row += len(piece)
    # Rotating both sides multiplies their product by the size of the block.
    return Quantized(Int8Matrix(levels, torch.cat(steps) / len(rotation)), scales, rotation, mean_row)


class Int8Product:
    """Linear layers with the same input, side by side. `exact` must come first, since it calibrates.

    Args:
        is_output: This is the output layer, whose rows have much in common and whose logits need float32.
    """

    def __init__(self, loan: Loan, bias: Tensor | None, is_output: bool = False) -> None:
        self.loan, self.bias, self.is_output = loan, bias, is_output

    def __call__(self, values: Tensor) -> Tensor:
        matrix, scales, rotation, mean_row = self.loan.packed
        rows = values.reshape(-1, values.shape[-1])
        levels, steps = _rounded(rows / scales, rotation, TOP_LEVEL)
        levels = levels.to(torch.int8)
        if len(rows) < MIN_ROWS and has_vnni():
            levels = F.pad(levels, (0, 0, 0, MIN_ROWS - len(rows)))
        output = matrix.times(levels, torch.float32 if self.is_output else values.dtype)[: len(rows)].mul_(steps)
        if mean_row is not None:
            output += (rows * mean_row).sum(1, keepdim=True)
        return (output if self.bias is None else output.add_(self.bias)).view(*values.shape[:-1], -1)

    def calibrate(self, values: Tensor) -> None:
        """`values` (1, tokens, inputs) are those of one text. Its first token is like no other, and is left out."""
        if self.loan.packed is None:
            self.loan.packed = quantize(self.loan.originals or [], values[0, 1:], self.is_output)
        for weight in self.loan.originals or []:
            release_pages(weight)

    def exact(self, values: Tensor) -> Tensor:
        """The product with the weights as they were lent."""
        output = torch.cat([F.linear(values, weight.to(values.dtype)) for weight in self.loan.originals or []], -1)
        self.calibrate(values)
        return output if self.bias is None else output.add_(self.bias)
