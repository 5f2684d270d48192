"""Read conversations as they were written, with their speakers, for uses other than building a corpus."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .conversation import Conversation
from .options import Options
from .readers import batches, identify_sources
from .readers.transcripts import parse_transcript
from .sources import Inputs
from .tally import Tally, check_repliers, parse_records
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
        conversation = self._conversation
        speakers = [conversation.names_of(speaker)[0] for speaker in conversation.who()]
        return list(map(Message, speakers, conversation.texts, conversation.links()))

    def replies(self, context_turns: int = 10) -> Iterator[Reply]:
        """Each turn that answers someone; only the replier's, where that side is known."""
        turns, messages = Turns(self._conversation), self.messages
        system = [{"role": "system", "content": self.system}] if self.system else []

        def text(end: int) -> str:
            return "\n".join(messages[index].text for index in turns.messages(end))

        for end in turns.replies():
            if self._conversation.may_reply(end, turns.speakers[end]):
                context = [
                    {"role": "assistant" if back % 2 else "user", "content": text(turn)}
                    for back, turn in enumerate(turns.before(end, context_turns))
                ]
                yield Reply(system + context[::-1], text(end), messages[end].speaker, end)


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
    settings = replace(Options(**options), label_column=None, labels_from="emoji")  # no label is read
    sources, _ = identify_sources(inputs, settings)
    tallies = [Tally() for _ in sources]
    for index, reading, records in batches(sources, settings, progress=progress, max_records=1):
        source, tally = sources[index], Tally()
        for line, conversation in parse_records(str(source), records, reading.parse, settings, tally):
            yield Chat(source.name, line, conversation)
        for line, cause in tally.problems:
            (on_skip or warnings.warn)(f"{source.name}, line {line}: {cause}")
        tallies[index].add(tally)
        tallies[index].check_early(source, settings)
    for source, tally in zip(sources, tallies, strict=True):
        tally.check_malformed(source, settings)
    check_repliers(tallies, settings)


def read_transcript(text: str) -> list[Message]:
    """The messages of a pasted chat, whose lines start with "Name:". Other lines continue the message above."""
    return [Message(*said, index - 1) for index, said in enumerate(parse_transcript(text.splitlines()))]
