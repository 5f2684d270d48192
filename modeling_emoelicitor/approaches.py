"""Different ways to one reaction, which the candidates take in turn.

A small model samples near-copies of one reply, and a ranker can only choose among what it is given. An instruction
and the first words of the reply's sentences set each candidate on a way of its own.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import LogitsProcessor

from .stopping import ends_sentence
from .tokenization_emoelicitor import EmoElicitorTokenizer


class Approach(NamedTuple):
    aim: str  # takes the place of the reaction's label words
    first_words: str = ""
    next_words: str = ""  # begin another sentence, once the model has ended its first


def resolve_approaches(approaches: Any, tokenizer: EmoElicitorTokenizer) -> dict[str, list[Approach]]:
    def is_approach(pair: Any) -> bool:
        is_texts = isinstance(pair, (list, tuple)) and [*map(type, pair)] in ([str] * 2, [str] * 3)
        return is_texts and bool(pair[0].strip())

    def is_list(pairs: Any) -> bool:
        return isinstance(pairs, (list, tuple)) and bool(pairs) and all(map(is_approach, pairs))

    if not isinstance(approaches, Mapping) or not all(map(is_list, approaches.values())):
        raise ValueError(
            f"approaches is {approaches!r:.80}, but must be like "
            "{reaction: [(aim, first words), (aim, first words, next words)]}."
        )
    try:
        labels = [tokenizer.resolve_reaction(name) for name in approaches]
    except ValueError as error:
        raise ValueError(f"approaches: {error}") from None
    lists = ([Approach(*map(str.strip, pair)) for pair in pairs] for pairs in approaches.values())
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
            if step < len(wanted) and written == wanted[:step]:
                _force(scores[row], wanted[step])
        return scores


class ContinueWith(LogitsProcessor):
    """Puts each row's next words after the first sentence that the model ends, as far as other rules allow."""

    def __init__(self, tokenizer: EmoElicitorTokenizer, words: Sequence[str], free_from: Sequence[int]) -> None:
        """`free_from` is each row's first column after its prompt and its first words."""
        self.tokenizer, self.words, self.free_from = tokenizer, words, free_from
        # They are encoded as they stand after a full stop, with their space.
        full_stop = len(tokenizer.encode_reply(".")) - 1
        self.ids = [tokenizer.encode_reply(f". {text}")[full_stop:-1] for text in words]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # type: ignore[override]
        beams = len(input_ids) // len(self.words)
        for row in range(len(input_ids)):
            words, wanted = self.words[row // beams], self.ids[row // beams]
            written = input_ids[row, self.free_from[row // beams] :].tolist()
            if not words or words in self._text(written):
                continue
            begun = (n for n in range(len(wanted) - 1, 0, -1) if written[-n:] == wanted[:n])
            count = next((n for n in begun if ends_sentence(self._text(written[:-n]))), 0)
            if count or (ends_sentence(self._text(written)) and self._would_move_on(written, scores[row])):
                _force(scores[row], wanted[count])
        return scores

    def _would_move_on(self, written: list[int], scores: Tensor) -> bool:
        """Whether the likeliest token is a new word or the end, and not the rest of "12.50" or "shop.com"."""
        added = self._text([*written, int(scores.argmax())]).removeprefix(self._text(written))
        return not added[:1].strip()

    def _text(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=True))


def _force(scores: Tensor, token: int) -> None:
    if scores[token] > -torch.inf:
        scores[:] = -torch.inf
        scores[token] = 0
