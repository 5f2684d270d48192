"""What every reader yields."""

from collections.abc import Sequence
from typing import NamedTuple


class Conversation(NamedTuple):
    """Messages as parallel lists. A thread is a reply tree without branches."""

    texts: Sequence[str]
    speakers: Sequence[object] | None = None  # None: two people take turns
    labels: Sequence[str | None] | None = None
    parents: Sequence[int] | None = None  # an earlier index, or -1; None: each message answers the one before
    only_last_reacts: bool = False


class MalformedRecord(ValueError):
    """One record cannot be read, though the rest of its file may be fine."""
