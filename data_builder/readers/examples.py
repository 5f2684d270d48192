"""Records that are one example already: the rows of a corpus, and the processed files of the paper's authors."""

import json
import re
from typing import Any

from ..cleaning import digest
from ..conversation import Conversation, MalformedRecord
from ..options import Options
from .columns import Columns, find_column, find_label
from .values import as_key, as_label, as_text


def is_row(names: tuple[str, ...]) -> bool:
    return all(find_column((name,), names) for name in ("context", "response"))


def parse_row(columns: Columns, row: dict[str, Any], salt: str, options: Options) -> Conversation:
    def value(*names: str) -> Any:
        return row.get(find_column(names, tuple(row)) or "")

    texts = [*_turns(value("context")), as_text(value("response"))]
    reply = len(texts) - 1
    reaction, own = (
        as_label(label, allow_fractions=bool(options.labels)) if columns.label else None
        for label in (row.get(find_label(columns, tuple(row)) or ""), value("response_emotion"))
    )
    # The label stands twice, since the row may have no next utterance to carry it.
    labels = [None] * reply + [own, reaction]
    texts.append(as_text(value("next_utterance")))
    key = as_key(value("conversation_id", *(columns.id if "id" in columns.named_by_user else ())))
    is_ours = re.fullmatch("[0-9a-f]{16}", key)
    return Conversation(
        texts,
        labels=labels,
        system=as_text(value("system")) or None,
        reactions={reply: [("AB"[(reply + 1) % 2], reaction)]} if reaction else None,
        only_reply=reply,
        identity=bytes.fromhex(key) if is_ours else digest(ascii([salt, key]).encode()) if key else None,
    )


def parse_processed(record: dict[str, Any]) -> Conversation:
    if "dialog" not in record or "last" not in record:
        raise MalformedRecord("'golden_response' needs 'dialog' and 'last' beside it")
    context = record["dialog"] if isinstance(record["dialog"], list) else [record["dialog"]]
    texts = [as_text(text) for text in (*context, record["golden_response"], record["last"])]
    return Conversation(texts, only_reply=len(context))


def _turns(context: Any) -> list[str]:
    if isinstance(context, str) and context.startswith(('["', "['")):  # a list in a table's cell
        try:
            context = json.loads(context)
        except (ValueError, RecursionError):
            raise MalformedRecord("a context of several turns must be a JSON list") from None
    turns = context if isinstance(context, list) else [context]
    return [as_text(turn.get("content") if isinstance(turn, dict) else turn) for turn in turns]
