"""Conversations as users give them: role/content messages, of which the last is the other person's."""

from collections.abc import Mapping, Sequence

Message = Mapping[str, str]
Conversation = Sequence[Message]

ROLES = ("system", "user", "assistant")
# More than any backbone holds. Longer text is refused before time is spent on encoding it.
MAX_TEXT_CHARACTERS = 2_000_000


def as_conversation(turns: Sequence[str], system: str | None = None) -> list[dict[str, str]]:
    """Messages for alternating turns, of which the last is the user's."""
    roles = ["user" if (len(turns) - index) % 2 else "assistant" for index in range(len(turns))]
    opening = [{"role": "system", "content": system}] if system else []
    return opening + [{"role": role, "content": text} for role, text in zip(roles, turns, strict=True)]


def check_text(text: object, name: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{name} is empty or not text.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"{name} has {len(text):,} characters, and the limit is {MAX_TEXT_CHARACTERS:,}.")


def check_conversation(conversation: object) -> None:
    if not isinstance(conversation, (list, tuple)) or not conversation:
        raise ValueError("The conversation is empty or not a list. Give at least one role/content message.")
    for number, message in enumerate(conversation, start=1):
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
            raise ValueError(f"Message {number} must be a dict with a 'role' and a text 'content'.")
        if message.get("role") not in ROLES:
            raise ValueError(f"Message {number} has the role {message.get('role')!r}; use one of: {', '.join(ROLES)}.")
        if message["role"] == "system" and number > 1:
            raise ValueError(f"Message {number} is a system message, which only the first can be.")
        check_text(message["content"], f"Message {number}")
    if conversation[-1]["role"] != "user":
        raise ValueError("The last message must be the user's: the reply answers it.")


def split_system(conversation: Conversation) -> tuple[list[Message], list[Message]]:
    """The system message, in a list that may be empty, and the turns."""
    start = int(conversation[0]["role"] == "system")
    return list(conversation[:start]), list(conversation[start:])


def encodable(text: str) -> str:
    """Without lone surrogates, which JSON allows and no tokenizer can read."""
    return text.encode(errors="ignore").decode()
