"""Who answered whom: one speaker's consecutive messages form a turn, which is named by the index of its last one."""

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
