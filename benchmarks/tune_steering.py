"""Compares settings of the pipeline on the validation split, with stand-ins for the judges.

python benchmarks/tune_steering.py --data CORPUS --output DIR [--model M] [--settings GUIDANCE,TEMPERATURE ...]
"""

import argparse
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from emoelicitor_cli.loading import quieten
from transformers import set_seed

from modeling_emoelicitor import as_conversation, starter_checkpoint
from modeling_emoelicitor.evaluation import metrics
from modeling_emoelicitor.evaluation.judges import Judge, recent_turns, train_judge
from modeling_emoelicitor.evaluation.report import kept, markdown_table
from modeling_emoelicitor.evaluation.scorers import LanguageModel, SentenceEncoder
from modeling_emoelicitor.evaluation.systems import Questions
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.ranking import Candidate
from modeling_emoelicitor.request import make_request
from modeling_emoelicitor.training.corpus import load_corpus, sample_rows, split_for_judges, thin_dominant_labels

# Neither measures the reported results.
ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
LANGUAGE_MODEL = "distilbert/distilgpt2"
CONTEXTS, CANDIDATES = 24, 16
# Candidates, likelihood weight, fit weight.
RANKINGS = [(1, 0, 0), (4, 0, 0), (8, 0, 0), (16, 0, 0), (16, 0.25, 0), (16, 0, 0.25), (16, 0.25, 0.25), (16, 1, 0.5)]
HEADINGS = ["Guidance, temperature", "Candidates", "Likelihood", "Fit", "Pro", "Relevance", "Perplexity"]


def stand_in_judge(corpus: Any, folder: Path) -> Judge:
    """Made as the judge is and from as many rows, but of other conversations."""
    if not (folder / "reaction" / "model.safetensors").exists():
        ours, theirs = map(thin_dominant_labels, split_for_judges(corpus["train"]))
        train_judge("reaction", sample_rows(ours, len(theirs), balanced=False, seed=0), folder)
    return Judge(folder, "reaction")


def best(group: list[dict[str, Any]], count: int, *weights: float) -> dict[str, Any]:
    return max(group[:count], key=lambda item: Candidate(*(item[f.name] for f in fields(Candidate))).merit(*weights))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--settings", nargs="+", default=["1,0.7", "2,0.7", "3,0.7"])
    options = parser.parse_args()
    quieten()
    corpus = load_corpus(options.data)
    judge = stand_in_judge(corpus, options.output)
    embed, fluency = SentenceEncoder(ENCODER), LanguageModel(LANGUAGE_MODEL)
    questions = Questions.draw(corpus["validation"], CONTEXTS)
    contexts = [recent_turns(row["context"]) for row in questions.rows]
    elicit = open_pipeline(options.model or starter_checkpoint())

    def candidates(guidance: float, temperature: float) -> list[list[dict[str, Any]]]:
        """For each context and reaction, every candidate with its ranking terms and the stand-in's probability."""
        set_seed(0)
        settings: Any = {"num_candidates": CANDIDATES, "guidance_scale": guidance, "temperature": temperature}
        request = make_request(elicit.model, elicit.tokenizer, questions.reactions, fit_weight=1, **settings)
        groups = [
            [vars(candidate) | {"context": row["context"], "response": candidate.reply} for candidate in group]
            for row in questions.rows
            for group in elicit._forward([elicit.preprocess(as_conversation(row["context"]))], request)
        ]
        flat = list(chain(*groups))
        for item, judged in zip(flat, judge(flat), strict=True):
            item["judged"] = judged[questions.reactions.index(item["reaction"])]
        return groups

    def measure(chosen: list[dict[str, Any]]) -> list[str]:
        texts = [item["reply"] for item in chosen]
        replies = np.reshape(texts, (len(contexts), -1)).tolist()
        relevance = metrics.Relevance().compute(predictions=replies, references=contexts, embed=embed)["relevance"]
        loss, tokens = fluency(texts).sum(0)
        pro = sum(item["judged"] for item in chosen) / len(contexts)
        return [f"{pro:.2f}", f"{relevance:.2f}", f"{np.exp(loss / tokens):.0f}"]

    rows = []
    for setting in options.settings:
        groups = kept(options.output / f"{setting}.json", candidates, *map(float, setting.split(",")))
        for ranking in RANKINGS:
            rows.append([setting, *map(str, ranking), *measure([best(group, *ranking) for group in groups])])
    print(markdown_table(HEADINGS, rows))


if __name__ == "__main__":
    main()
