"""Rules for ending a reply before its end token."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase, StoppingCriteria

# A full stop may belong to a title, an initial, a price or an address, so what follows it must show a new sentence.
SENTENCE_END = re.compile(r"(?<!\b[A-Za-z\d])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)(?<!\bProf)[.!?](?= [A-Z]|\s*\n)")


def ends_sentence(text: str) -> bool:
    return bool(text) and SENTENCE_END.match(text + "\n", len(text) - 1) is not None


class StopAtStrings(StoppingCriteria):
    """Looks at the reply alone. The stock rule reads into the prompt, and first indexes the whole vocabulary."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, strings: str | Sequence[str], prompt_length: int) -> None:
        self.tokenizer, self.prompt_length = tokenizer, prompt_length
        self.strings = [strings] if isinstance(strings, str) else strings

    def __call__(self, input_ids: Tensor, scores: Tensor | None, **_: Any) -> Tensor:  # type: ignore[override]
        replies = self.tokenizer.batch_decode(input_ids[:, self.prompt_length :].tolist(), skip_special_tokens=True)
        return torch.tensor([any(stop in text for stop in self.strings) for text in replies], device=input_ids.device)


class StopAtSentenceEnd(StoppingCriteria):
    """Ends a reply with the first sentence that reaches `characters`, but not before its row's `awaited` words.

    It runs one token further, which `cut` drops.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, characters: int, prompt_length: int, awaited: Sequence[str]
    ) -> None:
        self.tokenizer, self.characters, self.prompt_length = tokenizer, characters, prompt_length
        self.awaited = awaited

    def __call__(self, input_ids: Tensor, scores: Tensor | None, **_: Any) -> Tensor:  # type: ignore[override]
        replies = self.tokenizer.batch_decode(input_ids[:, self.prompt_length :].tolist(), skip_special_tokens=True)
        beams = len(replies) // len(self.awaited)
        ended = [self.cut(text, row // beams) != text for row, text in enumerate(replies)]
        return torch.tensor(ended, device=input_ids.device)

    def cut(self, text: str, row: int) -> str:
        place = text.find(self.awaited[row])
        end = place >= 0 and SENTENCE_END.search(text, max(self.characters, place + len(self.awaited[row])) - 1)
        return text[: end.end()] if end else text
