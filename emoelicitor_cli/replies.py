"""`emoelicitor reply`, `predict` and `chat`."""

import argparse
import json
import sys
from typing import Any

from .loading import add_decoding_options, add_model_options, decoding_options, load_pipeline
from .terminal import printable

BAR_WIDTH = 30


def add_commands(commands: Any) -> None:
    reply = commands.add_parser("reply", help="write a reply to a conversation")
    predict = commands.add_parser("predict", help="predict the reaction to a reply of your own")
    chat = commands.add_parser("chat", help="talk to a model; '/reaction NAME' changes its aim")
    predict.add_argument("--reply", required=True, help="the reply to score")
    for parser, run in ((reply, _reply), (predict, _predict), (chat, _chat)):
        parser.set_defaults(run=run)
        add_model_options(parser)
    for parser in (reply, predict):
        parser.add_argument("turns", nargs="+", metavar="TURN", help="oldest first; the last is the other person's")
        parser.add_argument("--json", action="store_true", help="print JSON")
    reply.add_argument("--reaction", action="append", help="repeat it for several; a positive one by default")
    reply.add_argument("--all-reactions", action="store_true", help="reply for each reaction that the model knows")
    chat.add_argument("--reaction", help="a positive one by default")
    for parser in (reply, chat):
        add_decoding_options(parser)


def _start(arguments: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    from transformers import set_seed

    elicit = load_pipeline(arguments, arguments.model)
    if arguments.seed is not None:
        set_seed(arguments.seed)
    return elicit, decoding_options(arguments)


def _positive_reaction(elicit: Any) -> str:
    if elicit.positive_reaction:
        return elicit.positive_reaction
    raise ValueError(f"Choose a reaction with --reaction: {', '.join(elicit.reactions)}.")


def _reply(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor import as_conversation

    elicit, options = _start(arguments)
    reactions = elicit.reactions if arguments.all_reactions else arguments.reaction or [_positive_reaction(elicit)]
    replies = elicit(as_conversation(arguments.turns), reaction=reactions, **options)
    if arguments.json:
        print(json.dumps(replies))
        return
    width = max(len(reply["reaction"]) for reply in replies)
    for reply in replies:
        chance = "" if reply["probability"] is None else f" {reply['probability']:4.0%}"
        print(printable(f"{reply['reaction']:<{width}}{chance}  {reply['reply']}"))


def _predict(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor import as_conversation

    predictions = load_pipeline(arguments, arguments.model).predict(
        as_conversation(arguments.turns), reply=arguments.reply
    )
    if arguments.json:
        print(json.dumps(predictions))
        return
    width = max(len(item["label"]) for item in predictions)
    for item in predictions:
        print(printable(f"{item['label']:<{width}} {item['score']:4.0%} {'#' * round(item['score'] * BAR_WIDTH)}"))


def _chat(arguments: argparse.Namespace) -> None:
    from modeling_emoelicitor import as_conversation

    elicit, options = _start(arguments)
    reaction = elicit.tokenizer.resolve_reaction(arguments.reaction or _positive_reaction(elicit))
    print(printable(f"Aiming at {reaction}. '/reaction NAME' changes that, '/new' starts over, '/quit' ends."))
    turns: list[str] = []
    while True:
        try:
            line = input("you: " if sys.stdin.isatty() else "").strip()
        except EOFError:
            return
        command, _, name = line.partition(" ")
        if command == "/quit":
            return
        if command == "/new":
            turns.clear()
        elif command == "/reaction":
            try:
                reaction = elicit.tokenizer.resolve_reaction(name)
            except ValueError as error:
                print(printable(str(error)), file=sys.stderr)
        elif line:
            reply = elicit(as_conversation([*turns, line]), reaction=reaction, **options)[0]["reply"]
            turns += [line, reply or "..."]
            print(printable(f"{reaction}: {reply}"))
