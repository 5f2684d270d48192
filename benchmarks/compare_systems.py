"""Train and score every system of the paper on one corpus, beside three reference rows. Run it again to resume.

    python benchmarks/compare_systems.py dailydialog/ --output runs/comparison
    python benchmarks/compare_systems.py raw_trees.jsonl --output runs/paper --setting paper

The input is anything that `emoelicitor build` reads without options, or a corpus that it has built.
"""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import emoelicitor_cli
from emoelicitor_cli.errors import run_reporting_errors
from emoelicitor_cli.loading import quieten
from modeling_emoelicitor.evaluation import judges, report, scoring, systems
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import PAPER_DECODING
from modeling_emoelicitor.sharing.identity import checksum
from modeling_emoelicitor.training import load_corpus

# Each system's family, and what sets it apart.
SYSTEMS = {
    "EmoElicitor": ("pretrained", ""),
    "EmoElicitor w/o next utterance": ("pretrained", "--use_next_utterance false"),
    "EmoElicitor w/o pre-training": ("scratch", "--from_scratch"),
    "T-CVAE": ("pretrained", "--latents single"),
    "T-CVAE w/o next utterance": ("pretrained", "--latents single --use_next_utterance false"),
    "Conditioned transformer": ("pretrained", "--latents none"),
    "MojiTalk": ("recurrent", "--baseline mojitalk"),
    "ECM": ("recurrent", "--baseline ecm"),
    "S2S": ("recurrent", "--baseline s2s"),
}
REFERENCES = {"Human reply": "human", "Canned lines": "canned", "SmolLM2-360M, prompted": "prompted"}
SMALL = (
    "--vocab_size 2000 --hidden_size 128 --num_train_epochs 8 --learning_rate 2e-3 --lr_scheduler_type linear "
    "--warmup_steps 0.05 --bf16 false"
)
SETTINGS = {
    # Every system sees the same rows. A small model from scratch gets more passes, which cost it less time.
    "two-cores": {
        "all": "--balance_labels --max_train_samples 2400 --max_eval_samples 150 --max_context_tokens 64 "
        "--max_reply_tokens 40 --kl_annealing_steps 0.25",
        "pretrained": "--backbone HuggingFaceTB/SmolLM2-135M-Instruct --lora_rank 16 --num_train_epochs 1 "
        "--label_dropout 0 --reaction_loss_weight 0",
        "scratch": f"{SMALL} --num_layers 2",
        "recurrent": SMALL,
    },
    # Training's defaults are the paper's. It does not state the epochs; the best of ten is kept.
    "paper": {"all": "--num_train_epochs 10", "pretrained": "", "scratch": "", "recurrent": ""},
}


def train(name: str, data: Path, folder: Path, options: argparse.Namespace) -> None:
    family, own = SYSTEMS[name]
    setting = SETTINGS[options.setting]
    words = shlex.split(f"{setting['all']} {setting[family]} {own} {options.train_options}")
    common = ["--data", str(data), "--output_dir", str(folder), "--hold_out_for_judges", "--resume"]
    if subprocess.run([sys.executable, "-m", "emoelicitor_cli", "train", *common, *words]).returncode:
        raise OSError(f"Training {name} failed; the cause is above.")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--setting", choices=SETTINGS, default="two-cores")
    parser.add_argument("--systems", nargs="+", choices=[*SYSTEMS, *REFERENCES], default=[*SYSTEMS, *REFERENCES])
    parser.add_argument("--contexts", type=int, default=200)
    parser.add_argument("--train-options", default="", help="more options of `emoelicitor train`, for every system")
    parser.add_argument("--train-only", action="store_true", help="leave the judges and the scoring for a later run")
    options = parser.parse_args(argv)

    is_corpus = any(Path(options.inputs[0]).rglob("train*.parquet"))
    data = Path(options.inputs[0]) if is_corpus else options.output / "corpus"
    if not is_corpus and emoelicitor_cli.main(["build", *options.inputs, "--output", str(data)]):
        raise ValueError("The corpus could not be built; the cause is above.")
    folders = {name: options.output / name.lower().replace("w/o", "no").replace(" ", "-") for name in options.systems}
    for name in options.systems:
        if name in SYSTEMS:  # a finished run is checked against this corpus and these options, and trains no further
            train(name, data, folders[name], options)
    if options.train_only:
        return

    quieten()
    corpus = load_corpus(data)
    quality = judges.train_judges(corpus, options.output / "judges")
    questions = systems.Questions.draw(corpus["test"], options.contexts)
    score = scoring.Scoring(questions, options.output / "judges")

    def figures(name: str) -> dict[str, Any]:
        if name in REFERENCES:
            return score(systems.reference_replies(REFERENCES[name], questions, corpus["train"]))
        elicit = open_pipeline(folders[name])
        return score(systems.model_replies(questions, elicit, **PAPER_DECODING)) | score.perplexity(elicit)

    scores = f"scores-{checksum([quality, options.contexts])}.json"  # `quality` holds the corpus's checksum
    results = {name: report.kept(folder / scores, figures, name) for name, folder in folders.items()}
    print(report.write_report(results, quality, len(questions.rows), options.output))


if __name__ == "__main__":
    raise SystemExit(run_reporting_errors(main))
