"""The models behind `emoelicitor build --labeller`: a text classifier, or an NLI model with the user's own labels."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import CONFIG_NAME, cached_file

from data_builder import Labeller
from modeling_emoelicitor.hardware import best_device, fastest_dtype

HYPOTHESIS = "The speaker's emotion is: {}."
NO_EMOTION = ("neutral", "none", "other", "no emotion")
_TOKENS_PER_BATCH = 2_048
_SCORING_VERSION = 1  # of how logits become labels, so that a change here empties the cache


def load_labeller(name: str, labels: Sequence[str] = (), hypothesis: str | None = None) -> Labeller:
    """`name` is a folder or a Hub id. `hypothesis` is the sentence that an NLI model tests, with {} for a label."""
    classifier = TurnClassifier(name, labels, hypothesis)
    folder = Path(name)
    if folder.is_dir():
        stats = {path.name: path.stat() for path in sorted(folder.iterdir())}
        version: object = [folder.resolve(), [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()]]
    else:
        version = cached_file(name, CONFIG_NAME)  # its path holds the commit
    cache_key = repr(
        [_SCORING_VERSION, name, version, classifier.hypotheses, classifier.labels, classifier.model.dtype]
    )
    return Labeller(classifier, "a local model" if folder.is_dir() else name, cache_key)


class TurnClassifier:
    """Gives each turn its likeliest label and that label's probability."""

    def __init__(self, name: str, labels: Sequence[str], hypothesis: str | None) -> None:
        config = AutoConfig.from_pretrained(name)
        self.labels = [config.id2label[index] for index in range(config.num_labels)]
        folded = [label.casefold() for label in self.labels]
        self.entailment = next((index for index, label in enumerate(folded) if label.startswith("entail")), None)
        self.hypotheses: list[str] = []
        if self.entailment is not None:
            if len(labels) < 2:
                raise ValueError(
                    f"{name} is an NLI model, so it needs two or more --labels, such as satisfied frustrated"
                )
            if "{}" not in (hypothesis := hypothesis or HYPOTHESIS):
                raise ValueError(f"--hypothesis needs {{}} where the label goes, as in {HYPOTHESIS!r}")
            # NLI models seldom find "neutral" entailed, so it stands for none of the others, and comes last.
            neutral = [label for label in labels if label.casefold() in NO_EMOTION][:1]
            tested = [label for label in labels if label not in neutral]
            self.labels, self.hypotheses = tested + neutral, [hypothesis.replace("{}", label) for label in tested]
            others = [index for index in range(len(folded)) if index != self.entailment]
            self.contradiction = next((index for index in others if folded[index].startswith("contra")), others[0])
        elif hypothesis:
            raise ValueError(f"--hypothesis is for NLI models, and {name} has no 'entailment' among its labels")
        elif unknown := [label for label in labels if label.casefold() not in folded]:
            raise ValueError(
                f"{name} has no label {unknown[0]!r}, only {', '.join(self.labels[:30])}. For labels of your own, use "
                "an NLI model such as cross-encoder/nli-MiniLM2-L6-H768"
            )

        device = best_device()
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            name, dtype=fastest_dtype(device), output_loading_info=True
        )
        if loading["missing_keys"] or config.num_labels < 2 or config.problem_type == "regression":
            raise ValueError(f"{name} is not a trained classifier of two or more classes, so its labels would be noise")
        self.model = model.to(device).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
        # RoBERTa and its kin spend two positions on padding.
        self.max_tokens = min(self.tokenizer.model_max_length, getattr(config, "max_position_embeddings", 10**6) - 2)

    def __call__(self, texts: list[str]) -> list[tuple[str, float] | None]:
        """A turn that is longer than the model can read gets no label, and not that of its beginning."""
        per_text = max(1, len(self.hypotheses))
        encoded = self.tokenizer(
            [text for text in texts for _ in range(per_text)], self.hypotheses * len(texts) or None, verbose=False
        )
        inputs = [{name: values[index] for name, values in encoded.items()} for index in range(len(texts) * per_text)]
        logits = self._logits(inputs).view(len(texts), per_text, -1)
        confidences, best = self._probabilities(logits).max(-1)
        return [
            None if is_unread else (self.labels[index], confidence)
            for is_unread, index, confidence in zip(
                logits.isnan().flatten(1).any(1).tolist(), best.tolist(), confidences.tolist(), strict=True
            )
        ]

    @torch.inference_mode()
    def _logits(self, inputs: list[dict[str, list[int]]]) -> torch.Tensor:
        logits = torch.full((len(inputs), self.model.config.num_labels), torch.nan)
        lengths = [len(item["input_ids"]) for item in inputs]
        waiting = sorted(
            (i for i, length in enumerate(lengths) if length <= self.max_tokens), key=lambda i: -lengths[i]
        )
        can_pad = self.tokenizer.pad_token is not None and self.model.config.pad_token_id is not None
        while waiting:
            size = max(1, _TOKENS_PER_BATCH // lengths[waiting[0]]) if can_pad else 1
            chosen, waiting = waiting[:size], waiting[size:]
            batch = self.tokenizer.pad([inputs[index] for index in chosen], padding=can_pad, return_tensors="pt")
            logits[chosen] = self.model(**batch.to(self.model.device)).logits.float().cpu()
        return logits

    def _probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        """(turns, hypotheses or 1, classes) -> (turns, labels)"""
        if self.entailment is not None:
            entailed = (logits[..., self.entailment] - logits[..., self.contradiction]).sigmoid()
            if len(self.labels) > len(self.hypotheses):
                entailed = torch.cat([entailed, 1 - entailed.amax(-1, keepdim=True)], -1)
            # A turn is unsure if it entails several labels, which share the probability, or none.
            return entailed / entailed.sum(-1, keepdim=True).clamp(min=1)
        is_multi_label = self.model.config.problem_type == "multi_label_classification"
        return logits[:, 0].sigmoid() if is_multi_label else logits[:, 0].softmax(-1)
