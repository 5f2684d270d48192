"""Which column or field holds what."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ..cleaning import printable
from ..conversation import Ambiguous
from ..options import NO_COLUMN, Options, flag
from ..words import fold

Names = tuple[str, ...]


def _names(names: str) -> Names:
    return tuple(names.split())


_TIMES = _names(
    "timestamp timestamp_ms datetime date_time created_at created_utc created_time create_time created_date created "
    "sent_at sent_time sent_date date_sent message_time message_date posted_at ts date time"
)
_CLOCK_TIMES = ("time", "time_of_day")
_PEOPLE = _names(
    "name speaker_name sender_name author_name user_name display_name full_name first_name last_name screen_name "
    "customer_name agent_name contact_name"
)
_LOOKS_LIKE_AN_ID = re.compile(
    r"(id|no|nr|num|number|ref|reference|key|#)$|^to$|conv|dialog|thread|chat|ticket|case|issue|session|channel|room|"
    r"group|subject|topic|customer|client|contact|recipient|receiver|address|phone|email"
)


class Columns(NamedTuple):
    """The names to look for, best first."""

    messages: Names = _names(
        "messages conversation conversations turns dialog dialogue utterances chat_messages content contents"
    )
    id: Names = _names(
        "conversation_id conv_id dialogue_id dialog_id thread_id chat_id ticket_id case_id session_id message_tree_id "
        "ticket_number ticket_no ticket_# case_number conversation dialogue thread ticket session chat channel_id "
        "room_id id"
    )
    speaker: Names = _names(
        "speaker speaker_id speaker_idx author author_id sender sender_id sender_name author_name speaker_name from "
        "user user_id username role agent name speakers"
    )
    role: Names = _names(
        "role author_role sender_role speaker_role author_type sender_type speaker_type user_type inbound direction"
    )
    text: Names = _names("content text message utterance value body full_text message_text message_body parts")
    label: Names = _names("label emotion sentiment reaction labels emotions")
    order: Names = _names(
        "turn turn_id turn_index turn_idx turn_number turn_no utterance_id utterance_idx utterance_index sequence seq "
        "sequence_number message_index message_number"
    )
    message_id: Names = _names("message_id tweet_id comment_id utterance_id status_id id post_id")
    reply_to: Names = _names(
        "reply_to reply_to_id reply_to_message_id in_reply_to in_reply_to_id in_reply_to_status_id "
        "in_reply_to_tweet_id in_response_to_tweet_id in_response_to parent_id parent_message_id "
        "parent_comment_id parent"
    )
    named_by_user: frozenset[str] = frozenset()
    nested: Names = ()  # the named ones that may be paths, such as meta.emotion

    @classmethod
    def from_options(cls, options: Options) -> "Columns":
        named = {role: name for role in cls._fields if (name := getattr(options, f"{role}_column", None))}
        taken = {fold(name) for name in named.values()}
        names: dict[str, Any] = {
            role: tuple(name for name in cls._field_defaults[role] if fold(name) not in taken or role == "role")
            for role in cls._fields[:-2]
        }
        names |= {role: () if name == NO_COLUMN else (name,) for role, name in named.items()}
        if options.labels_from in ("emoji", "model"):
            names["label"] = ()
        nested = tuple(name for name in named.values() if "." in name)
        return cls(**names, named_by_user=frozenset(named), nested=nested)

    def missing(self, role: str, present: Iterable[object]) -> str:
        found = printable(", ".join(map(str, present)))[:200]
        wanted = " or ".join(map(repr, getattr(self, role)[:3]))
        return f"no {role.replace('_', ' ')} column such as {wanted} among [{found}]: name it with {flag(role)}-column"

    def flattened(self, record: dict[str, Any]) -> dict[str, Any]:
        """`record` with the nested fields that the user named as fields of its own."""
        for path in self.nested:
            value: Any = record
            for step in path.split("."):
                if isinstance(value, str) and value.startswith("{"):  # JSON in a table's cell
                    with suppress(ValueError, RecursionError):
                        value = json.loads(value)
                value = value.get(find_column((step,), tuple(value))) if isinstance(value, dict) else None
            if path not in record and find_column((path.partition(".")[0],), tuple(record)):
                record = record | {path: value}
        return record


class Layout(NamedTuple):
    """The columns that are present, as they are spelled there."""

    id: str | None
    speaker: str | None
    role: str | None
    text: str | None
    label: str | None
    order: str | None
    message_id: str | None
    reply_to: str | None
    time: str | None
    clock_time: str | None  # where `time` holds only the day
    reactions: str | None
    people: Names
    possible_ids: Names  # the other columns that might tell conversations apart

    def absent(self, columns: Columns) -> list[str]:
        """The roles whose column the user named in vain. Labels may be sparse."""
        return [
            role
            for role in self._fields
            if role in columns.named_by_user and role != "label" and getattr(columns, role) and not getattr(self, role)
        ]


@lru_cache(maxsize=1024)
def find_layout(columns: Columns, present: Names) -> Layout:
    found = {role: find_column(getattr(columns, role), present) for role in Layout._fields[:8]}
    found["label"] = find_label(columns, present)
    if found["reply_to"]:
        found["message_id"] = found["message_id"] or found["order"]
        if found["message_id"] == found["id"]:
            found["id"] = None
        if found["message_id"] == found["order"] and "order" not in columns.named_by_user:
            found["order"] = None
    time = find_column(_TIMES, present) if columns.order else None
    clock_time = find_column(_CLOCK_TIMES, present) if time and fold(time).endswith("date") else None
    people = tuple(filter(None, (find_column((name,), present) for name in _PEOPLE)))
    used = set(found.values())
    possible_ids = tuple(name for name in present if name not in used and _LOOKS_LIKE_AN_ID.search(fold(name)))
    reactions = find_column(("reactions",), present)
    return Layout(
        **found, time=time, clock_time=clock_time, reactions=reactions, people=people, possible_ids=possible_ids
    )


@lru_cache(maxsize=1024)
def find_label(columns: Columns, present: Names) -> str | None:
    found = [name for wanted in columns.label if (name := find_column((wanted,), present))]
    if len(found) > 1:
        raise Ambiguous(f"both {found[0]!r} and {found[1]!r} may hold the labels: choose with --label-column")
    return found[0] if found else None


@lru_cache(maxsize=4096)
def find_column(wanted: Names, present: Names) -> str | None:
    """The best of `wanted` as `present` spells it, whatever its case, spaces and underscores."""
    spellings = {fold(name): name for name in reversed(present)}
    return next(
        (name if name in present else spellings[fold(name)] for name in wanted if fold(name) in spellings), None
    )
