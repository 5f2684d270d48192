"""Dates and times in their usual spellings, as seconds.

A value is parted into its time of day and its date. Dates repeat, so even a slow parser of month names reads them fast.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time
from email.utils import parsedate_tz
from functools import lru_cache

DAY = 86_400
Moment = tuple[float | None, float | None]  # with the day first and with the month first; None where that is no date

_MORNING = r"a\.? ?m\b\.?|vorm\.?|morgens|da manhã|da madrugada|π\.?μ\.?|ÖÖ|ص|上午|凌晨|清晨|早上|午前|오전|पूर्वाह्न"
_AFTERNOON = r"p\.? ?m\b\.?|nachm\.?|abends|da tarde|da noite|μ\.?μ\.?|ÖS|م|下午|中午|傍晚|晚上|午後|오후|अपराह्न"
_CLOCK = (
    rf"(?:(?P<am_before>{_MORNING})|(?P<pm_before>{_AFTERNOON}))? ?"
    r"(?P<hour>\d\d?)(?:{separator})(?P<minute>\d\d)(?:[:.分](?P<second>\d\d(?:[.,]\d+)?)秒?|分)?(?![\d/])"
    rf" ?(?:(?P<am>{_MORNING})|(?P<pm>{_AFTERNOON})|Uhr|h\b)?"
    r" ?(?P<zone>(?-i:Z|UTC|GMT|[A-Z]{{1,3}}[SD]?T)\b)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b)?"
    r"(?: ?\([^()]*\))?"
)
_CLOCKS = [
    re.compile(r"(?:(?<=\d)T|(?<![\d:]))" + _CLOCK.format(separator=":| ?h ?|[時时]"), re.IGNORECASE),
    re.compile(r"(?<=\s)" + _CLOCK.format(separator=r"\.") + r"\s*$", re.IGNORECASE),  # 18.02, unless it is a date
]
_HOUR_ALONE = re.compile(r"(?<![\d:.])(\d\d?)(?= ?[ap]m\b)", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?[./年년-] ?(\d\d?) ?[./月월-] ?(\d{1,4})(?!\d)")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_LONGEST = 80


def as_moment(value: object, date_order: str | None = None) -> Moment | None:
    """None if `value` is no date, time or number. A time without a zone counts as UTC."""
    if isinstance(value, datetime):
        return _either((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp())
    text = str(value).strip()
    if len(text) > _LONGEST:
        return None
    if text[4:5] == "-" and text[10:11] in "T ":
        with suppress(ValueError):
            return as_moment(datetime.fromisoformat(text))
    if compact := _COMPACT.fullmatch(text):
        text = "T".join(filter(None, compact.groups()))
    elif _NUMBER.fullmatch(text):
        return _either(_epoch_seconds(float(text.replace(",", "."))))
    if text[:8].isdecimal():  # ISO 8601 without its dashes
        with suppress(ValueError):
            return as_moment(datetime.fromisoformat(text))
    text = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    text, seconds = _HOUR_ALONE.sub(r"\1:00", text), 0.0
    if clock := _CLOCKS[0].search(text) or _CLOCKS[1].search(text):
        text, seconds = f"{text[: clock.start()]} {text[clock.end() :]}", _seconds(clock)
        if not text.strip():
            return _either(seconds)
    first, second = (None if day is None else day + seconds for day in _days(text.strip(" ,"), date_order))
    return None if first is None and second is None else (first, second)


def _either(seconds: float) -> Moment | None:
    return (seconds, seconds) if math.isfinite(seconds) else None


def _epoch_seconds(number: float) -> float:
    """Of seconds, milli-, micro- or nanoseconds, whichever gives a date between 1973 and 5138."""
    while 1e11 <= number < 1e20:
        number /= 1_000
    return number


def _seconds(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["pm"] or clock["pm_before"]:
        hour = hour % 12 + 12
    elif clock["am"] or clock["am_before"]:
        hour %= 12
    if clock["sign"]:
        offset = int(clock["sign"] + "1") * (3_600 * int(clock["hours"]) + 60 * int(clock["minutes"] or 0))
    else:
        offset = _zone_offset(clock["zone"] or "UTC")
    return 3_600 * hour + 60 * int(clock["minute"]) + float((clock["second"] or "0").replace(",", ".")) - offset


@lru_cache
def _zone_offset(zone: str) -> int:
    parsed = parsedate_tz(f"1 Jan 2000 00:00 {zone}")
    return (parsed and parsed[9]) or 0


@lru_cache(maxsize=1 << 16)
def _days(text: str, date_order: str | None) -> Moment:
    if numbers := _NUMERIC_DATE.search(text):
        first, second, third = map(int, numbers.groups())
        if len(numbers[1]) > 2 or date_order == "ymd":
            return (_midnight(first, second, third),) * 2
        day_first, month_first = _midnight(third, second, first), _midnight(third, first, second)
        if date_order == "dmy" or (date_order is None and "." in numbers[0] and day_first is not None):
            return day_first, day_first  # with periods, no country puts the month first
        return (month_first if date_order else day_first), month_first
    if not re.search(r"\d", text) or not re.search(r"[^\W\d]{2}", text):
        return None, None
    import dateparser  # slow to load, and only month names need it

    settings = {"PARSERS": ["absolute-time"], "REQUIRE_PARTS": ["day", "month"], "RELATIVE_BASE": datetime(2000, 1, 1)}
    day = dateparser.parse(text, settings=settings | ({"DATE_ORDER": date_order.upper()} if date_order else {}))  # type: ignore[arg-type]
    return (day and _midnight(day.year, day.month, day.day),) * 2


def _midnight(year: int, month: int, day: int) -> float | None:
    try:
        year += 0 if year > 99 else 2000 if year < 70 else 1900
        return datetime.combine(date(year, month, day), time(), UTC).timestamp()
    except ValueError:
        return None
