"""Meta's JSON exports: Messenger's and Instagram's message_1.json, and Messenger's end-to-end encrypted chats."""

import re
from contextlib import suppress

from ...emojis import emoji_name, find_emoji
from ...files import File
from ...options import Options
from ..entries import Entry
from ..reading import Reading
from ..times import as_moment
from ..values import as_name
from .json_exports import Message, read_export

_NOT_SAID = ("call_duration", "is_unsent", "isUnsent", "users", "missed", "is_taken_down")
_SAID_TYPES = ("Generic", "Share", "text", "link", "media")
# Meta writes these into a message's content, in the account's language, with nothing else to mark them.
_NOTICE = re.compile(
    r"(?:\S+ ){0,4}?(?:reacted \S+ to your message|a réagi (?:avec )?\S+ à votre message"
    r"|(?:reaccionó|ha reaccionado) (?:con )?\S+ a tu mensaje|reagiu com \S+ [àa] [st]ua mensagem"
    r"|hat mit \S+ auf deine Nachricht reagiert|ha aggiunto la reazione \S+ al tuo messaggio"
    r"|heeft met \S+ gereageerd op je bericht|liked a message|a aimé un message|curtiu uma mensagem"
    r"|le gustó un mensaje|gefällt eine Nachricht)\.?",
    re.IGNORECASE,
)
_EVENT = re.compile(
    r"(?:sent an? (?:attachment|photo|video|sticker|GIF|link|voice message|live location)|sent \d+ photos"
    r"|unsent a message|shared a (?:story|post|reel)|called you|(?:left|created) the group|named the group .+"
    r"|(?:started|joined|missed) (?:a|an|the|your) (?:audio |video )?(?:call|chat)(?: from .+)?"
    r"|(?:added|removed) .+ (?:to|from) the group|changed the (?:group photo|(?:chat )?theme.*)"
    r"|set (?:the|your|his|her|their) (?:own )?(?:nickname|emoji|quick reaction) .+"
    r"|pinned a message|created a poll: .+|voted for .+ in the poll.*)\."
)
_EDITED = re.compile(r" \(edited\)$")


def read_messenger(file: File, options: Options) -> Reading:
    return read_export(file, options, _entry)


def _entry(line: int, message: Message) -> Entry:
    name = as_name(_repaired(message.get("sender_name", message.get("senderName")))) or "deleted account"
    text = _EDITED.sub("", _repaired(message.get("content", message.get("text"))).strip())
    is_said = message.get("type", "Generic") in _SAID_TYPES and not any(
        message.get(field) not in (None, False) or (field == "call_duration" and field in message)
        for field in _NOT_SAID
    )
    reactions = [
        (as_name(_repaired(reaction.get("actor"))) or None, picture)
        for reaction in message.get("reactions") or ()
        if (picture := emoji_name(_repaired(reaction["reaction"])))
    ]
    return Entry(
        line,
        name,
        text if text and is_said and not _is_notice(text, name, message) else None,
        (name,),
        (name, *(who for who, _ in reactions if who)),
        reactions=reactions,
        time=as_moment(message.get("timestamp_ms") or message["timestamp"]),
    )


def _is_notice(text: str, name: str, message: Message) -> bool:
    subject = next((start for start in (name, name.split()[0], "You") if text.startswith(f"{start} ")), None)
    if subject and _EVENT.fullmatch(text, len(subject) + 1):
        return True
    # In any language, "Ann sent an attachment." names its sender and comes with what was sent.
    is_caption = (
        subject and text.endswith(".") and "share" in message and not find_emoji(text) and len(text.split()) < 8
    )
    return bool(is_caption or _NOTICE.fullmatch(text))


def _repaired(text: str | None) -> str:
    """These exports write each byte of UTF-8 as if it were a character of Latin-1."""
    with suppress(UnicodeError):
        return (text or "").encode("latin-1").decode()
    return text or ""
