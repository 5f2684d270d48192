"""Replies, forecasts and their notices, for a terminal. Notices go to standard error, so a pipe gets replies alone."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .terminal import printable

if TYPE_CHECKING:
    from modeling_emoelicitor.results import Result

BAR_WIDTH = 30


def print_notices(items: Sequence[Mapping[str, Any]]) -> None:
    from modeling_emoelicitor.results import EXPLANATIONS

    for name in dict.fromkeys(name for item in items if "notice" in item for name in item["notice"].split(", ")):
        print(f"Note: {EXPLANATIONS[name]}", file=sys.stderr)


def print_replies(replies: Sequence["Result"], as_json: bool) -> None:
    if as_json:
        return print(json.dumps(replies))
    width = max(len(reply["reaction"]) for reply in replies)
    for reply in replies:
        chance = "" if reply["probability"] is None else f" {reply['probability']:4.0%}"
        print(printable(f"{reply['reaction']:<{width}}{chance}  {reply['reply']}"))
    print_notices(replies)


def print_forecast(forecast: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        return print(json.dumps(forecast))
    width = max(len(item["label"]) for item in forecast)
    for item in forecast:
        print(printable(f"{item['label']:<{width}} {item['score']:4.0%} {'#' * round(item['score'] * BAR_WIDTH)}"))
    print_notices(forecast)
