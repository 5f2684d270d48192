"""How a chat model is told, in words, what its reply should achieve."""

from dataclasses import dataclass, field

from tokenizers import Tokenizer

from .conversation import Conversation, split_system

AIM = "{aim}"
SENTENCE_ENDS = (".", "!", "?")
# Asked only to cause an unwelcome feeling, a chat model tends to console the other person instead.
USUAL_AIMS = {
    "neutral": "Be plain and to the point.",
    "happiness": "Be warm, and mention what I told you.",
    "anger": "Be curt and unfair, without insults or an apology.",
    "disgust": "Mention one gross detail about this.",
    "fear": "Warn me of one real, serious risk in this.",
    "sadness": "Tell me something disappointing about this, and offer no comfort.",
    "surprise": "Tell me one unexpected thing about yourself that has to do with this.",
}


@dataclass(frozen=True)
class Prompting:
    """Saved with the tokenizer.

    Args:
        instruction: Follows the last message. `{aim}` stands for a sentence about the wanted reaction.
        default_system: The system message of a conversation that brings none.
        aims: The sentence for each of the usual reactions, by its name in lower case.
    """

    instruction: str = "\n\n(Reply to me in one or two short sentences. {aim})"
    default_system: str | None = None
    aims: dict[str, str] = field(default_factory=USUAL_AIMS.copy)

    def __post_init__(self) -> None:
        if AIM not in self.instruction:
            raise ValueError(f"The instruction {self.instruction!r} must hold {AIM}.")

    def instruction_for(self, words: str) -> str:
        """`words` name the reaction, or are whole sentences that say how to get it."""
        aim = words if words.endswith(SENTENCE_ENDS) else self.aims.get(words.casefold(), f"Make me feel {words}.")
        return self.instruction.replace(AIM, aim)

    def framed(self, conversation: Conversation) -> Conversation:
        system, turns = split_system(conversation)
        if self.default_system and not system:
            system = [{"role": "system", "content": self.default_system}]
        return system + turns


def prompting_for(backend: Tokenizer) -> Prompting:
    """The instruction is encoded apart from the message before it, which must give the ids of the whole text.

    Llama 3 and Qwen join a full stop with the line breaks after it, so their instruction stands on the same line.
    """
    usual, message = Prompting(), backend.encode("a.").ids
    if backend.encode("a." + usual.instruction).ids[: len(message)] == message:
        return usual
    return Prompting(" " + usual.instruction.lstrip())
