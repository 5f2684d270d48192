"""Cut conversations into candidate rows.

A row's label waits for the whole corpus, because ties go to the rarest emoji. Until then it carries its candidates: the
emoji of the turn, or the turn's own label.
"""

from collections import Counter
from itertools import chain
from typing import NamedTuple

from .cleaning import Cleaner, comparable, digest, unescape
from .conversation import Conversation
from .emojis import find_emoji, strip_emoji
from .labels import Candidates, candidate_emoji
from .options import Options
from .turns import Turns

THIRD_PARTY = "the next turn is a third party's"
NOT_THE_REPLIER = "the reply is not the assistant's (see --replier)"
NO_LABEL = "the next turn has no label"
NO_EMOJI = "the next turn has no emoji of the label set"

_TO_BE_LABELLED = ("",)


class Row(NamedTuple):
    context: list[str]
    response: str
    next_utterance: str
    system: str | None
    reaction: Candidates
    response_emotion: Candidates
    hashes: bytes  # eight bytes each: the conversation, the last turn with the reply, the whole row


class _Text(NamedTuple):
    text: str
    words: int
    key: bytes


_NO_TEXT = _Text("", 0, b"")


class _CleanTurns(Turns):
    """Cleaning is most of the cost of a build, so a turn is cleaned only when a row needs it."""

    __slots__ = ("candidates", "clean", "cleaned", "conversation", "identity", "system", "texts")

    def __init__(
        self, conversation: Conversation, texts: list[str], candidates: list[Candidates], clean: Cleaner
    ) -> None:
        super().__init__(conversation)
        self.conversation, self.texts, self.candidates, self.clean = conversation, texts, candidates, clean
        self.cleaned: dict[int, _Text] = {}
        self.identity = b""
        self.system: str | None = None

    def candidates_of(self, end: int) -> Candidates:
        if self.parents[end] == self.answered[end]:
            return self.candidates[end]
        return tuple(chain.from_iterable(self.candidates[index] for index in self.messages(end)))

    def text(self, end: int) -> _Text:
        if end not in self.cleaned:
            single = self.parents[end] == self.answered[end]
            written = self.texts[end] if single else " ".join(self.texts[index] for index in self.messages(end))
            text = self.clean(written, self.conversation.people)
            self.cleaned[end] = _Text(text, _count_words(text), comparable(text))
        return self.cleaned[end]

    def context(self, reply: int, max_turns: int) -> list[_Text]:
        turns = []
        for end in self.before(reply, max_turns):
            if not (turn := self.text(end)).words:
                break
            turns.append(turn)
        return turns[::-1]

    def identify(self) -> None:
        # From the text, not from an id in the file: that may name a user, and may differ between exports.
        conversation = self.conversation
        self.identity = conversation.identity or digest(
            " ".join(" \0 ".join(self.texts).split()).encode(errors="replace")
        )
        if conversation.system:
            self.system = self.clean.system(conversation.system, conversation.people) or None


class RowCutter:
    """Collects the rows of the conversations that it is given, and counts what it leaves out."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.recipe = options.recipe
        self.clean = Cleaner(options)
        self.labels_from = options.labels_from or "emoji"
        self.emoji = frozenset(candidate_emoji(options) if self.labels_from == "emoji" else ())
        self.rows: list[Row] = []
        self.dropped: Counter[str] = Counter()
        self.seen: list[Candidates] = []
        self.reactions_seen: set[str] = set()
        self.too_short = self.anonymous_reactions = 0

    def add(self, conversation: Conversation) -> None:
        texts = list(map(unescape, conversation.texts))
        turns = _CleanTurns(conversation, texts, self._candidates(conversation, texts), self.clean)
        answered, speakers = turns.answered, turns.speakers
        reactions = self._reactions(turns) if conversation.reactions else {}
        unanswered = dict(reactions)
        is_anyone_s = conversation.repliers is None and conversation.only_reply is None
        has_example = bool(reactions)
        for end in range(2, len(texts)):
            reply = answered[end]
            if reply < 0 or answered[reply] < 0 or end in turns.continued:
                continue
            if conversation.only_reply not in (None, reply):
                continue
            has_example = True
            if not is_anyone_s and not conversation.may_reply(reply, speakers[reply]):
                self.dropped[NOT_THE_REPLIER] += 1
            elif speakers[end] != speakers[answered[reply]]:
                self.dropped[THIRD_PARTY] += reply not in reactions
            elif reply in reactions:
                unanswered.pop(reply, None)
                self._add_row(turns, reply, turns.text(end), reactions[reply])
            elif not (reaction := self._usable(turns.candidates_of(end))):
                self.dropped[NO_EMOJI if self.labels_from == "emoji" else NO_LABEL] += 1
            elif reason := _outside("the next turn", turns.text(end).words, self.recipe.turn_words):
                self.dropped[reason] += 1
            else:
                self._add_row(turns, reply, turns.text(end), reaction)
        for reply, reaction in unanswered.items():
            self._add_row(turns, reply, _NO_TEXT, reaction)
        self.too_short += not has_example

    def _candidates(self, conversation: Conversation, texts: list[str]) -> list[Candidates]:
        if self.labels_from == "model":
            return [_TO_BE_LABELLED] * len(texts)
        if self.labels_from == "emoji":
            candidates = list(map(find_emoji, texts))
        else:
            labels = conversation.labels or [None] * len(texts)
            candidates = [(self.clean.label(label, conversation.people),) if label else () for label in labels]
        self.seen += candidates
        return candidates

    def _reactions(self, turns: _CleanTurns) -> dict[int, Candidates]:
        """For each reply, what the person whom it answered put on its messages."""
        conversation, found = turns.conversation, {}
        put_on = conversation.reactions or {}
        if conversation.only_reply is not None:
            return {
                at: turns.candidates[at + 1] for at in put_on if at + 1 < len(turns.texts) and turns.answered[at] >= 0
            }
        if self.labels_from != "emoji":
            return {}
        self.anonymous_reactions += sum(who is None for put in put_on.values() for who, _ in put)
        for reply in turns.replies():
            addressee = str(turns.speakers[turns.answered[reply]]).partition("\0")[0]
            put = tuple(emoji for at in turns.messages(reply) for who, emoji in put_on.get(at, ()) if who == addressee)
            put = self._usable(put) if self.options.labels else put
            if put and conversation.may_reply(reply, turns.speakers[reply]):
                found[reply] = put
                self.seen.append(put)
                self.reactions_seen.update(put)
        return found

    def _usable(self, candidates: Candidates) -> Candidates:
        if self.labels_from != "emoji":
            return candidates[:1]  # of joined messages, the first is the reaction
        if self.emoji.issuperset(candidates):
            return candidates
        return tuple(filter(self.emoji.__contains__, candidates))

    def _add_row(self, turns: _CleanTurns, reply: int, following: _Text, reaction: Candidates) -> None:
        options, written = self.options, turns.text(reply)
        response = written.text if options.keep_reply_emoji else strip_emoji(written.text)
        if reason := _outside("the reply", _count_words(response), self.recipe.turn_words):
            self.dropped[reason] += 1
            return
        history = turns.context(reply, max(options.context_turns, options.min_turns - 2))
        context = history[-options.context_turns :]
        reason = _outside("the context", sum([turn.words for turn in context]), self.recipe.context_words)
        if reason or len(history) + 2 < options.min_turns:
            self.dropped[reason or f"fewer than {options.min_turns} turns"] += 1
            return
        if not turns.identity:
            turns.identify()
        reply_key = written.key if response is written.text else comparable(response)
        pair = digest(context[-1].key + b"\0" + reply_key)
        keys = [*[turn.key for turn in context], reply_key, following.key]
        whole = digest(b"\0".join([comparable(turns.system), *keys] if turns.system else keys))
        own = self._usable(turns.candidates_of(reply))
        texts = [turn.text for turn in context]
        self.rows.append(
            Row(texts, response, following.text, turns.system, reaction, own, turns.identity + pair + whole)
        )


def _count_words(clean_text: str) -> int:
    return clean_text.count(" ") + 1 if clean_text else 0


def _outside(part: str, words: int, limits: tuple[int, int]) -> str | None:
    if words < limits[0]:
        return f"{part} has fewer than {limits[0]} words" if limits[0] > 1 else f"{part} is empty"
    return f"{part} has more than {limits[1]} words" if words > limits[1] else None
