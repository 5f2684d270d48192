"""`emoelicitor evaluate`, `judges` and `ratings`."""

import argparse
import json
from pathlib import Path
from typing import Any

from .loading import add_decoding_options, add_device_options, decoding_options, load_pipeline, quieten
from .terminal import printable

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
        parser.add_argument("--encoder", default="distilbert/distilbert-base-uncased", help="the judges' encoder")
    judges.add_argument("--output", type=Path, required=True)
    evaluate.add_argument("--output", type=Path, default=Path("evaluation"), help="the folder for the report")
    evaluate.add_argument("--judges", type=Path, help="their folder, OUTPUT/judges by default; trained if absent")
    evaluate.add_argument("--model", action="append", default=[], help="a checkpoint; repeat it for several")
    evaluate.add_argument("--predictions", action="append", default=[], type=Path, help="another system's replies")
    evaluate.add_argument("--reference", action="append", default=[], choices=["human", "canned", "prompted"])
    evaluate.add_argument("--contexts", type=int, default=200, help="how many to draw from the split")
    evaluate.add_argument("--questions", type=Path, help="only write this predictions file, for a system to fill in")
    evaluate.add_argument("--rating-sheet", action="store_true", help="also write a blinded sheet for human raters")
    for name, meaning in SCORERS.items():
        evaluate.add_argument(f"--{name.replace('_', '-')}", help=meaning)
    add_device_options(evaluate)
    add_decoding_options(evaluate)

    ratings = commands.add_parser("ratings", help="turn filled rating sheets into rates and Fleiss' kappa")
    ratings.add_argument("sheets", nargs="+", type=Path, metavar="SHEET", help="one for each rater")
    ratings.add_argument("--key", type=Path, required=True, help="the rating_key.json written with the sheet")
    ratings.set_defaults(run=_ratings)


def _open_corpus(arguments: argparse.Namespace) -> Any:
    from modeling_emoelicitor.training import load_corpus

    quieten()
    corpus = load_corpus(arguments.data)
    if arguments.split not in corpus:
        raise ValueError(f"{arguments.data} has no {arguments.split} split, only {', '.join(corpus)}. Use --split.")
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

    from modeling_emoelicitor.evaluation import judges, ratings, report, scoring, systems

    corpus, folder = _open_corpus(arguments), arguments.output
    questions = systems.Questions.draw(corpus[arguments.split], arguments.contexts)
    for kept in (arguments.questions, arguments.rating_sheet and folder / ratings.SHEET):
        if kept and kept.exists():
            raise FileExistsError(f"{kept} exists and may have been filled in. Move it, or write elsewhere.")
    if arguments.questions:
        return questions.write(arguments.questions)
    scorers = {name: getattr(arguments, name) for name in SCORERS if getattr(arguments, name)}
    score = scoring.Scoring(questions, arguments.judges or folder / "judges", **scorers)

    # Replies first: a bad file or checkpoint should be found before the judges are trained.
    names = _short_names(sources)
    replies = {names[path]: questions.read(path) for path in arguments.predictions}
    perplexities, options = {}, decoding_options(arguments)
    for model in arguments.model:
        elicit = load_pipeline(arguments, model)
        replies[names[model]] = systems.model_replies(questions, elicit, arguments.seed or 0, **options)
        perplexities[names[model]] = score.perplexity(elicit)
    for name in arguments.reference:
        replies[names[name]] = systems.reference_replies(name, questions, corpus["train"])

    folder.mkdir(parents=True, exist_ok=True)
    quality = judges.train_judges(corpus, score.judges, arguments.encoder, split=arguments.split)
    results = {name: score(written) | perplexities.get(name, {}) for name, written in replies.items()}
    print(printable(report.write_report(results, quality, len(questions.rows), folder)))
    if arguments.rating_sheet:
        ratings.write_rating_sheet(questions, replies, folder)
    print(printable(f"The report, the replies and the plots are in {folder}."))
    return None


def _short_names(sources: list[Any]) -> dict[Any, str]:
    """The last part of each path, unless two systems would then have one name."""
    short = {source: Path(source).resolve().name for source in sources}
    return short if len(set(short.values())) == len(short) else {source: str(source) for source in sources}


def _ratings(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor.evaluation.ratings import read_ratings

    print(json.dumps(read_ratings(arguments.key, arguments.sheets), indent=1))
