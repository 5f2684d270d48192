"""`emoelicitor predict`: the reaction to one reply, or to every reply in a log."""

import argparse
import heapq
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .build import add_reading_options, reading_options
from .loading import add_conversation_options, add_model_options, conversation_of, load_pipeline
from .results import print_forecast
from .terminal import printable

if TYPE_CHECKING:
    from modeling_emoelicitor.workflows import Forecast

SHOWN_REPLIES, SHOWN_CHARACTERS = 10, 200
LOG_OPTIONS = ("output", "upset", "top", "context_turns")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("predict", help="predict the reaction to a reply of your own, or to each in a log")
    parser.set_defaults(run=_predict)
    add_conversation_options(parser, turns="*")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--reply", help="the reply to score")
    source.add_argument("--input", nargs="+", metavar="FILE", help="a log, in any format that `build` reads")
    add_model_options(parser)
    add = parser.add_argument_group("with --input").add_argument
    add("--output", type=Path, metavar="FILE", help="a .csv or .jsonl file for every forecast")
    add(
        "--upset",
        nargs="+",
        metavar="REACTION",
        help="those that count as upset; anger and the like by default",
    )
    add("--top", type=int, metavar="N", help=f"print the N replies likeliest to upset (default: {SHOWN_REPLIES})")
    add("--context-turns", type=int, metavar="N", help="most turns to read before a reply (default: 10, as in build)")
    add_reading_options(parser)


def _predict(arguments: argparse.Namespace) -> None:
    if arguments.input:
        if arguments.turns or arguments.system:
            raise ValueError("With --input the conversations come from the log, so give no TURN and no --system.")
        return _predict_log(arguments)
    if given := [*reading_options(arguments), *(name for name in LOG_OPTIONS if getattr(arguments, name) is not None)]:
        raise ValueError(f"--{given[0].replace('_', '-')} needs --input.")
    if not arguments.turns:
        raise ValueError("Give the conversation that --reply answers, oldest turn first.")
    forecast = load_pipeline(arguments, arguments.model).predict(conversation_of(arguments), reply=arguments.reply)
    print_forecast(forecast, arguments.json)


class Summary:
    """Counts the forecasts that pass through it, and keeps those likeliest to upset."""

    def __init__(self, size: int) -> None:
        self.size, self.scored, self.unscored = size, 0, 0
        self._heap: list[tuple[float, int, Forecast]] = []

    def watch(self, forecasts: Iterable["Forecast"]) -> Iterator["Forecast"]:
        for forecast in forecasts:
            if forecast["reaction"] is None:
                self.unscored += 1
                _warn(f"{_place(forecast)}: {forecast['notice']}")
            else:
                self.scored += 1
            if forecast["upset"] is not None:
                heapq.heappush(self._heap, (forecast["upset"], -self.scored, forecast))
                if len(self._heap) > self.size:
                    heapq.heappop(self._heap)
            yield forecast
        if not self.scored:
            raise ValueError("The log holds no reply that can be scored. Check its speakers, and --replier.")

    @property
    def worst(self) -> list["Forecast"]:
        return [forecast for *_, forecast in sorted(self._heap, reverse=True)]


def _predict_log(arguments: argparse.Namespace) -> None:
    from data_builder import read_conversations
    from modeling_emoelicitor.workflows import logs

    _check_log_options(arguments)
    elicit = load_pipeline(arguments, arguments.model)
    upset = arguments.upset or logs.upset_reactions(elicit)
    if not upset and not arguments.output:
        raise ValueError(f"Say with --upset which reactions are unwelcome: {', '.join(elicit.reactions)}.")
    chats = read_conversations(arguments.input, on_skip=_warn, progress=True, **reading_options(arguments))
    context = {} if arguments.context_turns is None else {"context_turns": arguments.context_turns}
    summary = Summary(SHOWN_REPLIES if arguments.top is None else arguments.top)
    forecasts = summary.watch(logs.forecast_log(elicit, chats, upset, **context))
    if arguments.output:
        logs.write_forecasts(forecasts, arguments.output, elicit.reactions)
    else:
        deque(forecasts, maxlen=0)
    if arguments.json:
        print(json.dumps(summary.worst))
    else:
        _print_summary(summary, upset, arguments.output)


def _check_log_options(arguments: argparse.Namespace) -> None:
    """Before the model is loaded."""
    from data_builder.sources import find_sources
    from modeling_emoelicitor.workflows.logs import check_output

    if (arguments.top or 0) < 0 or (arguments.context_turns is not None and arguments.context_turns < 1):
        raise ValueError("--top cannot be negative, and --context-turns must be at least 1.")
    find_sources(arguments.input)
    if arguments.output:
        check_output(output := arguments.output.expanduser().resolve())
        for given in (Path(name).expanduser() for name in arguments.input):
            if output.is_relative_to(given.resolve()) or (output.exists() and output.samefile(given)):
                raise ValueError(f"The output {arguments.output} is in the input {given}. Write it elsewhere.")


def _print_summary(summary: Summary, upset: list[str], output: Path | None) -> None:
    unscored = f" {summary.unscored:,} more could not be scored." if summary.unscored else ""
    lines = [f"Replies scored: {summary.scored:,}.{unscored}" + (f" Wrote {output}." if output else "")]
    if not upset:
        lines.append("To see the replies likeliest to upset, say with --upset which reactions are unwelcome.")
    elif summary.worst:
        lines.append(f"Likeliest to upset ({' + '.join(upset)}):")
    for forecast in summary.worst:
        lines += [
            f"\n{forecast['upset']:4.0%}  {_place(forecast)}",
            f"      to:    {_shortened(forecast['answers'])}",
            f"      reply: {_shortened(forecast['reply'])}",
        ]
    print(printable("\n".join(lines)))


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= SHOWN_CHARACTERS else line[:SHOWN_CHARACTERS] + "…"


def _place(forecast: "Forecast") -> str:
    return f"{forecast['source']}, conversation at line {forecast['line']}, message {forecast['message']}"


def _warn(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(printable(f"Skipped {message}"), file=sys.stderr)
