"""Chooses the pipeline's defaults on the validation split, with stand-ins for the judges.

python benchmarks/tune_steering.py --data CORPUS --output DIR [--model M] [--settings GUIDANCE,TEMPERATURE ...]
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from emoelicitor_cli.loading import quieten
from transformers import set_seed

from modeling_emoelicitor import as_conversation, starter_checkpoint
from modeling_emoelicitor.evaluation import metrics
from modeling_emoelicitor.evaluation.judges import quality, recent_turns, reported_rows
from modeling_emoelicitor.evaluation.report import kept
from modeling_emoelicitor.evaluation.scorers import LanguageModel, SentenceEncoder
from modeling_emoelicitor.evaluation.systems import Questions
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.ranking import Candidate
from modeling_emoelicitor.request import make_request
from modeling_emoelicitor.training.corpus import load_corpus, split_for_judges, thin_dominant_labels

# None of these measures the reported results, and the probe learns from other conversations than the judge.
ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
LANGUAGE_MODEL = "distilbert/distilgpt2"
CONTEXTS, CANDIDATES = 28, 16
WEIGHTS = list(itertools.product((0, 0.25, 0.5, 1), (0, 0.1, 0.25, 0.5)))


def linear_probe(embed: SentenceEncoder, corpus: Any) -> Any:
    """The stand-in for the judge: logistic regression on the embeddings of the last turn and the reply."""

    def features(rows: list[dict[str, Any]]) -> torch.Tensor:
        parts = ([row["context"][-1] for row in rows], [row["response"] for row in rows])
        return torch.cat([torch.nn.functional.normalize(torch.tensor(embed(texts)).float()) for texts in parts], 1)

    rows = thin_dominant_labels(split_for_judges(corpus["train"])[0])
    inputs, labels = features(rows.to_list()), torch.tensor(rows["reaction"][:])
    probe = torch.nn.Linear(inputs.shape[1], rows.features["reaction"].num_classes)
    groups: Any = [{"params": [probe.weight], "weight_decay": 1 / len(rows)}, {"params": [probe.bias]}]
    optimizer = torch.optim.Adam(groups, 0.05)
    for _ in range(300):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(probe(inputs), labels).backward()
        optimizer.step()

    def classify(rows: list[dict[str, Any]]) -> np.ndarray:
        return probe(features(rows)).detach().double().softmax(1).numpy()

    held_out = reported_rows(corpus["validation"], "reaction")
    print("The probe:", quality(classify(held_out.to_list()), held_out["reaction"][:]))
    return classify


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--settings", nargs="+", default=["2,0.8", "4,0.8"])
    options = parser.parse_args()
    quieten()
    corpus = load_corpus(options.data)
    embed, fluency = SentenceEncoder(ENCODER), LanguageModel(LANGUAGE_MODEL)
    classify = linear_probe(embed, corpus)
    questions = Questions.draw(corpus["validation"], CONTEXTS)
    contexts = [recent_turns(row["context"]) for row in questions.rows]
    elicit = open_pipeline(options.model or starter_checkpoint())

    def candidates(guidance: float, temperature: float) -> list[list[dict[str, Any]]]:
        """For each context and reaction, every candidate with its ranking terms and what the stand-ins say."""
        set_seed(0)
        settings: Any = {"num_candidates": CANDIDATES, "guidance_scale": guidance, "temperature": temperature}
        request = make_request(elicit.model, elicit.tokenizer, questions.reactions, **settings)
        groups = [
            [vars(candidate) | {"context": row["context"], "response": candidate.reply} for candidate in group]
            for row in questions.rows
            for group in elicit._forward([elicit.preprocess(as_conversation(row["context"]))], request)
        ]
        flat = list(itertools.chain(*groups))
        texts = [item["reply"] for item in flat]
        for item, judged, loss, vector in zip(flat, classify(flat), fluency(texts), embed(texts), strict=True):
            item.update(
                judged=judged[questions.reactions.index(item["reaction"])], loss=list(loss), vector=list(vector)
            )
        return groups

    def measure(chosen: list[dict[str, Any]]) -> str:
        replies = np.array([item["reply"] for item in chosen]).reshape(len(contexts), -1).tolist()
        relevance = metrics.Relevance().compute(
            predictions=replies, references=contexts, embed=lambda t: [vectors[x] for x in t]
        )
        loss, tokens = np.sum([item["loss"] for item in chosen], 0)
        pro = sum(item["judged"] for item in chosen) / len(contexts)
        dist2 = metrics.Diversity().compute(predictions=replies)["dist2"]
        guards = f"relevance {relevance['relevance']:.3f}  perplexity {np.exp(loss / tokens):.0f}  Dist-2 {dist2:.2f}"
        return f"Pro {pro:.2f}  {guards}"

    human = [row["response"] for row in questions.rows]
    vectors = dict(zip(contexts + human, embed(contexts + human), strict=True))
    print(
        "human",
        measure([{"reply": text, "judged": 1, "loss": loss} for text, loss in zip(human, fluency(human), strict=True)]),
    )
    for setting in options.settings:
        groups = kept(options.output / f"{setting}.json", candidates, *map(float, setting.split(",")))
        vectors.update({item["reply"]: item["vector"] for item in itertools.chain(*groups)})
        for likelihood, fit in WEIGHTS:
            merits = ([Candidate(*list(c.values())[:6]).merit(likelihood, fit) for c in g] for g in groups)
            chosen = [group[np.argmax(merit)] for group, merit in zip(groups, merits, strict=True)]
            print(f"{setting}  likelihood {likelihood:<3} fit {fit:<3} {measure(chosen)}", flush=True)


if __name__ == "__main__":
    main()
