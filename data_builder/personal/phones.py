"""Whether digits are a phone number, when nothing says which country they are from."""

import re
from contextlib import suppress
from functools import lru_cache

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat, PhoneNumberType

from ..words import word_set

# The countries that are tried for a number without a country code.
_ZERO_FIRST = sorted(word_set("GB DE FR NL BE CH AT IE IT SE AU NZ IN JP KR TR ZA NG ID PH BR"))
_NO_PREFIX = ("IN", "CN", "BR", "ES", "IT", "RU", "MX", "PL", "PT")
_EIGHT_DIGITS = ("DK", "NO", "SG", "HK")

_AMERICAN = re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[.-]|\d{3} (?=\d{3}-))\d{3}[ .-]\d{4}")
_AMERICAN_OR_NOT = re.compile(r"(?:1 ?)?\d{3}[ -]?\d{3}[ -]?\d{4}")
_AMERICAN_LOCAL = re.compile(r"\d{3}-\d{4}")
_SOMETHING_ELSE = re.compile(
    r"(?:\d\d?([./-])\d\d?\1(?:19|20)\d\d|(?:19|20)\d\d([./-])\d\d?\2\d\d?)(?!\d).*"  # a date
    r"|\d\d?([./-])\d\d?\3\d\d(?: .*)?"
    r"|(?:\d\d?[./])?(?:19|20)\d\d ?[-/–] ?(?:\d\d?[./])?(?:19|20)\d\d"  # a span of months or years
    r"|\d\d?\.\d\d(?:[ /–-]+\d\d?\.\d\d)+"  # opening hours
    r"|\+?\d+\.\d+|\+?\d{1,3}(?:\.\d{3})+|\d(?: \d+)*(?: \d)+"  # amounts, and counting
)


@lru_cache(maxsize=1 << 14)
def is_phone(number: str, digits: str, *, is_announced: bool, opens_run: bool, ends_run: bool) -> bool:
    """The vaguer its form, the more a number needs a word such as "call" before it, and no other digits around it."""
    if len(digits) > 15 or _SOMETHING_ELSE.fullmatch(number):
        return False
    if "+" in number[:2]:
        parsed = _parsed(f"+{digits}", None)
        is_enough = phonenumbers.is_possible_number if ends_run else phonenumbers.is_valid_number
        return parsed is not None and is_enough(parsed)
    if _AMERICAN.fullmatch(number):
        return True
    if not opens_run:
        return False
    if number.startswith("00"):
        return _valid(f"+{digits[2:]}", None) is not None
    if _AMERICAN_OR_NOT.fullmatch(number) and (is_announced or _valid(digits, "US")):
        return True
    if digits[0] == "0" and 9 <= len(digits) <= 13:
        return any(_valid(digits, region) for region in _ZERO_FIRST)
    if is_announced and ends_run:
        is_national = any(_valid(digits, region) for region in (*_NO_PREFIX, *_EIGHT_DIGITS))
        return bool(is_national or _AMERICAN_LOCAL.fullmatch(number) or _valid(f"+{digits}", None))
    groups = re.findall(r"\d+", number)
    return ends_run and len(digits) >= 9 and len(groups) > 1 and any(_is_mobile(groups, at) for at in _NO_PREFIX)


def _is_mobile(groups: list[str], region: str) -> bool:
    """One of `region`, with its digits grouped as is usual there."""
    number = _valid("".join(groups), region)
    if number is None or phonenumbers.number_type(number) == PhoneNumberType.FIXED_LINE:
        return False
    return groups == re.findall(r"\d+", phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL).lstrip("0"))


def _valid(digits: str, region: str | None) -> PhoneNumber | None:
    number = _parsed(digits, region)
    return number if number and phonenumbers.is_valid_number(number) else None


def _parsed(digits: str, region: str | None) -> PhoneNumber | None:
    with suppress(phonenumbers.NumberParseException):
        return phonenumbers.parse(digits, region)
    return None
