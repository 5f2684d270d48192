"""One message as a reader found it, and a conversation from a run of them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..conversation import Conversation, MalformedRecord, Reactions
from ..turns import without
from ..words import ASSISTANT_ROLES, CUSTOMER_ROLES, SYSTEM_ROLES, TOOL_ROLES, USER_ROLES
from .times import Moment

_MACHINE_TEXT = re.compile(
    r"<(think|thinking|tool_calls?|tool_response|function_calls?|function_results?)>.*?(?:</\1>|\Z)|<functioncall>.*",
    re.DOTALL,
)


class Entry(NamedTuple):
    line: int
    speaker: str = ""  # the same for all messages of one person
    text: str | None = None  # None: a notice, a photo or the like
    aliases: tuple[str, ...] = ()  # the speaker's name as it is shown, then other names and the role
    people: tuple[str, ...] = ()  # the personal names that came with the message
    role: str = ""  # folded
    label: str | None = None
    reactions: Reactions = ()
    chat: str = ""
    page: int = 0  # how often the header was repeated above it
    sequence: float | None = None
    time: Moment | None = None
    id: str = ""
    reply_to: str = ""
    in_side_thread: bool = False  # so the next message of the chat does not answer it
    fault: str = ""


class Thread(NamedTuple):
    entries: Sequence[Entry]  # in order
    people: frozenset[str] = frozenset()  # known from elsewhere in the file
    is_tree: bool = False  # a message without a link answers nothing


def conversations_of(repliers: frozenset[str], thread: Thread) -> list[Conversation]:
    """`repliers` are the names that the user gave, which can be those of a bot or of "system"."""
    _check(thread.entries)
    entries, system = _without_machine_text(thread.entries, repliers)
    parents = None
    if thread.is_tree or any(entry.reply_to for entry in entries):
        entries, parents = _linked(entries, thread.is_tree)
    spoken = [entry for entry in entries if entry.text is not None]
    has_speakers = any(entry.speaker for entry in spoken)
    if has_speakers and not all(entry.speaker for entry in spoken):
        raise MalformedRecord(f"turn {[entry.speaker for entry in spoken].index('') + 1} has no speaker")
    people = {name for entry in entries for name in entry.people}
    conversation = Conversation(
        [entry.text or "" for entry in entries],
        [entry.speaker for entry in entries] if has_speakers else None,
        [entry.label for entry in entries],
        parents,
        system=system,
        reactions={index: entry.reactions for index, entry in enumerate(entries) if entry.reactions},
        aliases={entry.speaker: entry.aliases for entry in spoken} if has_speakers else None,
        people=thread.people if people <= thread.people else thread.people | people,
        repliers=_assistants(spoken),
    )
    if len(spoken) == len(entries):
        return [conversation]
    return [without(conversation, {index for index, entry in enumerate(entries) if entry.text is None})]


def _without_machine_text(entries: Sequence[Entry], repliers: frozenset[str]) -> tuple[Sequence[Entry], str | None]:
    """The entries with no text from the system or from tools, and the system message that opened them."""
    roles = {entry.role for entry in entries}
    is_model_s_log = not roles.isdisjoint(ASSISTANT_ROLES)
    system_roles = SYSTEM_ROLES | {"developer"} if "assistant" in roles else SYSTEM_ROLES  # elsewhere a person
    kept, system, has_begun = [], [], False
    for entry in entries:
        is_machine = entry.role in system_roles or entry.role in TOOL_ROLES
        if is_machine and repliers.isdisjoint(map(str.casefold, entry.aliases)):
            if entry.role in system_roles and entry.text and not has_begun:
                system.append(entry.text)
            entry = entry._replace(text=None)
        elif is_model_s_log and entry.text and "<" in entry.text and _MACHINE_TEXT.search(entry.text):
            entry = entry._replace(text=_MACHINE_TEXT.sub("", entry.text).strip() or None)
        has_begun = has_begun or entry.text is not None
        kept.append(entry)
    return kept, "\n\n".join(system) or None


def _check(entries: Sequence[Entry]) -> None:
    """Without one of its turns, a conversation would pair the wrong ones."""
    for entry in entries:
        if entry.fault:
            raise MalformedRecord(entry.fault)
    if len({entry.sequence is None for entry in entries}) > 1:
        raise MalformedRecord("a turn's place in the order is not a number: see --order-column")


def _assistants(entries: Sequence[Entry]) -> frozenset[object] | None:
    roles = {entry.speaker: entry.role for entry in entries}
    assistants = frozenset(speaker for speaker, role in roles.items() if role in ASSISTANT_ROLES)
    if assistants and (len(roles) == 2 or not USER_ROLES.isdisjoint(roles.values())):
        return assistants
    if not CUSTOMER_ROLES.isdisjoint(roles.values()):
        return frozenset(speaker for speaker, role in roles.items() if role not in USER_ROLES)
    return None


def _linked(entries: Sequence[Entry], is_tree: bool) -> tuple[Sequence[Entry], list[int]]:
    """The entries with each after the one that it answers, and the index of that one."""
    index_of: dict[str, int] = {}
    for index, entry in enumerate(entries):
        if entry.id and index_of.setdefault(entry.id, index) != index:
            raise MalformedRecord(f"two messages have the id {entry.id[:40]!r}")
    parents, previous = [], -1
    for index, entry in enumerate(entries):
        parent = index_of.get(entry.reply_to, -1) if entry.reply_to or is_tree else previous
        # An answer to a photo or a bot answers no text. In a tree, links through tool calls lead on to the question.
        is_unreadable = parent >= 0 and entries[parent].text is None and not (is_tree and entries[parent].role)
        parents.append(-1 if is_unreadable or parent == index or (parent > index and not is_tree) else parent)
        if not entry.in_side_thread and entry.text is not None:
            previous = index

    new_index = {-1: -1}
    for index in range(len(entries)):
        ancestors: list[int] = []
        while index not in new_index:
            ancestors.append(index)
            index = parents[index]
            if len(ancestors) > len(entries):
                raise MalformedRecord("messages answer each other in a circle")
        for ancestor in reversed(ancestors):
            new_index[ancestor] = len(new_index) - 1
    order = list(new_index)[1:]
    return [entries[index] for index in order], [new_index[parents[index]] for index in order]
