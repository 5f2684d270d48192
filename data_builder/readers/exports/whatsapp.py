"""WhatsApp's "Export chat", in the phone's language and date format.

Android writes "3/7/24, 6:01 PM - Ann: hi", and iOS "[07.03.24, 18:01:05] Ann: hi". Notices and media are known by
their form where they have one, since their words change with the language.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ...files import File
from ...options import Options
from ..entries import Entry
from ..gathering import gather
from ..reading import Reading
from ..times import as_moment
from ..values import as_name

_MARK = "\u200e"  # iOS puts it before whatever the person did not type
_DIRECTION = re.compile("[\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069]")
_MONTH = r"[^\W\d]{3,10}\.?"
_DATE = (
    rf"(?:\d{{1,4}}\s?[./年-]\s?\d\d?\s?[./月-]\s?\d{{1,4}}|(?:\d\d?\.?[ /-]{_MONTH}|{_MONTH} \d\d?),?[ /-]\d{{2,4}})"
)
_CLOCK = r"\d\d?(?:[:.]|\s?h\s?)\d\d(?:[:.]\d\d)?"
_WORDS = r"[^\d\[\]\n]{0,20}?"  # a comma, "klo", "p. m." or "下午"
_STAMP = rf"{_DATE}(?!\d){_WORDS}{_CLOCK}{_WORDS}|[^\d\[\]\n]{{0,4}}{_CLOCK}(?!\d){_WORDS}{_DATE}{_WORDS}"
_HEADERS = (
    re.compile(rf"\[({_STAMP})\]:?\s"),
    re.compile(rf"({_STAMP})\s[-–]\s"),
    re.compile(rf"({_DATE},? \d\d?:\d\d:\d\d(?:\s[AP]M)?): "),
)
_SENDER = re.compile(r"([^:\"“”„«»「\n]{1,80}?)[:：](?:\s|$|(?<=：))")

_EDITED = re.compile(
    r"\s<[^<>\n]{0,40}(?:edit|edyt|bearbeit|modifi|bewerk|redig|muokat|düzenl|измен|редакт|تعديل|ערכ|編集|编辑|編輯|수정)"
    r"[^<>\n]{0,20}>$",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"<(?![!-~]*>)[^\W\d][^<>\n]+>|Messages and calls are end-to-end encrypted.*"
)  # but not <sigh>
_ATTACHMENT = re.compile(
    r"(?:[A-Z]{3}-\d{8}-WA\d+\.\w+"
    r"|.+\.(?:jpe?g|png|webp|gif|mp[34]|opus|m4a|pdf|vcf|docx?|xlsx?|pptx?|zip|txt|csv)) [(<][^()<>]+[)>]"
)
_LOCATION = re.compile(r"[^:]{1,20}: https://maps\.google\.com/\?q=[-\d.,]+")
_POLL = re.compile(r"[^\Wa-z\d]+ ?:\n.+\n(?:[^\Wa-z\d]+ ?: .+\(\d+ [^()]+\)\n?)+")
_NOTICES = frozenset(
    notice.casefold()
    for notices in (
        "null|This message was deleted|You deleted this message|Missed voice call|Missed video call",
        "Waiting for this message|live location shared",
        "image omitted|video omitted|audio omitted|sticker omitted|GIF omitted|Contact card omitted",
        "Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht",
        "Verpasster Sprachanruf|Verpasster Videoanruf|Llamada perdida|Videollamada perdida",
        "Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje fue eliminado",
        "Ce message a été supprimé|Vous avez supprimé ce message|Appel vocal manqué|Appel vidéo manqué",
        "Mensagem apagada|Esta mensagem foi apagada|Essa mensagem foi apagada|Você apagou esta mensagem",
        "Chamada de voz perdida|Chamada de vídeo perdida|Chiamata vocale persa|Videochiamata persa",
        "Questo messaggio è stato eliminato|Hai eliminato questo messaggio|Bu mesaj silindi|Bu mesajı sildiniz",
        "Dit bericht is verwijderd|Je hebt dit bericht verwijderd|U hebt dit bericht verwijderd",
        "Данное сообщение удалено|Это сообщение удалено|Вы удалили данное сообщение|Вы удалили это сообщение",
        "Pesan ini telah dihapus|Pesan ini dihapus|Anda menghapus pesan ini|تم حذف هذه الرسالة|הודעה זו נמחקה",
    )
    for notice in notices.split("|")
)
_LINES_SEEN_FIRST = 5


def is_whatsapp(head: Sequence[str]) -> bool:
    return _header_of(head) is not None


def read_whatsapp(file: File, options: Options) -> Reading:
    header = _header_of(file.head(options.encoding))
    if header is None:
        raise ValueError(f"{file} does not start like a WhatsApp chat, with a date, a time and a name")
    return gather(file, _entries(file, header, options), options, by="export")


def _header_of(head: Sequence[str]) -> re.Pattern[str] | None:
    """A file has one form of header. Lines of another form were pasted into a message."""
    for index, line in enumerate(islice(filter(str.strip, head), _LINES_SEEN_FIRST)):
        for header in _HEADERS:
            if header.match(_DIRECTION.sub("", line)):
                matches = sum(bool(header.match(_DIRECTION.sub("", other))) for other in head)
                return header if index == 0 or matches >= 3 else None
    return None


def _entries(file: File, header: re.Pattern[str], options: Options) -> Iterator[Entry]:
    start, stamp = 0, ""
    lines: list[str] = []
    for number, line in enumerate(file.lines(options.encoding), 1):
        if found := header.match(_DIRECTION.sub("", line)):
            if start:
                yield _entry(start, stamp, "".join(lines), header is not _HEADERS[1], options)
            # The marks after the header must stay, so its end is counted without them.
            visible = (index for index, character in enumerate(line, 1) if not _DIRECTION.match(character))
            end = found.end() if line.startswith(found[0]) else next(islice(visible, found.end() - 1, None))
            start, stamp, lines = number, found[1], [line[end:]]
        else:
            lines.append(line)
    if start:
        yield _entry(start, stamp, "".join(lines), header is not _HEADERS[1], options)


def _entry(line: int, stamp: str, content: str, is_ios: bool, options: Options) -> Entry:
    time = as_moment(stamp, options.date_order)
    sender = _SENDER.match(content)
    if sender is None:  # "Ann added Bob"
        return Entry(line, sequence=line, time=time)
    name = as_name(_DIRECTION.sub("", sender[1]).lstrip("~\u202f "))
    text = content[sender.end() :].strip()
    is_notice = is_ios and text.lstrip("\u200f").startswith(_MARK)  # under the name of the group, perhaps
    said = None if is_notice else _said(text, is_ios)
    return Entry(line, name, said, (name,), () if is_notice else (name,), sequence=line, time=time)


def _said(text: str, is_ios: bool) -> str | None:
    """What the person typed: a caption, but not the line that stands for the photo."""
    if is_ios and _MARK in text:
        typed, _, added = text.rpartition(f" {_MARK}")
        if typed and len(added.split()) <= 6:
            text = "" if f" • {_MARK}" in text or re.search(r"\.\w{3,4}$", typed) else typed
    text = _DIRECTION.sub("", text)
    first, _, rest = text.partition("\n")
    if _PLACEHOLDER.fullmatch(first) or _ATTACHMENT.fullmatch(first) or _LOCATION.fullmatch(first):
        text = rest
    text = _EDITED.sub("", text).strip()
    return None if not text or text.casefold().rstrip(".") in _NOTICES or _POLL.fullmatch(text) else text
