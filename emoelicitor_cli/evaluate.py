"""`emoelicitor evaluate`, `judges` and `ratings`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .loading import add_decoding_options, add_device_options, decoding_options, load_pipeline, quieten
from .terminal import printable

if TYPE_CHECKING:
    from datasets import DatasetDict

REFERENCES = ("human", "canned", "prompted")
SCORERS = {
    "vectors": "a word2vec or GloVe text file, or a model whose token embeddings to use; DistilBERT's by default",
    "relevance_encoder": "all-MiniLM-L6-v2 by default",
    "fluency_model": "GPT-2 by default",
}


def add_commands(commands: Any) -> None:
    evaluate = commands.add_parser("evaluate", help="score checkpoints, or any system's replies, on a corpus")
    judges = commands.add_parser("judges", help="train the three classifiers that evaluate needs")
    for parser, run in ((evaluate, _evaluate), (judges, _judges)):
        parser.set_defaults(run=run)
        parser.add_argument("--data", required=True, help="a corpus from `emoelicitor build`")
        parser.add_argument("--split", default="test")
        parser.add_argument("--encoder", help="the encoder that judges are trained from; DistilBERT by default")
    judges.add_argument("--output", type=Path, required=True)
    evaluate.add_argument("--output", type=Path, default=Path("evaluation"), help="the folder for the report")
    evaluate.add_argument("--judges", type=Path, help="their folder, OUTPUT/judges by default; trained if absent")
    evaluate.add_argument("--model", action="append", default=[], help="a checkpoint; repeat it for several")
    evaluate.add_argument("--predictions", action="append", default=[], type=Path, help="another system's replies")
    evaluate.add_argument("--reference", action="append", default=[], choices=REFERENCES)
    evaluate.add_argument("--contexts", type=int, default=200, help="how many to draw from the split")
    evaluate.add_argument("--questions", type=Path, help="only write this predictions file, for a system to fill in")
    evaluate.add_argument("--rating-sheet", action="store_true", help="also write a blinded sheet for raters")
    evaluate.add_argument(
        "--allow-overlap", action="store_true", help="score a checkpoint that trained on the judges' or the test rows"
    )
    for name, meaning in SCORERS.items():
        evaluate.add_argument(f"--{name.replace('_', '-')}", help=meaning)
    add_device_options(evaluate)
    add_decoding_options(evaluate)

    ratings = commands.add_parser("ratings", help="turn filled rating sheets into usable rates and Fleiss' kappa")
    ratings.add_argument("sheets", nargs="+", type=Path, metavar="SHEET", help="one for each rater")
    ratings.add_argument("--key", type=Path, required=True, help="the rating_key.json written with the sheet")
    ratings.set_defaults(run=_ratings)


def _open_corpus(arguments: argparse.Namespace) -> "DatasetDict":
    from modeling_emoelicitor.training import load_corpus
    from modeling_emoelicitor.training.cpu import prepare_cpu_for_training

    quieten()
    prepare_cpu_for_training()  # of the judges
    corpus = load_corpus(arguments.data)
    if arguments.split not in corpus:
        raise ValueError(f"{arguments.data} has no {arguments.split} split, only {', '.join(corpus)}. Use --split.")
    if arguments.split == "train":
        raise ValueError("--split cannot be train, since the judges learn from it.")
    return corpus


def _judges(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor.evaluation.judges import train_judges
    from modeling_emoelicitor.evaluation.report import judges_table

    print(
        judges_table(train_judges(_open_corpus(arguments), arguments.output, arguments.encoder, split=arguments.split))
    )


def _evaluate(arguments: argparse.Namespace) -> None:
    sources = [*arguments.predictions, *arguments.model, *arguments.reference]
    if not sources and not arguments.questions:
        raise ValueError("Say what to evaluate, with --model, --predictions or --reference.")
    if sources and arguments.questions:
        raise ValueError("--questions only writes a file. Evaluate in a command of its own.")
    if arguments.num_replies not in (None, 1):
        raise ValueError("--num-replies cannot be used here: each system is scored on its best reply.")
    names = _names(arguments)

    from modeling_emoelicitor.evaluation import judges, report, scoring, sheets, systems

    corpus, folder = _open_corpus(arguments), arguments.output
    questions = systems.Questions.draw(corpus[arguments.split], arguments.contexts)
    if arguments.questions:
        if arguments.questions.exists():
            raise FileExistsError(f"{arguments.questions} exists and may have been filled in. Write elsewhere.")
        return questions.write(arguments.questions)
    scorers = {name: getattr(arguments, name) for name in SCORERS if getattr(arguments, name)}
    score = scoring.Scoring(questions, arguments.judges or folder / "judges", **scorers)

    # Whatever can be refused is refused before the replies are written, and those before the judges are trained.
    if arguments.rating_sheet:
        sheets.check_no_sheet_in(folder)
    origin = judges.check_judges(corpus, score.judges, encoder=arguments.encoder)
    notes = _overlap_notes(arguments, corpus, names)
    replies = {names[path]: questions.read(path) for path in arguments.predictions}
    perplexities, options = {}, decoding_options(arguments)
    for model in arguments.model:
        elicit = load_pipeline(arguments, model)
        replies[names[model]] = systems.model_replies(questions, elicit, arguments.seed or 0, **options)
        perplexities[names[model]] = score.perplexity(elicit)
        del elicit  # before the next one is loaded
    for name in arguments.reference:
        replies[name] = systems.reference_replies(name, questions, corpus["train"])

    folder.mkdir(parents=True, exist_ok=True)
    quality = judges.train_judges(corpus, score.judges, arguments.encoder, split=arguments.split)
    results = {name: score(written) | perplexities.get(name, {}) for name, written in replies.items()}
    print(printable(report.write_report(results, quality, len(questions.rows), folder, notes)))
    if arguments.rating_sheet:
        sheets.write_rating_sheet(questions, replies, folder, origin["corpus"])
    print(printable(f"The report, the replies and the plots are in {folder}."))
    return None


def _overlap_notes(arguments: argparse.Namespace, corpus: "DatasetDict", names: dict[Path | str, str]) -> list[str]:
    from modeling_emoelicitor.configuration_emoelicitor import ElicitingConfig
    from modeling_emoelicitor.evaluation.overlap import Overlap, has_whole_record
    from modeling_emoelicitor.loading import open_config
    from modeling_emoelicitor.starter import path_of

    overlap, notes = Overlap(corpus, arguments.split), []
    for model in arguments.model:
        config = open_config(path_of(model))
        if not isinstance(config, ElicitingConfig):
            raise ValueError(f"{model} is a '{config.model_type}' model, not an EmoElicitor checkpoint.")
        if (fault := overlap.fault_of(config)) and not arguments.allow_overlap:
            raise ValueError(
                f"{model} {fault}, so its scores would be too good. Train it on this corpus with "
                "--hold_out_for_judges, or pass --allow-overlap, which the report will mention."
            )
        if fault:
            notes.append(f"{names[model]} {fault}, so its scores are too good.")
        elif not has_whole_record(config):
            notes.append(f"{names[model]} has no record of its training rows, which may be the judges' or the tested.")
    return notes


def _names(arguments: argparse.Namespace) -> dict[Path | str, str]:
    """For files and checkpoints: the last part of each path, unless two systems would then have one name."""
    sources = [*arguments.predictions, *arguments.model]
    for name_of in (lambda source: Path(source).resolve().name, str, lambda source: str(Path(source).resolve())):
        names = {source: name_of(source) for source in sources}
        if len({*names.values(), *REFERENCES}) == len(sources) + len(REFERENCES):
            return names
    raise ValueError("The same file or checkpoint is given twice.")


def _ratings(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor.evaluation.ratings import read_ratings

    print(json.dumps(read_ratings(arguments.key, arguments.sheets), indent=1))
