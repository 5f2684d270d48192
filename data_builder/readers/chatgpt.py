"""A conversation in ChatGPT's conversations.json: a tree, with a branch for each edit or regenerated answer."""

from typing import Any

from ..conversation import MalformedRecord
from .entries import Entry, Thread


def is_export(record: dict[str, Any]) -> bool:
    return isinstance(record.get("mapping"), dict)


def parse(record: dict[str, Any]) -> Thread:
    try:
        return Thread([_entry(key, node) for key, node in record["mapping"].items()], is_tree=True)
    except (AttributeError, KeyError, TypeError):
        raise MalformedRecord("a message in 'mapping' needs 'author' with 'role', and 'content'") from None


def _entry(key: str, node: dict[str, Any]) -> Entry:
    role, text = "tool", None
    if message := node.get("message"):
        role, content = str(message["author"]["role"]), message["content"]
        is_shown = message.get("recipient", "all") == "all" and content.get("content_type", "text").endswith("text")
        if is_shown:
            text = "\n".join(part for part in content.get("parts") or () if isinstance(part, str)) or None
    return Entry(0, role, text, (role,), role=role, id=key, reply_to=str(node.get("parent") or ""))
