"""Read a table's row or a JSON message by the names of its fields."""

import math
import re
from datetime import date, datetime, time
from functools import lru_cache
from typing import Any

from ..conversation import MalformedRecord, Reactions
from ..emojis import emoji_name
from ..options import Options
from ..words import NOT_NAMES, TOOL_ROLES, fold
from .columns import Columns, Layout, find_column, find_layout
from .entries import Entry
from .times import DAY, Moment, as_moment
from .values import as_key, as_label, as_name, as_text, is_machine_part, is_missing

Speaker = tuple[str, tuple[str, ...], tuple[str, ...], str]  # the key, aliases, personal names and role

_DIRECTIONS = dict.fromkeys(("true", "1", "yes", "in", "inbound", "incoming"), "customer") | dict.fromkeys(
    ("false", "0", "no", "out", "outbound", "outgoing"), "agent"
)
_REDDIT_KIND = re.compile(r"^t[13]_")
_DATES_TRIED = 20


class EntryReader:
    def __init__(self, columns: Columns, options: Options) -> None:
        self.columns, self.options = columns, options
        self._last_clock_time: tuple[str, float] | None = None
        self._dates_read = self._dates_unread = 0
        self._layouts: dict[tuple[str, ...], Layout] = {}

    def read(self, line: int, row: dict[str, Any], layout: Layout, chat: str = "", page: int = 0) -> Entry:
        speaker, aliases, people, role = _speaker(row, layout)
        sequence, moment = self._place(row, layout, chat)
        return Entry(
            line,
            speaker,
            self._text(row, layout),
            aliases,
            people,
            role,
            as_label(row[layout.label], allow_fractions=bool(self.options.labels)) if layout.label else None,
            _reactions(row[layout.reactions]) if layout.reactions else (),
            chat,
            page,
            sequence,
            moment,
            *links_of(row, layout),
        )

    def _text(self, row: dict[str, Any], layout: Layout) -> str | None:
        value = row[layout.text] if layout.text else None
        if not value and (row.get("tool_calls") or row.get("function_call")):
            return None
        if layout.text is None:
            raise MalformedRecord(self.columns.missing("text", row))
        text = as_text(value)
        if isinstance(value, list) and not text and any(map(is_machine_part, value)):
            return None
        return text.replace("_comma_", ",") if layout.speaker == "speaker_idx" else text  # EmpatheticDialogues

    def _place(self, row: dict[str, Any], layout: Layout, chat: str) -> tuple[float | None, Moment | None]:
        """The turn's number and its time. A column that the user named for the order may hold either."""
        sequence, column = None, layout.time
        if layout.order and layout.order not in (layout.time, layout.clock_time) and (key := as_key(row[layout.order])):
            sequence = _number(key)
            if sequence is None and "order" not in self.columns.named_by_user:
                raise MalformedRecord("a turn's place in the order is not a number: see --order-column")
            column = layout.order if sequence is None or (self.options.max_silence and not column) else column
        if column is None or is_missing(as_key(value := row[column])):
            return sequence, None
        if layout.clock_time and column == layout.time and not is_missing(as_key(clock_time := row[layout.clock_time])):
            value = _joined(value, clock_time)
        if self._dates_unread >= _DATES_TRIED and not self._dates_read:  # parsing what is no date is slow
            moment = None
        else:
            moment = as_moment(value, self.options.date_order)
        self._dates_read += moment is not None
        self._dates_unread += moment is None
        if moment is None and sequence is None:
            raise MalformedRecord(
                f"{str(value)[:40]!r} in {column!r} is not a time: name another --order-column, or 'none' to keep the "
                "order of the file"
            )
        if moment and moment[0] is not None and moment[0] < DAY and ":" in str(value):
            moment = (self._past_midnight(moment[0], chat),) * 2
        return sequence, moment

    def _past_midnight(self, seconds: float, chat: str) -> float:
        """A time of day without a date belongs to the day that brings it closest to the row above."""
        if self._last_clock_time and self._last_clock_time[0] == chat:
            seconds += DAY * round((self._last_clock_time[1] - seconds) / DAY)
        self._last_clock_time = chat, seconds
        return seconds

    def layout(self, row: dict[str, Any]) -> Layout:
        if (names := tuple(row)) not in self._layouts:
            self._layouts[names] = find_layout(self.columns, names)
        return self._layouts[names]


def _number(key: str) -> float | None:
    try:
        number = float(key.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _joined(day: object, clock_time: object) -> object:
    if isinstance(day, date) and isinstance(clock_time, time):
        return datetime.combine(day, clock_time)
    return day if ":" in str(day) else f"{day} {clock_time}"


def links_of(row: dict[str, Any], layout: Layout) -> tuple[str, str]:
    """A message's id, and that of the message that it answers."""
    if not layout.message_id:
        return "", ""
    return _link(row[layout.message_id]), _link(row[layout.reply_to]) if layout.reply_to else ""


def _link(value: object) -> str:
    key = as_key(value)
    return "" if is_missing(key) or key.casefold() in ("none", "-1") else _REDDIT_KIND.sub("", key)


def _speaker(row: dict[str, Any], layout: Layout) -> Speaker:
    value = row[layout.speaker] if layout.speaker else None
    role_value = row[layout.role] if layout.role else None
    people = [row[column] for column in layout.people if column != layout.speaker]
    if isinstance(value, dict):
        people += [value.get(name) for name in ("name", "username", "screen_name", "nickname")]
        role_value = role_value or value.get("role")
        value = value.get("id") or next(filter(None, people), role_value)
    return _named_speaker(as_key(value), as_key(role_value), layout.role, *map(as_key, people))


@lru_cache(maxsize=4096)
def _named_speaker(name: str, role: str, role_column: str | None, *others: str) -> Speaker:
    name, role = as_name(name), as_name(role)
    if role_column and fold(role_column) in ("inbound", "direction"):
        role = _DIRECTIONS.get(role.casefold(), role)
    people = [*map(as_name, others), *([name] if name != role else [])]
    # With the role in the key, a log that puts the user's id on the assistant's rows too still has two speakers.
    key = name if role in ("", name) else f"{name}\0{role}"
    folded_role = fold(role or name)
    personal = () if folded_role in TOOL_ROLES else tuple(one for one in people if one and fold(one) not in NOT_NAMES)
    return key.casefold(), (name or role, role, *people), personal, folded_role


def _reactions(value: object) -> Reactions:
    """From a list such as [{"emoji": "😂", "user": "ann"}]."""
    reactions = []
    for reaction in value if isinstance(value, list) else ():
        if isinstance(reaction, dict):
            picture = reaction.get(find_column(("emoji", "reaction", "name"), tuple(reaction)))
            who = reaction.get(find_column(("user", "users", "actor", "speaker", "author", "from"), tuple(reaction)))
            if name := emoji_name(str(picture)):
                reactions += [
                    (as_name(one).casefold() or None, name) for one in (who if isinstance(who, list) else [who])
                ]
    return reactions
