"""Different ways to one reaction, which the candidates take in turn.

A small model samples near-copies of one reply, and a ranker can only choose among what it is given. An instruction
and the first words of the reply set each candidate on a way of its own.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import LogitsProcessor

from .tokenization_emoelicitor import EmoElicitorTokenizer


class Approach(NamedTuple):
    aim: str  # takes the place of the reaction's label words
    first_words: str = ""


def resolve_approaches(approaches: Any, tokenizer: EmoElicitorTokenizer) -> dict[str, list[Approach]]:
    def is_approach(pair: Any) -> bool:
        return isinstance(pair, (list, tuple)) and [*map(type, pair)] == [str, str] and bool(pair[0].strip())

    def is_list(pairs: Any) -> bool:
        return isinstance(pairs, (list, tuple)) and bool(pairs) and all(map(is_approach, pairs))

    if not isinstance(approaches, Mapping) or not all(map(is_list, approaches.values())):
        raise ValueError(f"approaches is {approaches!r:.80}, but must be like {{reaction: [(aim, first words)]}}.")
    try:
        labels = [tokenizer.resolve_reaction(name) for name in approaches]
    except ValueError as error:
        raise ValueError(f"approaches: {error}") from None
    lists = ([Approach(aim.strip(), words.strip()) for aim, words in pairs] for pairs in approaches.values())
    return dict(zip(labels, lists, strict=True))


class BeginWith(LogitsProcessor):
    """Makes each row begin with its own tokens. A row goes its own way from the first one that another rule bars."""

    def __init__(self, beginnings: Sequence[list[int]], prompt_length: int) -> None:
        self.beginnings, self.prompt_length = beginnings, prompt_length

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # type: ignore[override]
        replies = input_ids[:, self.prompt_length :].tolist()
        beams = len(replies) // len(self.beginnings)
        for row, written in enumerate(replies):
            wanted, step = self.beginnings[row // beams], len(written)
            if step < len(wanted) and written == wanted[:step] and scores[row, wanted[step]] > -torch.inf:
                scores[row] = -torch.inf
                scores[row, wanted[step]] = 0
        return scores
