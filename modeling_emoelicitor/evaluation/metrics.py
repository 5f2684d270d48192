"""The metrics, as `evaluate` modules that need no network. Each takes one entry for each context."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, ClassVar

import evaluate
import numpy as np
from datasets import Features, List, Value
from sacrebleu.metrics import BLEU

from ..batching import batched
from .intervals import with_interval, with_values

PAPER_LABELS = 58
# Memory depends on this, and not on the number of contexts times the number of labels.
REPLIES_AT_ONCE = 4096
TEXT, TEXTS, NUMBERS = Value("string"), List(Value("string")), List(Value("float64"))


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:['’]\w+)*", text.casefold())


def top_k(papers_k: int, labels: int) -> int:
    """The paper's k as the same share of the labels."""
    return max(1, round(papers_k * labels / PAPER_LABELS))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _is_in_top(probabilities: np.ndarray, k: int) -> np.ndarray:
    return (-probabilities).argsort(-1, kind="stable").argsort(-1) < k


class Metric(evaluate.Metric):
    inputs: ClassVar[dict[str, Any]]

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__ or "", citation="", features=Features(self.inputs))


class EmbeddingSimilarity(Metric):
    """The cosine of averaged word vectors, and greedy matching in both directions (Liu et al., 2016)."""

    inputs: ClassVar = {"predictions": TEXT, "references": TEXT}

    def _compute(self, predictions: Any, references: Any, vectors: Callable[[str], np.ndarray]) -> dict[str, Any]:
        average, greedy = np.zeros((2, len(predictions)))
        for index, texts in enumerate(zip(predictions, references, strict=True)):
            first, second = map(vectors, texts)
            if len(first) and len(second):
                cosines = _unit(first) @ _unit(second).T
                average[index] = _unit(first.mean(0)) @ _unit(second.mean(0))
                greedy[index] = (cosines.max(0).mean() + cosines.max(1).mean()) / 2
        return with_values("average", average) | with_interval("greedy", greedy)


class Diversity(Metric):
    """Dist-1 and Dist-2 (distinct n-grams over all n-grams), the share of the commonest reply, and mean length."""

    inputs: ClassVar = {"predictions": TEXTS}

    def _compute(self, predictions: Sequence[Sequence[str]]) -> dict[str, Any]:
        replies = [tuple(words(reply)) for reply in chain(*predictions)]
        # These have no intervals: a resample repeats contexts, which is the very thing that they count.
        figures: dict[str, Any] = {"most_repeated": max(Counter(replies).values()) / len(replies)}
        for n in (1, 2):
            grams = [reply[start : start + n] for reply in replies for start in range(len(reply) - n + 1)]
            figures[f"dist{n}"] = len(set(grams)) / max(1, len(grams))
        return figures | with_interval("length", [np.mean([len(words(r)) for r in group]) for group in predictions])


class Bleu(Metric):
    """sacreBLEU's corpus BLEU up to 4-grams, and up to unigrams (B1) and bigrams (B2)."""

    inputs: ClassVar = {"predictions": TEXT, "references": TEXT}

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        bleu = BLEU(lowercase=True)
        scores = [bleu.corpus_score([ours], [[theirs]]) for ours, theirs in zip(predictions, references, strict=True)]
        rows = [[*score.counts, *score.totals, score.sys_len, score.ref_len] for score in scores]

        def up_to(order: int) -> Callable[[np.ndarray], float]:
            def score(mean: np.ndarray) -> float:
                sums = (mean * len(rows)).round().astype(int).tolist()
                return BLEU.compute_bleu(
                    sums[:order], sums[4 : 4 + order], sums[8], sums[9], "exp", max_ngram_order=order
                ).score

            return score

        figures: dict[str, Any] = {"bleu_signature": str(bleu.get_signature())}
        for name, order in (("bleu", 4), ("b1", 1), ("b2", 2)):
            figures |= with_interval(name, rows, up_to(order))
        return figures


class TopKAccuracy(Metric):
    """How often the reference label is among the k likeliest. The paper's Acc5."""

    inputs: ClassVar = {"predictions": NUMBERS, "references": Value("int64")}

    def _compute(self, predictions: Any, references: Any, k: int) -> dict[str, Any]:
        return with_interval("accuracy", _is_in_top(np.array(predictions), k)[np.arange(len(references)), references])


class Elicitation(Metric):
    """Section 4.4 of the paper.

    `predictions[context][wanted]` is the judge's distribution for the reply that was written for `wanted`, and
    `references[context]` is its distribution from the context alone. Pro sums the wanted reaction's probability over
    all reactions, Pro@k over the k that the context makes likeliest; Acc@k is how often it is among the top k.
    """

    inputs: ClassVar = {"predictions": List(NUMBERS), "references": NUMBERS}

    def _compute(self, predictions: Any, references: Any, accuracy_k: int, pro_k: int) -> dict[str, Any]:
        return elicitation(map(np.array, predictions), np.array(references), accuracy_k, pro_k)


def elicitation(judged: Iterable[np.ndarray], from_contexts: np.ndarray, accuracy_k: int, pro_k: int) -> dict[str, Any]:
    """`Elicitation`, from one context's (wanted, predicted) matrix at a time: with many labels, all would not fit."""
    labels = from_contexts.shape[1]
    total, rows = np.zeros((labels, labels)), []
    for matrix in judged:
        total += matrix
        own = matrix.diagonal()
        # Of equal probabilities, the earlier label ranks first.
        rank = (matrix > own[:, None]).sum(1) + np.tril(matrix == own[:, None], -1).sum(1)
        rows.append([own.copy(), (matrix.sum(0) - own) / max(1, labels - 1), rank < accuracy_k])
    wanted, unwanted, is_in_top = np.array(rows).swapaxes(0, 1)  # each (contexts, labels)
    gains = with_interval("gain", wanted - unwanted)
    columns = {"asked": wanted.mean(0).tolist(), "not_asked": unwanted.mean(0).tolist(), **gains}
    return (
        with_values("pro", wanted.sum(1))
        | with_interval("pro_at_k", (wanted * _is_in_top(from_contexts, pro_k)).sum(1))
        | with_interval("reaction_accuracy", is_in_top.mean(1))
        | {"per_reaction": [{name: column[label] for name, column in columns.items()} for label in range(labels)]}
        | {"wanted_against_predicted": (total / len(rows)).tolist()}
    )


class Relevance(Metric):
    """How often a reply is nearer to its own context than to another. Chance is 0.5, and a tie counts half."""

    inputs: ClassVar = {"predictions": TEXTS, "references": TEXT}

    def _compute(self, predictions: Any, references: Any, embed: Callable[[list[str]], np.ndarray]) -> dict[str, Any]:
        contexts = _unit(embed(references))
        shares: list[float] = []
        for groups in batched(predictions, max(1, REPLIES_AT_ONCE // len(predictions[0]))):
            for group in _unit(embed(list(chain(*groups)))).reshape(len(groups), -1, contexts.shape[1]):
                cosines, index = group @ contexts.T, len(shares)
                shares.append(0.5 + np.sign(cosines[:, [index]] - np.delete(cosines, index, 1)).mean() / 2)
        return with_values("relevance", shares)


class Perplexity(Metric):
    """exp(loss a token), from each context's summed loss and its number of tokens."""

    inputs: ClassVar = {"predictions": Value("float64"), "references": Value("int64")}

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        rows = np.transpose([predictions, references])
        return with_interval("perplexity", rows, lambda mean: math.exp(mean[0] / max(mean[1], 1e-9)))
