"""How a chat model is told, in words, what its reply should achieve."""

from dataclasses import dataclass

from .conversation import Conversation, split_system

AIM = "{aim}"
SENTENCE_ENDS = (".", "!", "?")


@dataclass(frozen=True)
class Prompting:
    """Saved with the tokenizer.

    Args:
        instruction: Follows the last message. `{aim}` stands for a sentence about the wanted reaction.
        default_system: The system message of a conversation that brings none.
    """

    instruction: str = "\n\n(Reply to me in one or two short sentences. {aim})"
    default_system: str | None = None

    def __post_init__(self) -> None:
        if AIM not in self.instruction:
            raise ValueError(f"The instruction {self.instruction!r} must hold {AIM}.")

    def instruction_for(self, words: str) -> str:
        """`words` name the reaction, or are whole sentences that say how to get it."""
        return self.instruction.replace(AIM, words if words.endswith(SENTENCE_ENDS) else f"Make me feel {words}.")

    def framed(self, conversation: Conversation) -> Conversation:
        system, turns = split_system(conversation)
        if self.default_system and not system:
            system = [{"role": "system", "content": self.default_system}]
        return system + turns
