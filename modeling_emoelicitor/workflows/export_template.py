"""A checkpoint's framing as a Jinja chat template that takes `reaction`.

It keeps to the Jinja that llama.cpp's own engine reads. A first part prepares the messages as the framing does, and
the backbone's own template then renders them.
"""

import json

from jinja2 import TemplateError

from ..conversation import as_conversation
from ..framing_chat import ChatFraming
from ..framing_markers import MarkerFraming
from ..reactions import plain_name
from ..tokenization_emoelicitor import EmoElicitorTokenizer

ZERO_WIDTH_SPACE = "\u200b"

# A server encodes the rendered prompt as a whole, so a control token that someone typed is broken up.
PREPARE = """\
{%- set prepared = namespace(messages=[], text="", reaction=none) -%}
{%- if reaction is defined and reaction is not none -%}
  {%- if reaction | trim | lower not in reaction_names and reaction not in instructions -%}
    {{- raise_exception("Unknown reaction. The known reactions are: " ~ known_reactions) -}}
  {%- endif -%}
  {%- set prepared.reaction = reaction if reaction in instructions else reaction_names[reaction | trim | lower] -%}
{%- endif -%}
{%- for message in messages -%}
  {%- set prepared.text = "" -%}
  {%- if message["content"] is string -%}
    {%- set prepared.text = message["content"] -%}
  {%- elif message["content"] -%}
    {%- for part in message["content"] -%}{%- set prepared.text = prepared.text ~ part["text"] -%}{%- endfor -%}
  {%- endif -%}
  {%- for token in broken_tokens -%}
    {%- set prepared.text = prepared.text | replace(token, broken_tokens[token]) -%}
  {%- endfor -%}
  {%- set prepared.messages = prepared.messages + [{"role": message["role"], "content": prepared.text | trim}] -%}
{%- endfor -%}
"""

INSTRUCT = """\
{%- set turns = prepared.messages -%}
{%- if default_system and not (turns and turns[0]["role"] == "system") -%}
  {%- set turns = [{"role": "system", "content": default_system}] + turns -%}
{%- endif -%}
{%- set lacks_role = not has_system_role and turns and turns[0]["role"] == "system" -%}
{%- set prepared.messages = [] -%}
{%- for turn in turns -%}
  {%- set role = "user" if lacks_role and loop.first else turn["role"] -%}
  {%- set text = turn["content"] ~ (instructions[prepared.reaction] if loop.last and prepared.reaction else "") -%}
  {%- set previous = prepared.messages[-1]["role"] if prepared.messages else "system" -%}
  {%- if (must_alternate or lacks_role) and role != "system" -%}
    {%- if role == previous -%}
      {%- set text = prepared.messages[-1]["content"] ~ "\\n\\n" ~ text -%}
      {%- set prepared.messages = prepared.messages[:-1] -%}
    {%- elif previous == "system" and role == "assistant" -%}
      {%- set prepared.messages = prepared.messages + [{"role": "user", "content": ""}] -%}
    {%- endif -%}
  {%- endif -%}
  {%- set prepared.messages = prepared.messages + [{"role": role, "content": text}] -%}
{%- endfor -%}
{%- set messages = prepared.messages -%}
"""

# The pipeline tells a writer the reaction in an instruction after the last message. Here that becomes the label.
MARKED_TURNS = """\
{{- begin -}}
{%- for message in prepared.messages -%}
  {%- set prepared.text = message["content"] -%}
  {%- if loop.last and not prepared.reaction -%}
    {%- for name in instructions -%}
      {%- if message["content"].endswith(instructions[name]) -%}
        {%- set prepared.reaction = name -%}
        {%- set prepared.text = message["content"] | replace(instructions[name], "") -%}
      {%- endif -%}
    {%- endfor -%}
  {%- endif -%}
  {{- (user if message["role"] == "user" else assistant) ~ text_prefix ~ prepared.text ~ turn_end -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- before_label ~ (labels[prepared.reaction] if prepared.reaction else "") ~ reply_start -}}
{%- endif -%}
"""


def chat_template(tokenizer: EmoElicitorTokenizer) -> str:
    names = {name: name for name in tokenizer.reactions} | tokenizer.init_kwargs["short_names"]
    control = tokenizer.convert_ids_to_tokens(sorted(tokenizer.control_token_ids()))
    words = {name: tokenizer.words_for(name) for name in tokenizer.reactions}
    common = _assignments(
        known_reactions=", ".join(tokenizer.reactions),
        reaction_names={plain_name(spelling): label for spelling, label in names.items()},
        instructions={name: tokenizer.prompting.instruction_for(text) for name, text in words.items()},
        broken_tokens={token: token[:1] + ZERO_WIDTH_SPACE + token[1:] for token in control},
    )
    framing = tokenizer.framing
    if isinstance(framing, MarkerFraming):
        marked = {name: ids for name, ids in vars(framing.markers).items() if name not in ("text_prefix", "reply_end")}
        settings = _assignments(
            text_prefix=framing.markers.text_prefix,
            labels={name: tokenizer.decode(framing.label_ids(text)) for name, text in words.items()},
            **{name: tokenizer.decode(ids) for name, ids in marked.items()},
        )
        return common + settings + PREPARE + MARKED_TURNS
    assert isinstance(framing, ChatFraming)
    settings = _assignments(
        default_system=(tokenizer.prompting.default_system or "").strip(),
        has_system_role=framing.template.keeps_system_message(),
        must_alternate=_must_alternate(framing),
        **framing.template.variables,
    )
    # The empty output keeps the tag before it from stripping space with which the backbone's template begins.
    return common + settings + PREPARE + INSTRUCT + '{{- "" }}' + framing.template.source


def _assignments(**values: object) -> str:
    literals = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    return "".join(f"{{%- set {name} = {literal} -%}}\n" for name, literal in literals.items())


def _must_alternate(framing: ChatFraming) -> bool:
    try:
        framing.template.render(as_conversation(["a"]) * 2)
    except TemplateError:
        return True
    return False
