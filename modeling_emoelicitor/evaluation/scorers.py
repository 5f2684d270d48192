"""The pretrained models that measure replies. Like the judges, they are never used to choose one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, BatchEncoding, PreTrainedConfig

from ..batching import batched
from ..hardware import best_device, has_fast_bfloat16
from .metrics import words

BATCH_SIZE = 64
MAX_TOKENS = 512
LOGIT_ROWS = 1024


def token_limit(config: PreTrainedConfig) -> int:
    positions = getattr(config, "max_position_embeddings", None) or -1  # -1 is XLNet's word for no limit
    return min(MAX_TOKENS, positions) if positions > 0 else MAX_TOKENS


@torch.inference_mode()
def each_distinct(items: Sequence[Any], compute: Callable[[list[Any]], torch.Tensor], title: str) -> np.ndarray:
    """`compute` for every item, in batches of like length. Equal items get the very same result."""
    distinct = sorted(set(items), key=lambda item: (len(str(item)), item))
    device = best_device()
    results: dict[Any, np.ndarray] = {}
    for batch in tqdm(list(batched(distinct, BATCH_SIZE)), title, leave=False, disable=None):
        with torch.autocast(device.type, torch.bfloat16, has_fast_bfloat16(device)):
            results.update(zip(batch, compute(batch).cpu().double().numpy(), strict=True))
    return np.array([results[item] for item in items])


class Scorer:
    model_class: Any = AutoModel

    def __init__(self, name: str | Path) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True, truncation_side="left")
        self.model = self.model_class.from_pretrained(name, dtype=torch.float32).to(best_device())

    def encode(self, *texts: Sequence[str]) -> BatchEncoding:
        limit = token_limit(self.model.config)
        options = {"padding": True, "truncation": True, "max_length": limit, "return_tensors": "pt"}
        return self.tokenizer(*map(list, texts), **options).to(self.model.device)


class SentenceEncoder(Scorer):
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        def mean_state(batch: list[str]) -> torch.Tensor:
            inputs = self.encode(batch)
            return (self.model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)

        return each_distinct(texts, mean_state, "Relevance")


class LanguageModel(Scorer):
    model_class = AutoModelForCausalLM

    def __init__(self, name: str | Path) -> None:
        super().__init__(name)
        # Centred, the logits give the same probabilities and are small enough for bfloat16.
        weight = self.model.get_output_embeddings().weight.detach()
        self.output_weight = weight - weight.mean(0)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's summed loss and its number of tokens."""

        def losses(batch: list[str]) -> torch.Tensor:
            encoded = self.tokenizer(batch, add_special_tokens=False)["input_ids"]
            limit = token_limit(self.model.config)
            rows = [torch.tensor([self.model.config.bos_token_id, *ids])[:limit] for ids in encoded]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1).to(self.model.device)
            states, real = self.model.base_model(ids.clamp(min=0), use_cache=False).last_hidden_state, ids[:, 1:] >= 0
            parts = zip(states[:, :-1][real].split(LOGIT_ROWS), ids[:, 1:][real].split(LOGIT_ROWS), strict=True)
            loss = torch.cat([self._token_losses(*part) for part in parts])
            return torch.stack([loss.new_zeros(real.shape).masked_scatter(real, loss).sum(1), real.sum(1)], 1)

        return each_distinct(texts, losses, "Fluency")

    def _token_losses(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logits = torch.nn.functional.linear(states, self.output_weight).float()
        return torch.nn.functional.cross_entropy(logits, targets, reduction="none")


def word_vectors(source: str, texts: Sequence[str]) -> Callable[[str], np.ndarray]:
    """A text's vectors: from a word2vec or GloVe text file, read for the words of `texts`, or a model's embeddings."""
    if not Path(source).is_file():
        scorer = Scorer(source)
        table = scorer.model.get_input_embeddings().weight.detach().cpu().numpy()
        return lambda text: table[scorer.tokenizer.encode(text, add_special_tokens=False, verbose=False)]
    needed = {word for text in texts for word in words(text)}
    vectors: dict[str, np.ndarray] = {}
    with open(source, encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            word, *values = line.split() or [""]
            if word.casefold() in needed and len(values) > 1:  # word2vec's first line holds two counts
                try:
                    vectors.setdefault(word.casefold(), np.array(values, dtype=float))
                except ValueError:
                    raise ValueError(f"{source}, line {number}: expected a word and its numbers.") from None
    if len({len(vector) for vector in vectors.values()}) > 1:
        raise ValueError(f"{source} has vectors of different lengths.")
    if not vectors:
        raise ValueError(f"{source} has a vector for none of the words. It should hold a word and its numbers a line.")
    return lambda text: np.array([vectors[word] for word in words(text) if word in vectors])
