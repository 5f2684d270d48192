"""Compares settings of the pipeline on the validation split, with stand-ins for the judges.

python benchmarks/tune_steering.py --data CORPUS --output DIR [--model M] [--settings GUIDANCE,TEMPERATURE[,WORDS] ...]

WORDS are label words as JSON, such as {"anger":"rage"}; the checkpoint's own by default.
"""

import argparse
import json
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from transformers import set_seed

from emoelicitor_cli.loading import quieten
from modeling_emoelicitor import as_conversation, starter_checkpoint
from modeling_emoelicitor.evaluation import metrics
from modeling_emoelicitor.evaluation.judges import Judge, recent_turns, train_judge
from modeling_emoelicitor.evaluation.report import kept, markdown_table
from modeling_emoelicitor.evaluation.scorers import LanguageModel, SentenceEncoder
from modeling_emoelicitor.evaluation.systems import Questions
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.ranking import Candidate
from modeling_emoelicitor.request import RankingWeights, make_request
from modeling_emoelicitor.training.corpus import JUDGE_SHARE, load_corpus, split_for_judges, thin_dominant_labels

# Neither measures the reported results.
ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
LANGUAGE_MODEL = "distilbert/distilgpt2"
CONTEXTS, CANDIDATES = 32, 16
HEADINGS = ["Setting", "Ranking", "Pro", "Least gain", "Relevance", "Perplexity", "Dist-2 %"]


def stand_in_judge(corpus: Any, folder: Path, share: int) -> Judge:
    """Made as the judge is, but from another share of the conversations. One alone misleads on the rare reactions."""
    folder /= f"stand-in-{share}"
    if not (folder / "reaction" / "model.safetensors").exists():
        train_judge("reaction", thin_dominant_labels(split_for_judges(corpus["train"], share)[1]), folder)
    return Judge(folder, "reaction")


def rankings(own: RankingWeights) -> dict[str, tuple[int, RankingWeights]]:
    return {f"best of {count}": (count, own) for count in (1, 4, CANDIDATES)} | {
        "no undertones": (CANDIDATES, replace(own, undertones={})),
        "likelihood 0.25": (CANDIDATES, replace(own, likelihood=0.25)),
        "fit 0.25": (CANDIDATES, replace(own, fit=0.25)),
        "both 0.25": (CANDIDATES, replace(own, likelihood=0.25, fit=0.25)),
    }


def best(group: list[dict[str, Any]], count: int, weights: RankingWeights) -> dict[str, Any]:
    return max(group[:count], key=lambda item: Candidate(*(item[f.name] for f in fields(Candidate))).merit(weights))


def steering_figures(judged: np.ndarray, reactions: list[str]) -> tuple[str, str]:
    """From one stand-in's (contexts, wanted, reactions): Pro, and the reaction that asking for helps least."""
    figures = metrics.Elicitation().compute(predictions=judged, references=judged.mean(1), accuracy_k=1, pro_k=1)
    gain, reaction = min((item["gain"], name) for item, name in zip(figures["per_reaction"], reactions, strict=True))
    return f"{figures['pro']:.2f}", f"{reaction} {gain:+.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--settings", nargs="+", default=["1,0.7,{}", "1,0.7", "2,0.7"])
    parser.add_argument("--seed", type=int, default=0, help="chooses the contexts")
    options = parser.parse_args()
    quieten()
    corpus = load_corpus(options.data)
    stand_ins = [stand_in_judge(corpus, options.output, share) for share in range(1, JUDGE_SHARE)]
    embed, fluency = SentenceEncoder(ENCODER), LanguageModel(LANGUAGE_MODEL)
    questions = Questions.draw(corpus["validation"], CONTEXTS, options.seed)
    contexts = [recent_turns(row["context"]) for row in questions.rows]
    elicit = open_pipeline(options.model or starter_checkpoint())
    own_words = json.dumps(elicit.tokenizer.label_words)
    own_weights = make_request(elicit.model, elicit.tokenizer, questions.reactions).weights

    def candidates(guidance: str, temperature: str, words: str = own_words) -> list[list[dict[str, Any]]]:
        """For each context and reaction, every candidate with its ranking terms."""
        set_seed(0)
        elicit.tokenizer.set_label_words(json.loads(words))
        settings: Any = {"guidance_scale": float(guidance), "temperature": float(temperature), "fit_weight": 1}
        request = make_request(elicit.model, elicit.tokenizer, questions.reactions, 1, CANDIDATES, **settings)
        return [
            [vars(candidate) | {"context": row["context"], "response": candidate.reply} for candidate in group]
            for row in questions.rows
            for group in elicit._forward([elicit.preprocess(as_conversation(row["context"]))], request)
        ]

    def measure(chosen: list[dict[str, Any]]) -> list[str]:
        replies = np.reshape([item["reply"] for item in chosen], (len(contexts), -1)).tolist()
        judged = [judge(chosen).reshape(len(contexts), len(questions.reactions), -1) for judge in stand_ins]
        steering = zip(*(steering_figures(each, questions.reactions) for each in judged), strict=True)
        relevance = metrics.Relevance().compute(predictions=replies, references=contexts, embed=embed)["relevance"]
        loss, tokens = fluency(list(chain(*replies))).sum(0)
        dist2 = metrics.Diversity().compute(predictions=replies)["dist2"]
        return [*map(", ".join, steering), f"{relevance:.2f}", f"{np.exp(loss / tokens):.0f}", f"{100 * dist2:.0f}"]

    rows = []
    for setting in options.settings:
        path = options.output / f"seed-{options.seed}" / f"{quote(setting, safe=',')}.json"
        groups = kept(path, candidates, *setting.split(",", 2))
        for name, ranking in rankings(own_weights).items():
            rows.append([setting, name, *measure([best(group, *ranking) for group in groups])])
    print(markdown_table(HEADINGS, rows))


if __name__ == "__main__":
    main()
