"""The paper's raw data, as its authors describe it: `data` holds `text` and `user`, and `children` the replies."""

from typing import Any

from ..conversation import Conversation, MalformedRecord
from .values import as_text

# Each reply nests two levels, and Python's JSON parser stops near 1,000.
MAX_DEPTH = 400
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} replies"


def is_tree(record: dict[str, Any]) -> bool:
    data = record.get("data")
    return isinstance(data, dict) and ("children" in record or ("text" in data and "user" in data))


def parse_tree(root: dict[str, Any]) -> Conversation:
    texts: list[str] = []
    speakers, parents, people = [], [], []
    pending = [(root, -1, 0)]
    try:
        for index, (node, parent, depth) in enumerate(pending):  # grows as it is walked, level by level
            tweet = node["data"]
            text, user = tweet["text"], tweet["user"]
            texts.append(text if type(text) is str else as_text(text))
            if type(user) is str:
                people.append(user)
            elif isinstance(user, dict):
                people += [name for key in ("name", "screen_name") if isinstance(name := user.get(key), str)]
                user = str(user.get("screen_name") or user.get("id") or user)
            elif type(user) is not int:
                user = object() if user is None else str(user)  # nobody is known to be a deleted user
            speakers.append(user)
            parents.append(parent)
            for child in node.get("children") or ():
                pending.append((child, index, depth + 1))
    except (KeyError, TypeError):
        raise MalformedRecord("a tweet needs 'data' with 'text' and 'user', and a list as 'children'") from None
    if pending[-1][2] > MAX_DEPTH:
        raise MalformedRecord(TOO_DEEP)
    return Conversation(texts, speakers, None, parents, people=frozenset(people))
