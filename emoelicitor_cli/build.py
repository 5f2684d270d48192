"""`emoelicitor build`: conversations in, a corpus out."""

import argparse
import os
from typing import Any


def add_commands(commands: Any) -> None:
    # Options that are not given stay out of the namespace, so their defaults stand in `data_builder.Options` alone.
    parser = commands.add_parser(
        "build",
        help="turn conversations into a training corpus",
        description="Turn conversations into a corpus that datasets.load_dataset opens. The manual is docs/corpus.md.",
        argument_default=argparse.SUPPRESS,
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a chat export, table, JSON or text file, a folder or a zip")
    add("--output", required=True, metavar="DIR", help="a new or empty folder, or an earlier corpus to replace")
    add("--num-proc", type=int, metavar="N", help="processes (default: the processors, at most 8)")
    add("--license", metavar="ID", help="the terms of the text, as the Hub names them, such as cc-by-4.0")
    add("--push-to-hub", metavar="REPO", help="also upload the corpus to this private dataset repository")
    add("--public", action="store_true", help="with --push-to-hub: allow or create a public repository")

    add_reading_options(parser)

    add = parser.add_argument_group("labels").add_argument
    add("--labeller", metavar="MODEL", help="label the turns with a text classifier, or an NLI model and --labels")
    add("--hypothesis", metavar="SENTENCE", help="what an NLI model tests, with {} for the label")
    add("--min-confidence", type=float, metavar="P", help="below it, the labeller is unsure (default: 0.5)")
    add("--labels-from", choices=["column", "emoji"], help="default: a column if any turn has a label, else emoji")
    add("--labels", nargs="+", metavar="LABEL", help="your own label set: emoji, values of the column, or words")
    add("--num-labels", type=int, metavar="N", help="how many of the commonest emoji to keep (default: 58)")

    add = parser.add_argument_group(
        "rows", "Of two defaults, the first is for emoji outside a messenger's export."
    ).add_argument
    words: dict[str, Any] = {"type": int, "nargs": 2, "metavar": ("MIN", "MAX")}
    add("--min-turns", type=int, metavar="N", help="turns up to and with the reaction (default: 3)")
    add("--context-turns", type=int, metavar="N", help="most turns in a context (default: 10)")
    add("--turn-words", **words, help="in the reply and in the next utterance (default: 6 34, or 1 1000)")
    add("--context-words", **words, help="in the context (default: 6 100, or 1 10000)")
    add("--max-repeats", type=int, metavar="N", help="cut repeated characters to N; 0 keeps all (default: 3, or 0)")
    add("--remove-hashtags", action=argparse.BooleanOptionalAction, help="default: remove, or keep")
    add("--keep-personal-data", action="store_true", help="replace no names, numbers, links or mentions")
    add("--keep-mentions", action="store_true", help="do not remove @names")
    add("--keep-links", action="store_true", help="do not replace links and e-mail addresses")
    add("--keep-reply-emoji", action="store_true", help="do not strip emoji from the reply")

    add = parser.add_argument_group("splits").add_argument
    for split in ("validation", "test"):
        add(f"--{split}-share", type=float, metavar="SHARE", help="of conversations (default: 0.032, more if few)")
    add("--resplit", action="store_true", help="ignore the splits in the files' names")
    add("--seed", type=int, metavar="N", help="picks the held-out conversations (default: 0)")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading", argument_default=argparse.SUPPRESS).add_argument
    add("--format", help="such as json, csv, excel, text or whatsapp, where the file does not show it")
    add("--encoding", help="of the files that are not UTF-8")
    for role, holds in {
        "messages": "a conversation's list of messages",
        "id": "the conversation's id, where each row is a turn",
        "speaker": "who wrote a turn",
        "text": "a turn's text",
        "label": "a turn's emotion",
        "role": "a speaker's role, such as agent",
        "order": "a turn's number or time",
        "message-id": "a message's id",
        "reply-to": "the id of the message that it answers",
    }.items():
        add(f"--{role}-column", metavar="NAME", help=f"the column or JSON field for {holds}, or 'none'")
    add(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="of dates such as 01/02/03, where the file does not show it"
    )
    add("--max-silence", type=float, metavar="HOURS", help="a longer one starts a new conversation (default: 6)")
    add(
        "--replier",
        action="append",
        metavar="NAME",
        help="the speaker or role whose turns are replies; repeat for more",
    )
    add("--ignore-turns", metavar="REGEX", help="leave out the messages that match as a whole")
    add("--max-malformed", type=int, metavar="N", help="malformed records to skip in a file (default: a few)")


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of `add_reading_options` that were given, as keyword arguments of `read_conversations`."""
    parser = argparse.ArgumentParser(add_help=False)
    add_reading_options(parser)
    return {action.dest: getattr(arguments, action.dest) for action in parser._actions if action.dest in arguments}


def run(arguments: argparse.Namespace) -> None:
    from data_builder import Options, build_corpus, push_corpus
    from data_builder.labels import given_labels

    options = {name: value for name, value in vars(arguments).items() if name != "run"}
    repo_id, public = options.pop("push_to_hub", None), options.pop("public", False)
    options.setdefault("num_proc", min(8, os.cpu_count() or 1))
    hypothesis = options.pop("hypothesis", None)
    if "labeller" in options:
        from .labeller import load_labeller  # the only part of a build that needs torch

        labels = given_labels(Options(labels=options.get("labels")))
        options["labeller"] = load_labeller(options["labeller"], labels, hypothesis)
    elif hypothesis:
        raise ValueError("--hypothesis needs a --labeller")
    print(f"{build_corpus(**options)}\nWrote {arguments.output}", flush=True)
    if repo_id:
        print(f"Pushed to {push_corpus(arguments.output, repo_id, public=public)}")
