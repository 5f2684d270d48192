"""What a reader returns."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from ..conversation import Conversation

Record = tuple[int, Any]  # its line, and its content or the MalformedRecord that says why there is none
Parse = Callable[[Any], Sequence[Conversation]]


class Break(Enum):
    """Stands between rows of one turn each, in place of a record's content."""

    HEADER = auto()  # the header again: a new page, or another export
    TABLE = auto()  # another sheet or list, whose ids are its own


class Reading(NamedTuple):
    records: Iterable[Record]
    parse: Parse  # runs in a worker process, so it must pickle
    labels: tuple[str, ...] | None = None  # where the format fixes them
    passed_over: Sequence[str] = ()  # parts of the file that hold no conversations
