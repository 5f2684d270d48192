"""Phone, card, IBAN and social-security numbers. Validators tell them from prices, times and order numbers."""

import re
from collections import Counter
from collections.abc import Iterator

from stdnum import iban, luhn
from stdnum.ch import ssn as swiss_ssn
from stdnum.fr import nir
from stdnum.se import personnummer
from stdnum.us import ssn

from .phones import is_phone

_GAP = r"[ ()./\-‐-–]"
# `re` skips ahead to a listed character faster than to \d.
_SIX_DIGITS = re.compile(rf"[0-9０-９٠-٩۰-۹०-९](?:{_GAP}{{0,3}}\d){{5}}")
_RUN = re.compile(rf"(?<![A-Za-z\d])\(?\+?\d(?:{_GAP}{{0,3}}\d){{6,}}(?![\dA-Za-wyz%]|[:,]\d\d?\b)")
_PART = re.compile(r"[^ /]*\d")
_AREA_CODE = re.compile(r"\(\+?\d{1,5}\)")
_IBAN = re.compile(r"(?<![A-Za-z\d])[A-Za-z]{2} ?\d\d(?=((?:[ -]?[A-Za-z\d]){11,30}))")
_BRITISH_INSURANCE = re.compile(r"\b[A-CEGHJ-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b")

_CARD_SHAPE = re.compile(r"[2-6]\d{14,15}|[2-6]\d{3}(?:(?:[ .-]+\d{4}){2,3}[ .-]+\d{1,4}|[ -]\d{6}[ -]\d{4,5})")
_SSN_SHAPE = re.compile(r"\d{3}([ -])\d\d\1\d{4}")
_REFERENCE = re.compile(
    r"(?:\b(?:order|invoice|ticket|(?<!in )case|tracking|parcel|package|shipment|booking|reservation|confirmation"
    r"|receipt|ref|reference|serial|sku|isbn|item|product|model|part|transaction|claim|code|id|po|rma|bestell\w*"
    r"|rechnung\w*|auftrag\w*|pedido|factura|commande|facture|ordine)s?"
    r"(?:[\s:#-]+(?:numbers?|num|no\.?|nr\.?|n°|id|code|is|was|are|and|ist|es|est|\d+,?))*[\s:#(\"'*-]*"
    r"|\bref\. ?|#|(?-i:\b[A-Z]{2,5}-))$",
    re.IGNORECASE,
)
_PHONE_WORD = re.compile(
    r"(?:\b(?:call|ring|dial|text|reach|\w*phone|tel|telefon\w*|tel[eé]fono|t[ée]l[ée]phone|mobile?|m[oó]vil|cell\w*"
    r"|celular|handy\w*|fax|whatsapp|sms|(?:my|her|his|our|new) (?:number|no)|n[uú]m[eé]ro|nummer|ruf|ll[aá]ma\w*"
    r"|appelle\w*|chiama\w*|liga)\b|电话|電話|手机|телефон|номер)\D{0,20}$",
    re.IGNORECASE,
)
_SSN_WORD = re.compile(r"\b(?:ssn|social(?: security| insurance)?|(?-i:SIN))\b\D{0,20}$", re.IGNORECASE)
_CARD_WORD = re.compile(r"\b(?:card|visa|mastercard|maestro|amex|\w*karte|carte|tarjeta)\b\D{0,20}$", re.IGNORECASE)
_CURRENCY_BEFORE = re.compile(r"(?:[$€£¥₹₽₩]|\b(?:USD|EUR|GBP|Rs|Rp)\.?) ?$")
_CURRENCY_AFTER = re.compile(r" ?(?:[$€£¥₹₽₩円元]|(?:USD|EUR|GBP|dollars?|euros?|pounds?|kr|zł)\b)")

_MAX_PARTS = 8
_LOOK_BACK = 50


def replace_numbers(text: str, counts: Counter[str]) -> str:
    """`text` with "[phone]", "[card]", "[iban]" and "[ssn]", which are added to `counts`."""
    if not _SIX_DIGITS.search(text):
        return text
    for find in (_ibans, _british_insurance, _numbers):
        pieces, done = [], 0
        for start, end, kind in find(text):
            if start >= done:
                pieces += [text[done:start], f"[{kind}]"]
                counts[kind] += 1
                done = end
        text = "".join([*pieces, text[done:]])
    return text


def _ibans(text: str) -> Iterator[tuple[int, int, str]]:
    for match in _IBAN.finditer(text):
        for word in re.finditer(r"\w+", match[1]):  # the words after an IBAN look like more of it
            end = match.end() + word.end()
            if word.end() >= 11 and iban.is_valid(text[match.start() : end], check_country=False):
                yield match.start(), end, "iban"
                break


def _british_insurance(text: str) -> Iterator[tuple[int, int, str]]:
    for match in _BRITISH_INSURANCE.finditer(text):
        if not _REFERENCE.search(text, max(0, match.start() - _LOOK_BACK), match.start()):
            yield *match.span(), "ssn"


def _numbers(text: str) -> Iterator[tuple[int, int, str]]:
    """A run of digits may hold more than one number, such as a card's and its expiry date."""
    for run in _RUN.finditer(text):
        parts = [part.span() for part in _PART.finditer(text, *run.span())]
        done = run.start()
        for first, (start, _) in enumerate(parts):
            opens_run = start >= done and not any(map(str.isdecimal, text[done : min(start, done + 5)]))
            start += text[start] == "(" and not _AREA_CODE.match(text, start, run.end())
            for _, end in reversed(parts[first : first + _MAX_PARTS] if start >= done else ()):
                before = text[max(0, start - _LOOK_BACK) : start]
                is_price = _CURRENCY_BEFORE.search(before[-5:]) or _CURRENCY_AFTER.match(text, end)
                if not is_price and (kind := _kind(text[start:end], before, opens_run, end == run.end())):
                    yield start, end, kind
                    done = end


def _kind(number: str, before: str, opens_run: bool, ends_run: bool) -> str | None:
    digits = "".join(str(int(character)) for character in number if character.isdecimal())
    if not 7 <= len(digits) <= 19:
        return None
    is_bare = len(digits) == len(number)
    is_card = (
        len(digits) >= 13 and (_CARD_SHAPE.fullmatch(number) or _CARD_WORD.search(before)) and luhn.is_valid(digits)
    )
    if is_card and not (is_bare and not _CARD_WORD.search(before) and _REFERENCE.search(before)):
        return "card"
    if len(digits) == 9 and _SSN_WORD.search(before):
        return "ssn"
    is_announced = opens_run and bool(_PHONE_WORD.search(before))
    if number[0] not in "+(" and _REFERENCE.search(before.rstrip("#- ") if is_announced else before):
        return None
    if _is_social_security(number, digits):
        return "ssn"
    found = is_phone(number, digits, is_announced=is_announced, opens_run=opens_run, ends_run=ends_run)
    return "phone" if found else None


def _is_social_security(number: str, digits: str) -> bool:
    if len(digits) == 9:
        return bool(_SSN_SHAPE.fullmatch(number)) and ssn.is_valid(digits)
    if re.fullmatch(r"\d{6}(?:\d\d)?-\d{4}", number):
        return personnummer.is_valid(number)
    if len(digits) == 13:
        return swiss_ssn.is_valid(digits)
    return len(digits) == 15 and digits[0] in "12" and nir.is_valid(digits)
