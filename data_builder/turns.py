"""Who answered whom: one speaker's consecutive messages form a turn, which is named by the index of its last one."""

from collections.abc import Container

from .conversation import Conversation


class Turns:
    __slots__ = ("answered", "continued", "parents", "speakers")

    def __init__(self, conversation: Conversation) -> None:
        self.parents = conversation.links()
        self.speakers = speakers = conversation.who()
        self.answered = answered = list(self.parents)  # for each message, the turn that its own turn answers
        self.continued: set[int] = set()  # the messages after which their speaker wrote on
        for index, parent in enumerate(answered):
            if parent >= 0 and speakers[parent] == speakers[index]:
                answered[index] = answered[parent]
                self.continued.add(parent)

    def messages(self, end: int) -> list[int]:
        messages = [end]
        while (parent := self.parents[messages[-1]]) != self.answered[end]:
            messages.append(parent)
        return messages[::-1]

    def before(self, reply: int, max_turns: int) -> list[int]:
        """The turns before `reply`, latest first, as far back as the same two people take turns."""
        turns: list[int] = []
        end = self.answered[reply]
        speaker, other = self.speakers[end], self.speakers[reply]
        while end >= 0 and len(turns) < max_turns and self.speakers[end] == speaker:
            turns.append(end)
            end, speaker, other = self.answered[end], other, speaker
        return turns

    def replies(self) -> list[int]:
        """Every turn that answers someone. In a tree, a speaker's run can end on one branch and go on on another."""
        answered = set(self.answered)
        return [
            end
            for end, turn in enumerate(self.answered)
            if turn >= 0 and (end not in self.continued or end in answered)
        ]


def without(conversation: Conversation, left_out: Container[int]) -> Conversation:
    """Take messages out; replies to one of them now answer what it answered."""
    kept: list[int] = []
    parents: list[int] = []
    new_index = {-1: -1}
    for index, parent in enumerate(conversation.links()):
        if index in left_out:
            new_index[index] = new_index[parent]
        else:
            new_index[index] = len(kept)
            kept.append(index)
            parents.append(new_index[parent])
    speakers, labels, reply = conversation.who(), conversation.labels, conversation.only_reply
    return conversation._replace(
        texts=[conversation.texts[index] for index in kept],
        speakers=[speakers[index] for index in kept],
        labels=labels and [labels[index] for index in kept],
        parents=parents,
        reactions={new_index[at]: put for at, put in (conversation.reactions or {}).items() if at not in left_out},
        only_reply=None if reply is None else -1 if reply in left_out else new_index[reply],
    )
