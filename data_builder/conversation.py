"""What every reader yields."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Reactions = Sequence[tuple[object, str]]  # who put which emoji on a message


class Conversation(NamedTuple):
    """Messages as parallel lists. A thread is a reply tree without branches."""

    texts: Sequence[str]
    speakers: Sequence[object] | None = None  # None: two people take turns
    labels: Sequence[str | None] | None = None
    parents: Sequence[int] | None = None  # an earlier index, or -1; None: each message answers the one before
    system: str | None = None
    reactions: Mapping[int, Reactions] | None = None  # by the index of the message
    names: Mapping[object, str] | None = None  # of the speakers, as they are shown; None: a speaker is its own name
    people: frozenset[str] = frozenset()  # the personal names that the text may mention
    repliers: frozenset[object] | None = None  # the speakers whose turns are replies; None: everyone's
    example_of: str | None = None  # set where this is one ready-made row: the id of its conversation, or ""

    def who(self) -> Sequence[object]:
        return self.speakers or [index % 2 for index in range(len(self.texts))]

    def links(self) -> Sequence[int]:
        return self.parents or range(-1, len(self.texts) - 1)


class MalformedRecord(ValueError):
    """One record cannot be read, though the rest of its file may be fine."""
