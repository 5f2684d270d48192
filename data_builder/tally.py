"""Turn a source's records into conversations, and count what becomes of them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from .conversation import Ambiguous, Conversation, FoundLabel, MalformedRecord
from .options import Options
from .readers.reading import Parse, Record
from .report import some
from .turns import without

MAX_MESSAGE_CHARACTERS = 100_000
_EXAMPLES_KEPT = 10
_HOPELESS = 2_000


@dataclass
class Tally:
    conversations: int = 0
    too_short: int = 0
    without_speakers: int = 0
    anonymous_reactions: int = 0
    malformed: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)  # line and cause of the first few malformed
    speakers: list[str] = field(default_factory=list)  # the first few, where --replier names someone
    repliers: set[str] = field(default_factory=set)  # the names of --replier that were met
    dropped: Counter[str] = field(default_factory=Counter)
    replaced: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        for name in ("conversations", "too_short", "without_speakers", "anonymous_reactions", "malformed"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.problems = (self.problems + other.problems)[:_EXAMPLES_KEPT]
        self.speakers = list(dict.fromkeys(self.speakers + other.speakers))[:_EXAMPLES_KEPT]
        self.repliers |= other.repliers
        self.dropped += other.dropped
        self.replaced += other.replaced

    def check_early(self, source: object, options: Options) -> None:
        """There is no need to read on in a file of which nothing can be read."""
        if self.malformed >= _HOPELESS and not self.conversations:
            self.check_malformed(source, options)

    def check_malformed(self, source: object, options: Options) -> None:
        records = self.conversations + self.malformed
        allowed = options.max_malformed
        if allowed is None:
            allowed = min(records // 2, max(10, records // 20))
        if self.malformed > allowed:
            line, cause = self.problems[0]
            raise ValueError(
                f"{source}, line {line}: {cause}. Malformed: {self.malformed:,} of {records:,} records read, "
                f"and --max-malformed allows {allowed:,}"
            )


def check_repliers(tallies: Sequence[Tally], options: Options) -> None:
    if unmet := options.repliers.difference(*(tally.repliers for tally in tallies)):
        speakers = some(speaker for tally in tallies for speaker in tally.speakers)
        raise ValueError(f"--replier: nobody is called {min(unmet)!r}. Among the speakers are: {speakers}")


def parse_records(
    source: str, records: Iterable[Record], parse: Parse, options: Options, tally: Tally
) -> Iterator[tuple[int, Conversation]]:
    """Each conversation with its line. Malformed records go to `tally`."""
    ignored = re.compile(options.ignore_turns) if options.ignore_turns else None
    repliers, undecided = options.repliers, options.labels_from is None
    for line, record in records:
        try:
            if isinstance(record, MalformedRecord):
                raise record
            conversations = parse(record)
            for conversation in conversations:
                if max(map(len, conversation.texts), default=0) > MAX_MESSAGE_CHARACTERS:
                    raise MalformedRecord(
                        f"a message is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters"
                    )
        except MalformedRecord as fault:
            tally.malformed += 1
            tally.problems.append((line, str(fault)))
            continue
        except Ambiguous as question:
            raise ValueError(f"{source}, line {line}: {question}") from None
        for conversation in conversations:
            if undecided and conversation.labels and any(conversation.labels):
                raise FoundLabel
            tally.conversations += 1
            tally.without_speakers += conversation.speakers is None and conversation.only_reply is None
            if repliers:
                conversation = _with_repliers(conversation, repliers, tally)
            if ignored:
                texts = enumerate(conversation.texts)
                conversation = without(conversation, {at for at, text in texts if ignored.fullmatch(text.strip())})
            yield line, conversation


def _with_repliers(conversation: Conversation, wanted: frozenset[str], tally: Tally) -> Conversation:
    repliers = set()
    for speaker in dict.fromkeys(conversation.who()):
        names = conversation.names_of(speaker)
        if met := wanted.intersection(map(str.casefold, names)):
            repliers.add(speaker)
            tally.repliers |= met
        if len(tally.speakers) < _EXAMPLES_KEPT and names[0] not in tally.speakers:
            tally.speakers.append(names[0])
    return conversation._replace(repliers=frozenset(repliers))
