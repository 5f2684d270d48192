"""Every metric for one system's replies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..batching import batched
from ..pipeline_emoelicitor import EmoElicitorPipeline
from ..sharing.identity import Row
from ..training.collator import EmoElicitorCollator
from . import metrics
from .judges import DEFAULT_ENCODER, JUDGES, Judge, recent_turns
from .scorers import LanguageModel, SentenceEncoder, word_vectors
from .systems import Questions, Replies, reactions_of

RELEVANCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FLUENCY_MODEL = "openai-community/gpt2"
LOSS_BATCH = 16


def _renamed(figures: Any, **names: str) -> dict[str, Any]:
    """The figures named in `names`, with their intervals, under new names."""
    endings = ("", "_interval", "_by_context")
    return {new + end: figures[old + end] for old, new in names.items() for end in endings if old + end in figures}


@dataclass
class Scoring:
    questions: Questions
    judges: Path
    vectors: str = DEFAULT_ENCODER
    relevance_encoder: str = RELEVANCE_ENCODER
    fluency_model: str = FLUENCY_MODEL

    @cached_property
    def _judges(self) -> dict[str, Judge]:
        return {
            path.parent.name: Judge(self.judges, path.parent.name)
            for path in self.judges.glob("*/config.json")
            if path.parent.name in JUDGES
        }

    @cached_property
    def _reactions_to_contexts(self) -> np.ndarray:
        return self._judges["context"](self.questions.rows)

    @cached_property
    def _scorers(self) -> tuple[SentenceEncoder, LanguageModel]:
        return SentenceEncoder(self.relevance_encoder), LanguageModel(self.fluency_model)

    def __call__(self, replies: Replies) -> dict[str, Any]:
        return self.likeness(replies) | self.elicitation(replies) | self.guards(replies) | {"replies": replies}

    def likeness(self, replies: Replies) -> dict[str, Any]:
        """The paper's Table 1, on the reply that was written for the reaction that really followed."""
        rows = self.questions.rows
        written = [group[row["reaction"]] for group, row in zip(replies, rows, strict=True)]
        human, following = ([row.get(column) or "" for row in rows] for column in ("response", "next_utterance"))
        vectors, similarity = word_vectors(self.vectors, written + human + following), metrics.EmbeddingSimilarity()
        to_reply, to_next = similarity.compute(predictions=written, references=human, vectors=vectors), {}
        # A row whose label is a reaction put on the reply has no next utterance to be near to.
        if answered := [(reply, text) for reply, text in zip(written, following, strict=True) if text]:
            ours, theirs = map(list, zip(*answered, strict=True))
            to_next = similarity.compute(predictions=ours, references=theirs, vectors=vectors)
        diversity = metrics.Diversity().compute(predictions=[[reply] for reply in written])
        figures = (
            _renamed(to_reply, average="y_avg")
            | _renamed(to_next, average="ue_avg", greedy="ue_greedy")
            | _renamed(diversity, dist1="dist1", dist2="dist2", length="length")
            | metrics.Bleu().compute(predictions=written, references=human)
        )
        known = [i for i, row in enumerate(rows) if row.get("response_emotion") in self.questions.reactions]
        if known and (judge := self._judges.get("emotion")):
            k = metrics.top_k(5, len(judge.labels))
            accuracy = metrics.TopKAccuracy().compute(
                predictions=judge([{"response": written[i]} for i in known]),
                references=[judge.labels.index(rows[i]["response_emotion"]) for i in known],
                k=k,
            )
            figures |= _renamed(accuracy, accuracy="emotion_accuracy") | {"emotion_k": k}
        return figures

    def elicitation(self, replies: Replies) -> dict[str, Any]:
        """The paper's Table 2, on the replies for all reactions."""
        labels = len(self.questions.reactions)
        ks = {"accuracy_k": metrics.top_k(10, labels), "pro_k": metrics.top_k(5, labels)}
        judge = self._judges["reaction"]
        judged = (matrix for pairs in self._pairs(replies) for matrix in judge(pairs).reshape(-1, labels, labels))
        figures = metrics.elicitation(judged, self._reactions_to_contexts, **ks)
        figures["cut_for_the_judge"] = sum(map(judge.count_cut, self._pairs(replies)))
        return (
            figures | ks | {"per_reaction": dict(zip(self.questions.reactions, figures["per_reaction"], strict=True))}
        )

    def _pairs(self, replies: Replies) -> Iterator[list[Row]]:
        """Each row with each of its replies, a few contexts at a time."""
        groups = zip(self.questions.rows, replies, strict=True)
        for part in batched(groups, max(1, metrics.REPLIES_AT_ONCE // len(self.questions.reactions))):
            yield [row | {"response": reply} for row, group in part for reply in group]

    def guards(self, replies: Replies) -> dict[str, Any]:
        """What a high Pro must not be bought with, on the replies for all reactions."""
        encoder, language_model = self._scorers
        contexts = [recent_turns(row["context"]) for row in self.questions.rows]
        losses, tokens = language_model(list(chain(*replies))).reshape(len(replies), -1, 2).sum(1).T
        fluency = metrics.Perplexity().compute(predictions=losses, references=tokens.astype(int))
        return (
            metrics.Relevance().compute(predictions=replies, references=contexts, embed=encoder)
            | (_renamed(fluency, perplexity="fluency") if tokens.any() else {})  # empty replies are not fluent
            | _renamed(
                metrics.Diversity().compute(predictions=replies), dist2="dist2_all", most_repeated="most_repeated"
            )
        )

    @torch.inference_mode()
    def perplexity(self, elicit: EmoElicitorPipeline) -> dict[str, Any]:
        """Of the human replies, with latents from the prior: the posterior has seen the answer."""
        collator = EmoElicitorCollator(
            elicit.tokenizer, elicit.model.config, reactions_of(elicit, self.questions.reactions)
        )
        losses, lengths = [], []
        for rows in batched(self.questions.rows, LOSS_BATCH):
            batch = elicit.ensure_tensor_on_device(**collator(rows))
            with torch.autocast(elicit.device.type, torch.bfloat16, elicit.compute_dtype == torch.bfloat16):
                output = elicit.model(**batch)
            losses += output.prior_loss.tolist()
            lengths += output.reply_lengths.tolist()
        return metrics.Perplexity().compute(predictions=losses, references=lengths)
