"""Do the latents carry information, and what does sampling them give? Run it again to resume.

    python benchmarks/latents.py CORPUS --output runs/latents --train-options "--backbone NAME --max_steps 300"

It trains one model without latents and one under each recipe, all with the same options and on the same rows.
"""

import argparse
import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import set_seed

from emoelicitor_cli.errors import run_reporting_errors
from emoelicitor_cli.loading import quieten
from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.batching import batched
from modeling_emoelicitor.configuration_emoelicitor import LATENT_RECIPES
from modeling_emoelicitor.evaluation import report
from modeling_emoelicitor.evaluation.scoring import Scoring
from modeling_emoelicitor.evaluation.systems import Questions, Replies
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import PAPER_DECODING
from modeling_emoelicitor.training import EmoElicitorCollator, load_corpus
from modeling_emoelicitor.training.corpus import conversation_of
from modeling_emoelicitor.training.run import train
from modeling_emoelicitor.training.statistics import example_statistics, summarize

TEMPERATURES = (0.5, 0.7, 1.0)
DRAWS = 3
# Contexts that share a latent seed share its noise, so only a few are decoded with each.
BATCH_SIZE = 16
TRAINING = [
    ("active_units", "Active units", 1, 0),
    ("kl", "KL", 1, 2),
    ("latent_gain", "Gain", 1, 2),
    ("prior_perplexity", "Perplexity", 1, 1),
    ("relevance", "Relevance", 1, 2),
]
SAMPLING = [
    ("relevance", "Relevance", 1, 2),
    ("fluency", "Fluency (perplexity)", 1, 0),
    ("different", f"Different replies of {DRAWS}", 1, 2),
    ("dist2_all", "Dist-2 %", 100, 1),
]


@torch.inference_mode()
def held_out_figures(elicit: EmoElicitorPipeline, questions: Questions) -> dict[str, float]:
    collate = EmoElicitorCollator(elicit.tokenizer, elicit.model.config, questions.reactions)
    batches = (elicit.ensure_tensor_on_device(**collate(rows)) for rows in batched(questions.rows, BATCH_SIZE))
    set_seed(0)
    return summarize(torch.cat([example_statistics(elicit.model(**batch)) for batch in batches]))


def draw_replies(elicit: EmoElicitorPipeline, questions: Questions, draws: int, options: dict[str, Any]) -> Replies:
    """For each context, `draws` replies for the reaction that really followed. A `latent_seed` rises by the batch."""
    replies: Replies = [[] for _ in questions.rows]
    by_reaction = [
        [index for index, row in enumerate(questions.rows) if row["reaction"] == label]
        for label in range(len(questions.reactions))
    ]
    batches = list(chain.from_iterable(batched(indices, BATCH_SIZE) for indices in by_reaction))
    set_seed(0)
    for number, batch in enumerate(batches * draws):
        seed = {"latent_seed": options["latent_seed"] + number} if "latent_seed" in options else {}
        chats = [conversation_of(questions.rows[index]) for index in batch]
        reaction = questions.reactions[questions.rows[batch[0]]["reaction"]]
        results = elicit(chats, reaction=reaction, batch_size=BATCH_SIZE, **PAPER_DECODING | options | seed)
        for index, result in zip(batch, results, strict=True):
            replies[index].append(result[0]["reply"])
    return replies


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--train-options", default="", help="options of `emoelicitor train`")
    parser.add_argument("--recipes", nargs="+", choices=LATENT_RECIPES, default=LATENT_RECIPES)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--contexts", type=int, default=200)
    options = parser.parse_args(argv)

    models = {"none": "--latents none"} | {recipe: f"--latent_recipe {recipe}" for recipe in options.recipes}
    for name, own in models.items():
        folders = ["--data", options.corpus, "--output_dir", str(options.output / name)]
        train([*folders, "--resume", *shlex.split(f"{options.train_options} {own}")])
    quieten()
    questions = Questions.draw(load_corpus(options.corpus)[options.split], options.contexts)
    guards = Scoring(questions, options.output).guards

    def scored(name: str, draws: int, decoding: dict[str, Any]) -> dict[str, Any]:
        elicit = open_pipeline(options.output / name, dtype="float32")
        figures = held_out_figures(elicit, questions) if draws == 1 else {}
        replies = draw_replies(elicit, questions, draws, decoding)
        return figures | guards(replies) | {"different": np.mean([len(set(r)) for r in replies]), "replies": replies}

    def kept(label: str, *arguments: Any) -> dict[str, Any]:
        return report.kept(options.output / f"{options.split}-{options.contexts}/{label}.json", scored, *arguments)

    greedy = {name: kept(name, name, 1, {}) for name in models}
    sampled = {
        f"{name}, sampled latents": kept(f"{name}-latents", name, DRAWS, {"latent_seed": 0}) for name in options.recipes
    }
    for temperature in TEMPERATURES:
        sampling = {"do_sample": True, "temperature": temperature, "top_k": 0}
        sampled[f"none, temperature {temperature}"] = kept(f"none-{temperature}", "none", DRAWS, sampling)
    print(report.results_table(greedy, TRAINING), report.results_table(sampled, SAMPLING), sep="\n")


if __name__ == "__main__":
    raise SystemExit(run_reporting_errors(main))
