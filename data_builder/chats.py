"""Read conversations as they were written, with their speakers, for uses other than building a corpus."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .conversation import Conversation, MalformedRecord
from .options import Options
from .readers import read
from .readers.transcripts import parse_transcript
from .scan import Tally, _check_malformed
from .sources import Inputs, find_sources
from .turns import Turns


class Message(NamedTuple):
    speaker: str
    text: str
    parent: int  # the index of the message that it answers, or -1


class Reply(NamedTuple):
    context: list[dict[str, str]]  # role/content messages that end with the person answered, as "user"
    text: str
    speaker: str
    index: int  # type: ignore[assignment]  # of its last message


@dataclass(frozen=True)
class Chat:
    source: str
    line: int
    _conversation: Conversation = field(repr=False)

    @property
    def system(self) -> str | None:
        return self._conversation.system

    @property
    def messages(self) -> list[Message]:
        return _messages(self._conversation)

    def replies(self, context_turns: int = 10) -> Iterator[Reply]:
        """Each turn that answers someone; only the replier's, where that side is known."""
        turns, messages, repliers = Turns(self._conversation), self.messages, self._conversation.repliers
        system = [{"role": "system", "content": self.system}] if self.system else []
        answered = set(turns.answered)

        def text(end: int) -> str:
            return "\n".join(messages[index].text for index in turns.messages(end))

        for end, message in enumerate(messages):
            is_whole = end not in turns.continued or end in answered
            if turns.answered[end] >= 0 and is_whole and (repliers is None or turns.speakers[end] in repliers):
                context = [
                    {"role": "assistant" if back % 2 else "user", "content": text(turn)}
                    for back, turn in enumerate(turns.before(end, context_turns))
                ]
                yield Reply(system + context[::-1], text(end), message.speaker, end)


def read_conversations(
    inputs: Inputs, *, on_skip: Callable[[str], object] | None = None, progress: bool = False, **options: Any
) -> Iterator[Chat]:
    """Stream the conversations of anything that [`build_corpus`] reads. Their text is not cleaned.

    Args:
        inputs: As for [`build_corpus`].
        on_skip: Is told the file, line and cause of each malformed record. The default is a warning.
        progress: Whether to show a progress bar.
        **options: The fields of [`Options`] that concern reading.
    """
    settings = Options(**{"labels_from": "emoji"} | options)
    for source in find_sources(inputs)[0]:
        reading, tally = read(source, settings), Tally()
        for line, record in reading.records:
            try:
                if isinstance(record, MalformedRecord):
                    raise record
                yield Chat(source.name, line, reading.parse(record))
                tally.conversations += 1
            except MalformedRecord as fault:
                tally.add(Tally(malformed=1, problems=[(line, str(fault))]))
                (on_skip or warnings.warn)(f"{source.name}, line {line}: {fault}")
        _check_malformed(source, tally, settings)


def read_transcript(text: str) -> list[Message]:
    """The messages of a pasted chat, whose lines start with "Name:". Other lines continue the message above."""
    return [Message(*said, index - 1) for index, said in enumerate(parse_transcript(text.splitlines()))]


def _messages(conversation: Conversation) -> list[Message]:
    if conversation.speakers is None:
        speakers = ["AB"[index % 2] for index in range(len(conversation.texts))]
    else:
        names = conversation.names or {}
        speakers = [names.get(who, str(who) if isinstance(who, str | int) else "") for who in conversation.speakers]
    return list(map(Message, speakers, conversation.texts, conversation.links()))
