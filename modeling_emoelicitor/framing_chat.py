"""Framing for chat models: the backbone's own template, with the wanted reaction as an instruction in words.

... last user message | instruction | end of that turn, start of the assistant's | reply
       context            label                     opening
"""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import TokenizersBackend
from transformers.utils.chat_template_utils import render_jinja_template

from .control_tokens import PromptEncoder
from .conversation import Conversation, Message, as_conversation, split_system
from .instructions import Prompting
from .layout import REACTOR, REPLIER, Tokens

# Stands in a message, to find its place in the rendered text.
PLACEHOLDER = "\ue000\ue001"
# Stands for the end of a message: no tokenizer joins a digit to the space or markup after it.
TEXT_END = "0"


@dataclass(frozen=True)
class ChatTemplate:
    """A backbone's Jinja template and the variables that it reads. Saved with the tokenizer."""

    source: str
    variables: dict[str, str | bool]

    @classmethod
    def of(cls, stock: TokenizersBackend) -> "ChatTemplate":
        """Of named templates, the default one. A reasoning model is asked for its reply at once."""
        return cls(stock.get_chat_template(), {**stock.special_tokens_map, "enable_thinking": False})

    def render(self, messages: Conversation, add_generation_prompt: bool = True) -> str:
        options = {"chat_template": self.source, "add_generation_prompt": add_generation_prompt, **self.variables}
        return render_jinja_template([messages], **options)[0][0]  # type: ignore[arg-type, list-item]

    def keeps_system_message(self) -> bool:
        try:
            return PLACEHOLDER in self.render(as_conversation(["a"], system=PLACEHOLDER))
        except TemplateError:
            return False


class ChatFraming:
    def __init__(self, backend: Tokenizer, template: ChatTemplate, prompting: Prompting) -> None:
        self.template, self.prompting = template, prompting
        self._encoder = PromptEncoder(backend, template.source)
        self._has_system_role = template.keeps_system_message()

        question = as_conversation([PLACEHOLDER])
        asked = self._render(question)
        if asked.count(PLACEHOLDER) != 1 or asked.endswith(PLACEHOLDER):
            raise ValueError("The backbone's chat template does not show a message once and then end its turn.")
        answered = template.render([*question, {"role": "assistant", "content": PLACEHOLDER}], False)
        before_answer, _, after_answer = answered.rpartition(PLACEHOLDER)
        self.reply_end = self._encoder.first_control_id(after_answer)
        # Some templates put a space before the answer, which the model writes as part of its first word.
        gap = before_answer.removeprefix(asked)
        self._answer_gap = gap if gap.isspace() else ""
        self._opening_text = asked.partition(PLACEHOLDER)[2]
        self._turn_overhead = len(self._encoder.encode_after(TEXT_END, self._opening_text))

    @property
    def opening(self) -> Tokens:
        *handover, reply_start = self._encoder.encode_after(TEXT_END, self._opening_text)
        return Tokens().add(handover, REACTOR).add([reply_start], REPLIER)

    def context(self, conversation: Conversation) -> Tokens:
        """All of one type, since the template itself says who speaks."""
        *earlier, last = (
            {"role": message["role"], "content": self._encoder.escape(message["content"].strip())}
            for message in self.prompting.framed(conversation)
        )
        rendered = self._render([*earlier, last | {"content": last["content"] + PLACEHOLDER}])
        return Tokens().add(self._encoder.encode(rendered.rpartition(PLACEHOLDER)[0]), REACTOR)

    def turn_length(self, message: Message) -> int:
        return len(self.text_ids(message["content"].strip())) + self._turn_overhead

    def label_ids(self, words: str) -> list[int]:
        return self._encoder.encode_after(TEXT_END, self._encoder.escape(self.prompting.instruction_for(words)))

    def text_ids(self, text: str) -> list[int]:
        return self._encoder.encode_after(self._opening_text, self._answer_gap + self._encoder.escape(text))

    def _render(self, messages: Conversation) -> str:
        system, turns = split_system(messages)
        if system and not self._has_system_role:
            system, turns = [], _alternating([{**system[0], "role": "user"}, *turns])
        try:
            return self.template.render(system + turns)
        except TemplateError:  # many insist on turns that alternate, from the user's on
            try:
                return self.template.render(system + _alternating(turns))
            except TemplateError as error:
                raise ValueError(f"The backbone's chat template refuses this conversation: {error}") from None


def _alternating(turns: Conversation) -> list[Message]:
    """Joins one speaker's messages in a row. Where the assistant speaks first, the user has said nothing before."""
    opening = [{"role": "user", "content": ""}] * (turns[0]["role"] != "user")
    runs = groupby([*opening, *turns], itemgetter("role"))
    return [{"role": role, "content": "\n\n".join(message["content"] for message in run)} for role, run in runs]
