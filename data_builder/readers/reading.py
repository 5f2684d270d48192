"""What a reader returns."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..conversation import Conversation

Record = tuple[int, Any]  # its line, and its content or the MalformedRecord that says why there is none


class Reading(NamedTuple):
    records: Iterable[Record]
    parse: Callable[[Any], Conversation]  # runs in a worker process, so it must pickle
    labels: tuple[str, ...] | None = None  # where the format fixes them
