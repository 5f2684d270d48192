"""Training's passes over a batch, packed into one.

The prior, the posterior and the reaction head each read a different selection (a branch) of an example's tokens.
Branches are laid end to end in rows of equal length and kept apart by the mask, so hardly any work goes to padding.
On a causal backbone, an example's branches share one copy of its context, as do neighbours with the same context:

    tokens      c c c c | L o r r | o r r n L | o r r | padding
    part        0         1 (prior) 2 (posterior) 3 (label-free)
    position    0 1 2 3   4 5 6 7   4 5 6 7 8   4 5 6

Here c is the context, L the label, o the opening, r the reply and n the next utterance. A token sees part 0
and its own part.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .layout import IGNORED, LABEL
from .masks import last_visible_positions, positions_of, visibility

# Few distinct shapes let the matrix kernels be reused from step to step.
WIDTH_STEP = 8
# Attention within a row is quadratic, so only so many examples share a context.
MAX_SHARERS = 16


@dataclass
class Branch:
    selected: Tensor  # (examples, length), bool
    bidirectional: bool = False


class Sections:
    """The parts of the layout in a batch of examples, as (examples, length) masks."""

    def __init__(self, types: Tensor, present: Tensor, labels: Tensor) -> None:
        self.reply = labels != IGNORED
        in_prompt = present & (self.reply.cumsum(-1) == 0)
        self.predicting = self.reply.roll(-1, -1)  # the reply start, and every reply token but the last
        self.start = self.predicting & in_prompt
        self.label = in_prompt & (types == LABEL)
        # Without a label nothing sets the opening apart, and all but the reply start counts as context.
        self.context = in_prompt & (self.label.cumsum(-1) == 0) & ~self.start
        self.opening = in_prompt & ~self.context & ~self.label
        self.following = present & ~in_prompt & ~self.reply

    def prior(self, keep_label: Tensor | bool = True) -> Branch:
        return Branch(self.context | (self.label & keep_label) | self.opening | self.predicting)

    def label_free(self) -> tuple[Branch, Tensor]:
        """The branch that the reaction head reads, and the tokens whose states it takes."""
        return self.prior(keep_label=False), self.predicting

    def posterior(self) -> Branch:
        return Branch(self.context | self.opening | self.reply | self.following, bidirectional=True)

    def start_states(self, states: Tensor) -> Tensor:
        """For `states` at the `predicting` tokens, end to end: the state at each one's reply start."""
        return states[self.start[self.predicting]].repeat_interleave(self.reply.sum(-1), 0)


@dataclass
class Packed:
    sources: Tensor  # (rows, width): the flat index, in the batch, of the token that stands here
    positions: Tensor  # (rows, width)
    visible: Tensor  # (rows, width, width)
    slots: Tensor  # (branches, examples, length): the flat index, in the rows, of each branch's token


def pack(
    branches: Sequence[Branch], context: Tensor, input_ids: Tensor, types: Tensor, bidirectional_context: bool
) -> Packed:
    examples, length = context.shape
    shared = torch.zeros_like(context) if bidirectional_context else context
    # Part 0 is what the branches share; then comes what each holds alone. All are (examples, parts, length).
    held = torch.stack([shared, *(branch.selected & ~shared for branch in branches)], 1)
    positions = positions_of(held | shared[:, None])
    last_visible = last_visible_positions(positions, types[:, None], held, bidirectional_context).clone()
    for index, branch in enumerate(branches, start=1):
        if branch.bidirectional:
            last_visible[:, index] = length

    owner = _context_owners(torch.stack([input_ids, types, context], 1) * context[:, None])
    held[:, 0] &= (owner == torch.arange(examples, device=owner.device))[:, None]
    example, part, column = held.nonzero(as_tuple=True)
    branch_of = (example * held.shape[1] + part) * (part > 0)
    # A group is what must stand in one row.
    group = branch_of if bidirectional_context else owner[example]
    sizes = torch.bincount(group)
    offsets, rows, width = _fill_rows(sizes.tolist())
    slot = (sizes.new_tensor(offsets) - sizes.cumsum(0) + sizes)[group] + torch.arange(len(group), device=group.device)

    def laid_out(values: Tensor, padding: int = 0) -> Tensor:
        return values.new_full((rows * width,), padding).index_copy_(0, slot, values).view(rows, width)

    groups, parts, row_positions = laid_out(group, -1), laid_out(branch_of), laid_out(positions[held])
    same_sequence = (groups[:, :, None] == groups[:, None]) & (
        (parts[:, :, None] == parts[:, None]) | (parts[:, None] == 0)
    )
    return Packed(
        sources=laid_out(example * length + column),
        positions=row_positions,
        visible=visibility(same_sequence, row_positions, laid_out(last_visible[held])),
        slots=slot.new_zeros(examples, held.shape[1], length).masked_scatter_(held, slot).transpose(0, 1)[1:],
    )


def _context_owners(contexts: Tensor) -> Tensor:
    """For each example, the first of its neighbours with the same context, as candidate replies have."""
    index = torch.arange(len(contexts), device=contexts.device)
    first = (index * (contexts != contexts.roll(1, 0)).flatten(1).any(1)).cummax(0).values
    return first + (index - first) // MAX_SHARERS * MAX_SHARERS


def _fill_rows(sizes: list[int]) -> tuple[list[int], int, int]:
    """Each group's flat offset, the number of rows and their width. The longest group goes to the emptiest row."""
    loads = [(0, row) for row in range(sum(sizes) // max(sizes))]
    places = {}
    for group in sorted(range(len(sizes)), key=lambda group: -sizes[group]):
        load, row = places[group] = loads[0]
        heapq.heapreplace(loads, (load + sizes[group], row))
    width = -(-max(loads)[0] // WIDTH_STEP) * WIDTH_STEP
    return [row * width + start for _, (start, row) in sorted(places.items())], len(loads), width
