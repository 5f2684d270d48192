"""What every reader yields."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Reactions = Sequence[tuple[object, str]]  # who put which emoji on a message; None if the export does not say who


class Conversation(NamedTuple):
    """Messages as parallel lists. A thread is a reply tree without branches."""

    texts: Sequence[str]
    speakers: Sequence[object] | None = None  # None: two people take turns
    labels: Sequence[str | None] | None = None
    parents: Sequence[int] | None = None  # an earlier index, or -1; None: each message answers the one before
    system: str | None = None
    reactions: Mapping[int, Reactions] | None = None  # by the index of the message
    aliases: Mapping[object, tuple[str, ...]] | None = None  # each speaker's shown name, then other names and role
    people: frozenset[str] = frozenset()  # the personal names that the text may mention
    repliers: frozenset[object] | None = None  # the speakers whose turns are replies; None: everyone's
    only_reply: int | None = None  # in a ready-made example, the one message that is a reply
    identity: bytes | None = None  # shared by the ready-made examples of one conversation

    def who(self) -> Sequence[object]:
        return self.speakers or ["AB"[index % 2] for index in range(len(self.texts))]

    def links(self) -> Sequence[int]:
        return self.parents or range(-1, len(self.texts) - 1)

    def may_reply(self, index: int, speaker: object) -> bool:
        return self.only_reply in (None, index) and (self.repliers is None or speaker in self.repliers)

    def names_of(self, speaker: object) -> tuple[str, ...]:
        return self.aliases[speaker] if self.aliases else (str(speaker) if isinstance(speaker, str | int) else "",)


class MalformedRecord(ValueError):
    """One record cannot be read, though the rest of its file may be fine."""


class Ambiguous(ValueError):
    """The input can be read in two ways, and only the user can say which."""


class FoundLabel(Exception):
    """Ends a reading that began without knowing whether labels come from a column."""
