"""A forecast for every reply in a log, streamed to a CSV or JSON Lines file."""

import csv
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ..batching import batched
from ..conversation import encodable
from ..evaluation.cells import as_cell
from ..pipeline_emoelicitor import EmoElicitorPipeline

if TYPE_CHECKING:
    from data_builder import Chat, Reply

BATCH_SIZE = 64
OUTPUT_SUFFIXES = (".csv", ".jsonl")
# The labels that count as being upset, among those of common corpora and emoji.
UPSET_REACTIONS = (
    *("anger", "angry", "annoyance", "annoyed", "frustration", "frustrated", "upset", "dissatisfied", "unhappy"),
    *("sadness", "sad", "disappointment", "disappointed", "hurt", "disgust", "disgusted", "fear", "fearful"),
    *("negative", *"😠😡😤😒😑😞😔😢😣😖😕💔☹🙁👎"),
)


class Forecast(TypedDict):
    source: str
    line: int  # where the conversation starts
    message: int  # the reply's place in it, from 1
    speaker: str
    answers: str  # the turn before the reply
    reply: str
    reaction: str | None  # the likeliest
    upset: float | None
    probabilities: dict[str, float]
    notice: str | None


def upset_reactions(elicit: EmoElicitorPipeline) -> list[str]:
    """Those of a checkpoint's reactions that are known to be unwelcome."""
    found = set()
    for name in UPSET_REACTIONS:
        with suppress(ValueError):
            found.add(elicit.tokenizer.resolve_reaction(name))
    return [label for label in elicit.reactions if label in found]


def forecast_log(
    elicit: EmoElicitorPipeline, chats: Iterable["Chat"], upset: Sequence[str] | None = None, **reply_options: int
) -> Iterator[Forecast]:
    """Streams a forecast for each reply, in the log's order. One that cannot be scored has a notice that says why.

    Args:
        chats: From `data_builder.read_conversations`.
        upset: The reactions whose probabilities add up to `upset`. By default, those known to be unwelcome.
        reply_options: `context_turns`, the most turns to read before a reply.
    """
    elicit.predict("Hello", reply="Hello")  # a checkpoint that cannot predict fails here, and not in every row
    names = [upset] if isinstance(upset, str) else upset
    unwelcome = upset_reactions(elicit) if names is None else set(map(elicit.tokenizer.resolve_reaction, names))
    replies = ((chat, reply) for chat in chats for reply in chat.replies(**reply_options))
    for batch in batched(replies, BATCH_SIZE):
        for (chat, reply), (scores, notice) in zip(batch, _predict(elicit, [r for _, r in batch]), strict=True):
            yield Forecast(
                source=chat.source,
                line=chat.line,
                message=reply.index + 1,
                speaker=reply.speaker,
                answers=reply.context[-1]["content"],
                reply=reply.text,
                reaction=next(iter(scores), None),
                upset=round(sum(scores[label] for label in unwelcome), 4) if scores and unwelcome else None,
                probabilities={label: round(score, 4) for label, score in scores.items()},
                notice=notice,
            )


def _predict(elicit: EmoElicitorPipeline, replies: list["Reply"]) -> list[tuple[dict[str, float], str | None]]:
    """For each reply, the probabilities, likeliest first, and any notice."""
    # A message with no text, such as a photo, says nothing that the model could read.
    contexts = [[m for m in reply.context[:-1] if m["content"].strip()] + reply.context[-1:] for reply in replies]
    try:
        if len(replies) == 1:
            predictions = [elicit.predict(contexts[0], reply=replies[0].text)]
        else:
            predictions = elicit.predict(contexts, reply=[reply.text for reply in replies])
    except ValueError as error:
        if len(replies) == 1:
            return [({}, f"not scored: {error}")]
        half = len(replies) // 2
        return _predict(elicit, replies[:half]) + _predict(elicit, replies[half:])
    return [({item["label"]: item["score"] for item in items}, items[0].get("notice")) for items in predictions]


def check_output(path: Path) -> None:
    if path.suffix.lower() not in OUTPUT_SUFFIXES or path.is_dir():
        raise ValueError(f"The output {path} must be a file whose name ends in {' or '.join(OUTPUT_SUFFIXES)}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} for the output.")


def write_forecasts(forecasts: Iterable[Forecast], path: str | os.PathLike, reactions: Sequence[str]) -> None:
    """Writes CSV or JSON Lines, by the file's name. The file appears only once it is whole."""
    path = Path(path).expanduser()
    check_output(path)
    is_csv, unfinished = path.suffix.lower() == ".csv", path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # Excel reads a CSV file as UTF-8 only after a byte order mark.
        with unfinished.open("w", encoding="utf-8-sig" if is_csv else "utf-8", newline="") as file:
            if is_csv:
                csv.writer(file).writerows(map(_cells, _table(forecasts, reactions)))
            else:
                file.writelines(encodable(json.dumps(row, ensure_ascii=False)) + "\n" for row in forecasts)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _table(forecasts: Iterable[Any], reactions: Sequence[str]) -> Iterator[list[object]]:
    columns = [name for name in Forecast.__annotations__ if name != "probabilities"]
    yield [*columns, *(f"p_{label}" for label in reactions)]
    for forecast in forecasts:
        yield [*(forecast[name] for name in columns), *map(forecast["probabilities"].get, reactions)]


def _cells(row: list[object]) -> list[object]:
    return [as_cell(encodable(value)) if isinstance(value, str) else value for value in row]
