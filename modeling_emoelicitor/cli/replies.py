"""`emoelicitor reply`, `predict` and `chat`."""

import argparse
import json
import sys
from typing import Any

from .loading import add_model_options, load_pipeline
from .terminal import printable

DECODING_OPTIONS = {
    "num_replies": (int, "how many distinct replies to print for each reaction"),
    "num_candidates": (int, "how many replies to write and rank"),
    "guidance_scale": (float, "how hard to steer; 1 is not at all"),
    "max_new_tokens": (int, "the longest reply, in tokens"),
    "temperature": (float, "the temperature of sampling"),
    "latent_seed": (int, "sample the latents with this seed, instead of taking their mean"),
}
POSITIVE_REACTIONS = ("happiness", "happy", "joy", ":blush:", ":slightly_smiling_face:", ":smile:")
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
        for name, (kind, meaning) in DECODING_OPTIONS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help=meaning)
        parser.add_argument("--greedy", action="store_true", help="the paper's decoding: one greedy, unguided reply")
        parser.add_argument("--seed", type=int, help="make sampling repeatable")


def _start(arguments: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    from transformers import set_seed

    elicit = load_pipeline(arguments)
    if arguments.seed is not None:
        set_seed(arguments.seed)
    options: dict[str, Any] = {"num_candidates": 1, "guidance_scale": 1, "do_sample": False} if arguments.greedy else {}
    given = {name: getattr(arguments, name) for name in DECODING_OPTIONS if getattr(arguments, name) is not None}
    if "temperature" in given:
        options["do_sample"] = True
    return elicit, {**options, **given}


def _positive_reaction(elicit: Any) -> str:
    for name in POSITIVE_REACTIONS:
        try:
            return elicit.tokenizer.resolve_reaction(name)
        except ValueError:
            continue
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

    predictions = load_pipeline(arguments).predict(as_conversation(arguments.turns), reply=arguments.reply)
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
