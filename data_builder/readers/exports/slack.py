"""A Slack workspace's export: a folder for each channel, with a file for each day, and users.json beside them."""

import re
from contextlib import closing
from functools import lru_cache, partial

import emoji

from ...emojis import emoji_name
from ...files import File
from ...options import Options
from ..entries import Entry
from ..json_stream import JsonStream
from ..reading import Reading
from ..values import as_name
from .json_exports import Message, read_export

Users = dict[str, tuple[str, ...]]  # the names of each id

_SAID_SUBTYPES = (None, "thread_broadcast", "reply_broadcast", "me_message", "file_share", "bot_message")
_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<@(\w+)")
_SKIN_TONE = re.compile(r":skin-tone-\d:")
_SHORTCODE = re.compile(r":[a-z0-9_+'-]+:")
# Slack's own names, where they are neither Unicode's nor GitHub's.
_EMOJI = {":simple_smile:": "🙂", ":white_frowning_face:": "☹️", ":hugging_face:": "🤗", ":face_palm:": "🤦"}


def read_slack(file: File, options: Options) -> Reading:
    users = _users(file.directory, options.encoding) if file.directory else {}
    return read_export(file, options, partial(_entry, users, {}))


@lru_cache(maxsize=1)
def _users(file: File, encoding: str) -> Users:
    with closing(JsonStream(file, encoding)) as stream:
        users = (stream.take()[0] for _ in stream.items())
        return {u["id"]: _names(u.get("profile") or {}) + _names(u) for u in users if isinstance(u, dict) and "id" in u}


def _names(profile: Message) -> tuple[str, ...]:
    return tuple(as_name(profile[key]) for key in ("real_name", "display_name", "name", "username") if profile.get(key))


def _entry(users: Users, last_in_thread: dict[str, str], line: int, message: Message) -> Entry:
    user = message.get("user") or message.get("bot_id") or message.get("username") or ""
    names = users.get(user, ()) + _names(message.get("user_profile") or {}) + _names({"name": message.get("username")})
    text, sent = message.get("text") or "", str(message["ts"])
    thread = str(message.get("thread_ts") or sent)
    is_said = message.get("subtype") in _SAID_SUBTYPES and text.strip()
    is_bot = "bot_id" in message or message.get("subtype") == "bot_message" or user == "USLACKBOT"
    reply_to = "" if thread == sent else last_in_thread.get(thread, thread)
    if reply_to and is_said:
        last_in_thread[thread] = sent
    reactions = [
        (who, picture)
        for reaction in message.get("reactions") or ()
        if (picture := emoji_name(_with_emoji(f":{reaction['name']}:")))
        for who in reaction.get("users") or [None]
    ]
    return Entry(
        line,
        user,
        _plain(text, users) if is_said else None,
        (*names, user),
        () if is_bot else names + tuple(name for who in _MENTION.findall(text) for name in users.get(who, ())),
        "tool" if is_bot else "",
        reactions=reactions,
        sequence=float(thread),  # a thread's replies follow the message that it hangs on
        time=(float(sent), float(sent)),
        id=sent,
        reply_to=reply_to,
        in_side_thread=bool(reply_to),
    )


def _plain(text: str, users: Users) -> str:
    def shown(markup: re.Match[str]) -> str:
        target, label = markup.groups()
        if target.startswith("@"):
            return "@" + "_".join((label or users.get(target[1:], (target[1:],))[-1]).split())
        if target.startswith("#"):
            return f"#{label or 'channel'}"
        if target.startswith("!"):
            return label or "@" + target[1:].partition("^")[0]
        return re.sub("^(?:mailto|tel):", "", target)

    text = _with_emoji(_MARKUP.sub(shown, text))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _with_emoji(text: str) -> str:
    return _SHORTCODE.sub(lambda code: _emoji(code[0]), _SKIN_TONE.sub("", text))


@lru_cache(maxsize=4096)
def _emoji(code: str) -> str:
    return _EMOJI.get(code) or emoji.emojize(code, language="alias")
