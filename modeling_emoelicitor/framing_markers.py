"""Framing for backbones without a chat template: fixed tokens around each turn, as in Figure 3 of the paper.

Each text is encoded apart from the markers around it. A system message is read as the replier's first turn.
"""

from dataclasses import dataclass

from transformers import PreTrainedTokenizerBase

from .conversation import Conversation, Message, encodable
from .layout import REACTOR, REPLIER, Tokens


@dataclass(frozen=True)
class Markers:
    """The token ids that frame the text. They differ by backbone and are saved with the tokenizer."""

    begin: list[int]
    user: list[int]
    assistant: list[int]
    turn_end: list[int]
    before_label: list[int]
    reply_start: int
    reply_end: int
    text_prefix: str = ""


def markers_for(stock: PreTrainedTokenizerBase, model_type: str) -> Markers:
    def ids(text: str) -> list[int]:
        return stock.encode(text, add_special_tokens=False)

    if stock.eos_token_id is None:
        raise ValueError("The backbone's tokenizer has neither a chat template nor an end-of-text token.")
    start = stock.eos_token_id if stock.bos_token_id is None else stock.bos_token_id
    if model_type == "xlnet":
        return Markers([start], [], [], [stock.sep_token_id], [], reply_start=start, reply_end=stock.eos_token_id)
    return Markers(
        begin=[start],
        user=ids("User:"),
        assistant=ids("Assistant:"),
        turn_end=ids("\n"),
        before_label=ids("Assistant"),
        reply_start=ids("Assistant:")[-1],
        reply_end=stock.eos_token_id,
        text_prefix=" ",
    )


@dataclass
class MarkerFraming:
    tokenizer: PreTrainedTokenizerBase
    markers: Markers

    @property
    def opening(self) -> Tokens:
        return Tokens().add([self.markers.reply_start], REPLIER)

    def context(self, conversation: Conversation) -> Tokens:
        tokens = Tokens().add(self.markers.begin, REACTOR)
        for message in conversation:
            tokens.add(self._turn_ids(message), REACTOR if message["role"] == "user" else REPLIER)
        return tokens.add(self.markers.before_label, REACTOR)

    def turn_length(self, message: Message) -> int:
        return len(self._turn_ids(message))

    def label_ids(self, words: str) -> list[int]:
        return self.text_ids(words if self.markers.text_prefix else f" {words}")

    def text_ids(self, text: str) -> list[int]:
        valid = encodable(self.markers.text_prefix + text)
        return self.tokenizer(valid, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]

    def _turn_ids(self, message: Message) -> list[int]:
        speaker = self.markers.user if message["role"] == "user" else self.markers.assistant
        return speaker + self.text_ids(message["content"].strip()) + self.markers.turn_end
