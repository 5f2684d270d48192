"""Train and score every system of the paper on one corpus, and test the paper's claims. Run it again to resume.

    python benchmarks/compare_systems.py dailydialog/ --output runs/comparison
    python benchmarks/compare_systems.py raw_trees.jsonl --output runs/paper --setting paper

The input is anything that `emoelicitor build` reads without options, or a corpus that it has built.
"""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import emoelicitor_cli
from emoelicitor_cli.errors import run_reporting_errors
from emoelicitor_cli.evaluate import SCORERS
from emoelicitor_cli.loading import quieten
from modeling_emoelicitor.evaluation import judges, report, scoring, systems
from modeling_emoelicitor.evaluation.intervals import paired_difference
from modeling_emoelicitor.loading import open_config, open_pipeline
from modeling_emoelicitor.provenance import sources_of
from modeling_emoelicitor.request import PAPER_DECODING
from modeling_emoelicitor.sharing.identity import checksum
from modeling_emoelicitor.training import load_corpus
from modeling_emoelicitor.training.run import train


@dataclass
class System:
    family: str
    options: str = ""
    alpha_from: str | None = None  # the system on which its α is chosen


SYSTEMS = {
    "EmoElicitor": System("pretrained", "", "EmoElicitor"),
    "EmoElicitor w/o next utterance": System("pretrained", "--use_next_utterance false", "EmoElicitor"),
    "EmoElicitor w/o pre-training": System("scratch", "--from_scratch", "EmoElicitor"),
    "T-CVAE": System("pretrained", "--latents single", "T-CVAE"),
    "T-CVAE w/o next utterance": System("pretrained", "--latents single --use_next_utterance false", "T-CVAE"),
    "Conditioned transformer": System("pretrained", "--latents none"),
    "MojiTalk": System("recurrent", "--baseline mojitalk", "MojiTalk"),
    "ECM": System("recurrent", "--baseline ecm"),
    "S2S": System("recurrent", "--baseline s2s"),
}
REFERENCES = {"Human reply": "human", "Canned lines": "canned", "SmolLM2-360M, prompted": "prompted"}
# The paper claims that the first of each pair is the better. These systems are trained with every seed.
CONTRASTS = [
    ("EmoElicitor", "Conditioned transformer"),
    ("EmoElicitor", "T-CVAE"),
    ("T-CVAE", "Conditioned transformer"),
    ("EmoElicitor", "EmoElicitor w/o next utterance"),
    ("T-CVAE", "T-CVAE w/o next utterance"),
]
CONTRASTED = {"pro": "Pro", "y_avg": "Y-avg", "relevance": "Relevance"}
# Below this a system hardly answers the context, and its other figures test no claim.
MIN_RELEVANCE = 0.65

ADAPTED = (
    "--backbone HuggingFaceTB/SmolLM2-135M-Instruct --lora_rank 16 --num_train_epochs 1 --label_dropout 0 "
    "--reaction_loss_weight 0"
)
SHORT_ROWS = "--max_context_tokens 64 --max_reply_tokens 40 --kl_annealing_steps 0.25"
DECAYING = "--lr_scheduler_type linear --warmup_steps 0.05 --bf16 false"
MEDIUM = f"--vocab_size 8000 --hidden_size 256 --num_train_epochs 10 --learning_rate 1e-3 {DECAYING}"
SMALL = f"--vocab_size 2000 --hidden_size 128 --num_train_epochs 8 --learning_rate 2e-3 {DECAYING}"
# The options of all systems, and then of each family.
SETTINGS = {
    "full": {
        "all": SHORT_ROWS,
        "pretrained": f"{ADAPTED} --balance_labels --max_train_samples 12000",
        "scratch": f"{MEDIUM} --num_layers 4",
        "recurrent": MEDIUM,
    },
    # Too few rows for the systems from scratch to answer the context.
    "two-cores": {
        "all": f"{SHORT_ROWS} --balance_labels --max_train_samples 2400 --max_eval_samples 150",
        "pretrained": ADAPTED,
        "scratch": f"{SMALL} --num_layers 2",
        "recurrent": SMALL,
    },
    # The paper does not state the epochs; the best of ten is kept.
    "paper": {
        "all": "--num_train_epochs 10",
        "pretrained": "--latent_recipe paper",
        "scratch": "--latent_recipe paper",
        "recurrent": "",
    },
}


class Runs:
    """Trains each run once. One that an earlier call finished is checked against the corpus and the options."""

    def __init__(self, data: Path, options: argparse.Namespace) -> None:
        self.data, self.options = data, options
        self.trained: set[Path] = set()
        self.elbos: dict[str, dict[float, float]] = {}

    def checkpoints(self, name: str) -> list[Path]:
        """One for each of the system's seeds, with the α that validated best."""
        tuned_on = SYSTEMS[name].alpha_from
        alpha = self.best_alpha(tuned_on) if tuned_on else None
        seeds = self.options.seeds if any(name in pair for pair in CONTRASTS) else self.options.seeds[:1]
        return [self.checkpoint(name, seed, alpha) for seed in seeds]

    def best_alpha(self, name: str) -> float:
        folders = {alpha: self.checkpoint(name, self.options.seeds[0], alpha) for alpha in self.options.alphas}
        self.elbos[name] = elbos = {
            alpha: sources_of(open_config(folder))[-1]["run"]["validation"]["negative_elbo"]
            for alpha, folder in folders.items()
        }
        return min(elbos, key=elbos.__getitem__)

    def checkpoint(self, name: str, seed: int, alpha: float | None) -> Path:
        system, setting = SYSTEMS[name], SETTINGS[self.options.setting]
        folder = folder_of(name, self.options.output) / f"seed-{seed}{'' if alpha is None else f'-alpha-{alpha}'}"
        if folder not in self.trained:
            words = shlex.split(f"{setting['all']} {setting[system.family]} {system.options}")
            words += shlex.split(self.options.train_options) + ["--auxiliary_weight", str(alpha)] * (alpha is not None)
            places = ["--data", str(self.data), "--output_dir", str(folder)]
            train([*places, "--hold_out_for_judges", "--resume", "--seed", str(seed), *words])
            self.trained.add(folder)
        return folder


def folder_of(name: str, output: Path) -> Path:
    return output / name.lower().replace("w/o", "no").replace(" ", "-")


def verdict(interval: Sequence[float], runs: Sequence[Mapping[str, Any]]) -> str:
    if min(run["relevance"] for run in runs) < MIN_RELEVANCE:
        return f"not tested: relevance is below {MIN_RELEVANCE}"
    return "holds" if interval[0] > 0 else "the reverse holds" if interval[1] < 0 else "not shown"


def contrasts_table(results: Mapping[str, list[dict[str, Any]]]) -> str:
    rows = []
    for first, second in (pair for pair in CONTRASTS if set(pair) <= results.keys()):
        for figure, heading in CONTRASTED.items():
            paired = paired_difference(*([run[f"{figure}_by_context"] for run in results[n]] for n in (first, second)))
            outcome = verdict(paired["difference_interval"], results[first] + results[second])
            by_seed = ", ".join(f"{value:.3f}" for value in paired["by_seed"])
            rows.append([f"{first} beats {second}", heading, outcome, report.cell(paired, "difference", 1, 3), by_seed])
    return report.markdown_table(["Claim", "On", "Verdict", "Difference", "With each seed"], rows)


def claims_report(results: Mapping[str, list[dict[str, Any]]], elbos: Mapping[str, Mapping[float, float]]) -> str:
    tuning = [
        [name, str(alpha), f"{elbo:.3f}", "chosen" * (alpha == min(tried, key=tried.__getitem__))]
        for name, tried in elbos.items()
        for alpha, elbo in tried.items()
    ]
    return f"""# The paper's claims

Brackets hold 95% intervals of the paired difference, from resampling both the contexts and the training seeds. They are
not corrected for the number of claims. results.md has each system's figures, with the first seed.

{contrasts_table(results)}
## α, on the validation split

{report.markdown_table(["System", "α", "Negative ELBO", ""], tuning)}"""


def parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--setting", choices=SETTINGS, default="full")
    parser.add_argument("--systems", nargs="+", choices=[*SYSTEMS, *REFERENCES], default=[*SYSTEMS, *REFERENCES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the systems that are contrasted")
    parser.add_argument("--alphas", nargs="+", type=float, default=[0.1, 0.3, 1.0], help="tried with the first seed")
    parser.add_argument("--judge", default="FacebookAI/roberta-base", help="the encoder that judges are trained from")
    parser.add_argument("--judge-learning-rate", type=float, default=2e-5)
    parser.add_argument("--contexts", type=int, default=200)
    parser.add_argument("--train-options", default="", help="more options of `emoelicitor train`, for every system")
    parser.add_argument("--train-only", action="store_true", help="leave the judges and the scoring for a later run")
    for name, meaning in SCORERS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=meaning)
    options = parser.parse_args(argv)
    if len(set(options.seeds)) < len(options.seeds):
        parser.error("--seeds names a seed twice, which would narrow the intervals")
    if {"--seed", "--auxiliary_weight"} & {word.partition("=")[0] for word in shlex.split(options.train_options)}:
        parser.error("give the seed and α as --seeds and --alphas, not in --train-options")
    return options


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_options(argv)
    is_corpus = any(Path(options.inputs[0]).rglob("train*.parquet"))
    data = Path(options.inputs[0]) if is_corpus else options.output / "corpus"
    if not is_corpus and emoelicitor_cli.main(["build", *options.inputs, "--output", str(data)]):
        raise ValueError("The corpus could not be built; the cause is above.")
    corpus, judges_folder = load_corpus(data), options.output / "judges"
    if missing := {"validation", "test"} - corpus.keys():
        raise ValueError(f"{data} has no {' or '.join(sorted(missing))} split.")
    judging = {"encoder": options.judge, "learning_rate": options.judge_learning_rate}
    judges.check_judges(corpus, judges_folder, **judging)  # a refusal should not wait for the training

    runs = Runs(data, options)
    folders = {
        name: runs.checkpoints(name) if name in SYSTEMS else [folder_of(name, options.output)]
        for name in options.systems
    }
    if options.train_only:
        return

    quieten()
    quality = judges.train_judges(corpus, judges_folder, **judging)
    questions = systems.Questions.draw(corpus["test"], options.contexts)
    scorers = {name: getattr(options, name) for name in SCORERS if getattr(options, name)}
    score = scoring.Scoring(questions, judges_folder, **scorers)

    def figures(name: str, folder: Path) -> dict[str, Any]:
        if name in REFERENCES:
            return score(systems.reference_replies(REFERENCES[name], questions, corpus["train"]))
        elicit = open_pipeline(folder)
        return score(systems.model_replies(questions, elicit, **PAPER_DECODING)) | score.perplexity(elicit)

    scores = f"scores-{checksum([quality, options.contexts, scorers])}.json"  # `quality` holds the corpus's checksum
    results = {name: [report.kept(path / scores, figures, name, path) for path in folders[name]] for name in folders}
    claims = claims_report(results, runs.elbos)
    (options.output / "claims.md").write_text(claims, encoding="utf-8")
    first_seed = {name: seeds[0] for name, seeds in results.items()}
    notes = [
        f"{name} hardly answers the context: its relevance is below {MIN_RELEVANCE}."
        for name, run in first_seed.items()
        if name in SYSTEMS and run["relevance"] < MIN_RELEVANCE
    ]
    print(claims, report.write_report(first_seed, quality, len(questions.rows), options.output, notes), sep="\n")


if __name__ == "__main__":
    raise SystemExit(run_reporting_errors(main))
