"""Put a chat's messages in order, and find where one conversation ends and the next begins."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, pairwise
from operator import attrgetter

from ..conversation import Ambiguous
from ..options import Options
from .entries import Entry, Thread
from .times import DAY

SILENCE_HOURS = 6
# A ticket may wait days for its answer, so a short conversation with an id of its own is parted only after a month.
SHORT_CONVERSATION = 50
SHORT_CONVERSATION_SILENCE_HOURS = 30 * 24
MAX_MESSAGES = 5_000


class Timeline:
    """Learns from all the entries of a file whether its dates put the day first, and whether it runs backwards."""

    def __init__(self) -> None:
        self._previous = Entry(0)
        self._ruled_out: dict[int, int] = {}  # for each way to read dates, a line that it cannot read
        self._distance = [0.0, 0.0]
        self._steps: Counter[tuple[int, bool, bool]] = Counter()  # by way of reading, within a chat, backwards

    def add(self, entry: Entry) -> Entry:
        """`entry`, placed beside the one above it if it has no date of its own."""
        previous, time = self._previous, entry.time
        same_chat = entry.chat == previous.chat
        if same_chat and entry.fault and entry.sequence is None:
            entry = entry._replace(sequence=previous.sequence)
        if time is None:
            if same_chat and previous.time:
                entry = entry._replace(time=previous.time)
        else:
            for way, (now, before) in enumerate(zip(time, previous.time or (None, None), strict=True)):
                if now is None:
                    self._ruled_out.setdefault(way, entry.line)
                elif before is not None and now != before:
                    self._distance[way] += abs(now - before)
                    self._steps[way, same_chat, now < before] += 1
        self._previous = entry
        return entry

    @property
    def way(self) -> int:
        """0 for day first, 1 for month first. Where both can be, the one that leaves the messages closer together."""
        return int((0 in self._ruled_out, self._distance[0]) > (1 in self._ruled_out, self._distance[1]))

    @property
    def direction(self) -> int:
        """-1 if the newest message stands first, which decides between messages of the same minute."""
        way = self.way
        steps = [self._steps[way, within, False] - self._steps[way, within, True] for within in (True, False)]
        return -1 if (steps[0] or steps[1]) < 0 else 1

    def sorted(self, entries: Sequence[Entry]) -> list[Entry]:
        way = self.way
        return sorted(
            entries[:: self.direction], key=lambda entry: (entry.sequence or 0, (entry.time and entry.time[way]) or 0)
        )

    def checked(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The sorted entries of one chat, unless their order hangs on how 01/02/2024 is read."""
        other, latest = 1 - self.way, float("-inf")
        for entry in entries:
            if entry.time and entry.sequence is None:
                if len(self._ruled_out) == 2:
                    lines = " and ".join(map(str, sorted(self._ruled_out.values())))
                    raise Ambiguous(f"the dates of lines {lines} put day and month in different orders")
                if other not in self._ruled_out and (time := entry.time[other]) is not None:
                    if time < latest:
                        raise Ambiguous(
                            "the order of the messages depends on whether dates such as 01/02/2024 put the day or "
                            "the month first: pass --date-order dmy or --date-order mdy"
                        )
                    latest = time
            yield entry


def threads_of(
    chat: Iterable[Entry], timeline: Timeline, options: Options, *, has_id: bool, is_export: bool = False
) -> Iterator[Thread]:
    """The conversations among the sorted entries of one chat. A long one is never held whole, unless it is a tree."""
    entries = timeline.checked(chat)
    head = list(islice(entries, MAX_MESSAGES + 1))
    if not is_export and 2 * sum(bool(entry.reply_to) for entry in head) >= max(1, len(head) - 1):
        yield Thread([*head, *entries], is_tree=True)
        return
    reused = has_id and not is_export and len(head) <= MAX_MESSAGES
    for run in _uses_of_one_id(head, timeline) if reused else [head]:
        is_short = has_id and not is_export and len(run) <= SHORT_CONVERSATION
        hours = options.max_silence or (SHORT_CONVERSATION_SILENCE_HOURS if is_short else SILENCE_HOURS)
        yield from map(Thread, _between_silences(chain(run, entries), timeline.way, hours * DAY / 24))


def _uses_of_one_id(entries: list[Entry], timeline: Timeline) -> list[list[Entry]]:
    """Exports that were joined can use one id twice: then the turn numbers start again, or the header is repeated."""
    if entries[0].sequence is None:
        if len({entry.page for entry in entries}) == 1:
            return [entries]
        if entries[0].time is None:
            return [list(run) for _, run in groupby(entries, attrgetter("page"))]
        pages = [list(run) for _, run in groupby(sorted(entries, key=attrgetter("page")), attrgetter("page"))]
        in_turn = sum(first.page != second.page for first, second in pairwise(entries)) == len(pages) - 1
        if not in_turn:  # they overlap in time, so they are no pages of one conversation
            return pages
        return list(_between_silences(entries, timeline.way, SILENCE_HOURS * DAY / 24, only_between_pages=True))
    if len({entry.sequence for entry in entries}) == len(entries):
        return [entries]

    runs: list[list[Entry]] = [[]]
    seen: set[float | None] = set()
    for entry in sorted(entries, key=attrgetter("line")):
        if entry.sequence in seen and entry.sequence != runs[-1][-1].sequence:  # a turn may number both its messages
            runs.append([])
            seen = set()
        runs[-1].append(entry)
        seen.add(entry.sequence)
    if len(runs) == 1:
        return [entries]
    for run in runs:
        numbers = [entry.sequence or 0 for entry in run]
        if sorted(numbers) not in (numbers, numbers[::-1]) or min(numbers) > (entries[0].sequence or 0) + 1:
            name = entries[0].chat.partition("\0")[0][:40]
            return [[entries[0]._replace(fault=f"the id {name!r} has two turns of one number: is it used twice?")]]
    return [timeline.sorted(run) for run in runs]


def _between_silences(
    entries: Iterable[Entry], way: int, seconds: float, *, only_between_pages: bool = False
) -> Iterator[list[Entry]]:
    run: list[Entry] = []
    ids: set[str] = set()
    last_time = None
    for entry in entries:
        time = entry.time[way] if entry.time and entry.text is not None and not entry.in_side_thread else None
        is_silence = time is not None and last_time is not None and time - last_time > seconds
        is_silence = is_silence and not (only_between_pages and entry.page == run[-1].page)
        if (is_silence and entry.reply_to not in ids) or len(run) == MAX_MESSAGES:
            yield run
            run, ids = [], set()
        run.append(entry)
        if entry.id:
            ids.add(entry.id)
        last_time = last_time if time is None else time
    if run:
        yield run
