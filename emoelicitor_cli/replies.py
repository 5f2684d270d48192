"""`emoelicitor reply`, `rank` and `chat`."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from .loading import (
    add_conversation_options,
    add_decoding_options,
    add_model_options,
    add_system_option,
    add_writer_options,
    conversation_of,
    decoding_options,
    load_pipeline,
    load_writer,
)
from .results import print_notices, print_replies
from .terminal import printable

if TYPE_CHECKING:
    from modeling_emoelicitor import EmoElicitorPipeline


def add_commands(commands: Any) -> None:
    reply = commands.add_parser("reply", help="write a reply to a conversation, or reword your draft")
    rank = commands.add_parser("rank", help="order replies from anywhere, best first")
    chat = commands.add_parser("chat", help="talk to a model; '/reaction NAME' changes its aim")
    reply.add_argument("--draft", help="your own reply: the result says the same, and should land better")
    rank.add_argument("--reply", action="append", required=True, dest="replies", help="repeat it for each reply")
    for parser in (reply, rank):
        add_conversation_options(parser)
        parser.add_argument("--reaction", action="append", help="repeat it for several; a positive one by default")
        parser.add_argument("--all-reactions", action="store_true", help="for each reaction that the model knows")
    chat.add_argument("--reaction", help="a positive one by default")
    add_system_option(chat)
    for parser, run in ((reply, _reply), (rank, _rank), (chat, _chat)):
        parser.set_defaults(run=run)
        add_model_options(parser)
    for parser in (reply, chat):
        add_decoding_options(parser)
        add_writer_options(parser)


def _start(arguments: argparse.Namespace) -> tuple["EmoElicitorPipeline", dict[str, Any]]:
    from transformers import set_seed

    options = decoding_options(arguments)
    sampling = _writers_share(options, arguments.seed) if arguments.writer else {}
    options["writer"] = load_writer(arguments, **sampling)
    elicit = load_pipeline(arguments, arguments.model)
    if arguments.seed is not None:
        set_seed(arguments.seed)
    return elicit, options


def _writers_share(options: dict[str, Any], seed: int | None) -> dict[str, Any]:
    """Takes out of `options` how to sample, which is the server's business, and gives it in the server's terms."""
    temperature = options.pop("temperature", None)
    sampling = {
        "temperature": temperature if options.pop("do_sample", True) else 0,
        "max_tokens": options.pop("max_new_tokens", None),
        "seed": seed,
    }
    return {name: value for name, value in sampling.items() if value is not None}


def _positive_reaction(elicit: "EmoElicitorPipeline") -> str:
    if elicit.positive_reaction:
        return elicit.positive_reaction
    raise ValueError(f"Choose a reaction with --reaction: {', '.join(elicit.reactions)}.")


def _reactions(arguments: argparse.Namespace, elicit: "EmoElicitorPipeline") -> list[str]:
    return elicit.reactions if arguments.all_reactions else arguments.reaction or [_positive_reaction(elicit)]


def _reply(arguments: argparse.Namespace) -> None:
    elicit, options = _start(arguments)
    options.update(reaction=_reactions(arguments, elicit), draft=arguments.draft)
    print_replies(elicit(conversation_of(arguments), **options), arguments.json)


def _rank(arguments: argparse.Namespace) -> None:
    elicit = load_pipeline(arguments, arguments.model)
    ranked = elicit.rank(conversation_of(arguments), arguments.replies, _reactions(arguments, elicit))
    print_replies(ranked, arguments.json)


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
        try:
            if command == "/new":
                turns.clear()
            elif command == "/reaction":
                reaction = elicit.tokenizer.resolve_reaction(name)
            elif line:
                best = elicit(as_conversation([*turns, line], arguments.system), reaction=reaction, **options)[0]
                turns += [line, best["reply"] or "..."]
                print(printable(f"{reaction}: {best['reply']}"))
                print_notices([best])
        except (ValueError, OSError) as error:
            if command != "/reaction" and not sys.stdin.isatty():
                raise  # a script must learn that a reply is missing, while a person can try again
            print(printable(str(error)), file=sys.stderr)
