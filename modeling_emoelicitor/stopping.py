"""Rules for ending a reply before its end token."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase, StoppingCriteria


class StopAtStrings(StoppingCriteria):
    """Looks at the reply alone. The stock rule reads into the prompt, and first indexes the whole vocabulary."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, strings: str | Sequence[str], prompt_length: int) -> None:
        self.tokenizer, self.prompt_length = tokenizer, prompt_length
        self.strings = [strings] if isinstance(strings, str) else strings

    def __call__(self, input_ids: Tensor, scores: Tensor | None, **_: Any) -> Tensor:  # type: ignore[override]
        replies = self.tokenizer.batch_decode(input_ids[:, self.prompt_length :].tolist(), skip_special_tokens=True)
        return torch.tensor([any(stop in text for stop in self.strings) for text in replies], device=input_ids.device)
