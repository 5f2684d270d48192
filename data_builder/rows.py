"""Cut conversations into candidate rows.

A row's label waits for the whole corpus, because ties go to the rarest emoji. Until then it carries its marks: the
emoji of the turn, or the turn's own label.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from .cleaning import Cleaner, comparable, digest, unescape
from .conversation import Conversation, MalformedRecord
from .emojis import find_emoji, strip_emoji
from .labels import Marks, candidate_emoji
from .options import Options

MAX_MESSAGE_CHARACTERS = 100_000

THIRD_PARTY = "the next turn is a third party's"
NO_LABEL = "the next turn has no label"
NO_EMOJI = "the next turn has no emoji of the label set"


class Row(NamedTuple):
    context: list[str]
    response: str
    next_utterance: str
    reaction_marks: Marks
    response_marks: Marks
    system: str | None
    hashes: bytes  # eight bytes each: the conversation, the last turn with the reply, the whole row


class _Turn(NamedTuple):
    text: str
    words: int
    key: bytes


class _Tree:
    """A conversation in which one speaker's consecutive messages form one turn, named by its last message."""

    __slots__ = ("answered", "clean", "continued", "marks", "parents", "speakers", "texts", "turns")

    def __init__(self, conversation: Conversation, texts: list[str], marks: list[Marks], clean: Cleaner) -> None:
        self.texts, self.marks, self.clean = texts, marks, clean
        self.parents = conversation.parents or range(-1, len(texts) - 1)
        self.speakers = speakers = conversation.speakers or _alternating(len(texts))
        self.answered = answered = list(self.parents)
        self.continued: set[int] = set()
        self.turns: dict[int, _Turn] = {}
        for index, parent in enumerate(answered):
            if parent >= 0 and speakers[parent] == speakers[index]:
                answered[index] = answered[parent]
                self.continued.add(parent)

    def marks_of(self, end: int) -> Marks:
        if self.parents[end] == self.answered[end]:
            return self.marks[end]
        return tuple(chain.from_iterable(self.marks[index] for index in self._messages(end)))

    def turn(self, end: int) -> _Turn:
        if end not in self.turns:
            single = self.parents[end] == self.answered[end]
            text = self.clean(self.texts[end] if single else " ".join(self.texts[i] for i in self._messages(end)))
            self.turns[end] = _Turn(text, _count_words(text), comparable(text))
        return self.turns[end]

    def context(self, reply: int, max_turns: int) -> list[_Turn]:
        """The turns before `reply`, as far back as the same two people take turns."""
        turns: list[_Turn] = []
        end, speaker, other = self.answered[reply], self.speakers[self.answered[reply]], self.speakers[reply]
        while end >= 0 and len(turns) < max_turns and self.speakers[end] == speaker and (turn := self.turn(end)).words:
            turns.append(turn)
            end, speaker, other = self.answered[end], other, speaker
        return turns[::-1]

    def _messages(self, end: int) -> list[int]:
        messages = [end]
        while (parent := self.parents[messages[-1]]) != self.answered[end]:
            messages.append(parent)
        return messages[::-1]


class RowCutter:
    """Collects the rows of the conversations that it is given, and counts what it leaves out."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.recipe = options.recipe
        self.clean = Cleaner(options)
        self.from_emoji = options.labels_from != "column"
        self.candidates = frozenset(candidate_emoji(options) if self.from_emoji else ())
        self.ignored = re.compile(options.ignore_turns) if options.ignore_turns else None
        self.rows: list[Row] = []
        self.dropped: Counter[str] = Counter()
        self.marks_seen: list[Marks] = []
        self.too_short = 0

    def add(self, conversation: Conversation) -> None:
        if self.ignored:
            conversation = _without(conversation, self.ignored)
        if max(map(len, conversation.texts), default=0) > MAX_MESSAGE_CHARACTERS:
            raise MalformedRecord(f"a message is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters")
        texts = list(map(unescape, conversation.texts))
        if self.from_emoji:
            marks = list(map(find_emoji, texts))
        else:
            marks = [(label,) if label else () for label in conversation.labels or [None] * len(texts)]
        self.marks_seen += marks
        self.system = self.clean(conversation.system or "") or None

        tree = _Tree(conversation, texts, marks, self.clean)
        answered = tree.answered
        identity = b""
        has_three_turns = False
        for end in range(max(2, len(texts) - 1) if conversation.example_of is not None else 2, len(texts)):
            reply = answered[end]
            if reply < 0 or answered[reply] < 0 or end in tree.continued:
                continue
            has_three_turns = True
            if tree.speakers[end] != tree.speakers[answered[reply]]:
                self.dropped[THIRD_PARTY] += 1
            elif not (reaction := self._usable(tree.marks_of(end))):
                self.dropped[NO_EMOJI if self.from_emoji else NO_LABEL] += 1
            else:
                # From the text, not from an id in the file: that may name a user, and may differ between exports.
                identity = identity or digest(" ".join(" \0 ".join(texts).split()).encode(errors="replace"))
                if reason := self._add_row(tree, end, reaction, identity):
                    self.dropped[reason] += 1
        self.too_short += not has_three_turns

    def _usable(self, marks: Marks) -> Marks:
        if not self.from_emoji:
            return marks[:1]  # of joined messages, the first is the reaction
        return marks if self.candidates.issuperset(marks) else tuple(filter(self.candidates.__contains__, marks))

    def _add_row(self, tree: _Tree, end: int, reaction: Marks, identity: bytes) -> str | None:
        """Add the row whose next utterance is the turn `end`, or return why there is none."""
        following = tree.turn(end)
        if reason := _outside("the next turn", following.words, self.recipe.turn_words):
            return reason
        reply = tree.answered[end]
        written = tree.turn(reply)
        response = written.text if self.options.keep_reply_emoji else strip_emoji(written.text)
        if reason := _outside("the reply", _count_words(response), self.recipe.turn_words):
            return reason
        history = tree.context(reply, max(self.options.context_turns, self.options.min_turns - 2))
        context = history[-self.options.context_turns :]
        if reason := _outside("the context", sum([turn.words for turn in context]), self.recipe.context_words):
            return reason
        if len(history) + 2 < self.options.min_turns:
            return f"fewer than {self.options.min_turns} turns"
        reply_key = written.key if response is written.text else comparable(response)
        pair = digest(context[-1].key + b"\0" + reply_key)
        whole = digest(b"\0".join([*[turn.key for turn in context], reply_key, following.key]))
        texts = [turn.text for turn in context]
        self.rows.append(
            Row(
                texts,
                response,
                following.text,
                reaction,
                self._usable(tree.marks_of(reply)),
                self.system,
                identity + pair + whole,
            )
        )
        return None


def _count_words(clean_text: str) -> int:
    return clean_text.count(" ") + 1 if clean_text else 0


def _outside(part: str, words: int, limits: tuple[int, int]) -> str | None:
    if words < limits[0]:
        return f"{part} has fewer than {limits[0]} words" if limits[0] > 1 else f"{part} is empty"
    return f"{part} has more than {limits[1]} words" if words > limits[1] else None


def _alternating(count: int) -> Sequence[object]:
    return [index % 2 for index in range(count)]


def _without(conversation: Conversation, ignored: re.Pattern[str]) -> Conversation:
    """Take out the messages that match; replies to one of them now answer what it answered."""
    texts, speakers, labels, parents = conversation[:4]
    speakers = speakers or _alternating(len(texts))
    kept: list[int] = []
    new_parents: list[int] = []
    new_index = {-1: -1}
    for index, parent in enumerate(parents or range(-1, len(texts) - 1)):
        if ignored.fullmatch(texts[index].strip()):
            new_index[index] = new_index[parent]
        else:
            new_index[index] = len(kept)
            kept.append(index)
            new_parents.append(new_index[parent])
    return Conversation(
        [texts[index] for index in kept],
        [speakers[index] for index in kept],
        [labels[index] for index in kept] if labels else None,
        new_parents,
        *conversation[4:],
    )
