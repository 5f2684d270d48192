import random

import phonenumbers
import pytest
from stdnum import iban, luhn

from data_builder import Options
from data_builder.cleaning import Cleaner

PEOPLE = frozenset(
    {"Orla Venn", "Will Baker", "José", "cake_lover", "Tom Work", "王小明", "customer", "agent_1", "Joy"}
)


def clean(text):
    return Cleaner(Options(labels_from="column"))(text, PEOPLE)


@pytest.mark.parametrize(
    ("kind", "secrets"),
    [
        ("phone", ["415-555-0132", "(415) 555-0132", "415.555.0132", "1-800-555-0199", "4155550132", "555-123-4567"]),
        ("phone", ["+1 415 555 0132", "+44 (0)20 7946 0958", "+4915123456789", "0049 151 23456789", "07700 900123"]),
        ("phone", ["020 7946 0958", "06 12 34 56 78", "06.12.34.56.78", "0151/23456789", "98765 43210"]),
        ("phone", ["(11) 91234-5678", "138 0013 8000", "612 34 56 78", "415\u2011555\u20110132", "415\xa0555\xa00132"]),
        ("card", ["4111111111111111", "4111-1111-1111-1111", "3782 822463 10005", "5555 5555 5555 4444"]),
        ("iban", ["GB82WEST12345698765432", "de89 3704 0044 0532 0130 00", "FR14 2004 1010 0505 0001 3M02 606"]),
        ("ssn", ["536-90-4399", "536 90 4399", "AB 12 34 56 C", "2 95 10 99 126 111 93", "756.9217.0769.85"]),
        ("link", ["example.com", "Example.co.uk/a", "example.shop?token=abc", "example.com:8080", "10.0.0.1:8080/a"]),
        ("link", ["https://ann:p^ss@x.org/a", "postgres://ann:pw@db/main", "ann:hunter2@db.example.com"]),
        ("email", ["orla.de@x.org", "a+b@x.co.uk"]),
    ],
)
def test_personal_data_is_replaced(kind, secrets):
    for secret in secrets:
        for sentence in ("{}", "it is {}.", "use ({}) or not", "here: {}, thanks"):
            assert clean(sentence.format(secret)) == sentence.format(f"[{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "meet @5pm or @ 17:30, 3 boxes @20 each, 2@4.50",
        "Order 20481, order #4155550132, order number is 4155550132, ORD-4155550132, order 112-1234567-1234567",
        "tracking number 9400 1000 0000 0000 0000 00, invoice 0123456789, order 4111111111111111",
        "$1,299.99 or 1 299 000 € or 12.345.678,90 or £4155550132 or 1234567.89 or 250000-300000",
        "on 2024-03-07 18:02:05, 07.03.2024 18.02, 01/02/2024, 03-07-24 1800, 09.30-10.30, 0900-1700, 1999-2024",
        "05/2023 - 06/2024, Order No. 4155550132 and 4155550133",
        "ISBN 978-3-16-148410-0, version 10.0.19045.3803, at 52.520008, 13.404954, since 1700000000000",
        "1 2 3 4 5 6 7 8 9 10, or 10 20 30 40 50, or 4111 1111 1111 1112",
        "thanks.it works, see main.py and node.js, e.g. at 5 p.m. or 3.5/5, ok...so",
        "Will you come? I will, with joy. The customer is a baker at work, with cake. Tomorrow in Orlando",
    ],
)
def test_prices_times_order_numbers_and_words_stay(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("Hi Orla Venn, ORLA's and orla's; Ms Venn", "Hi [name], [name]'s and [name]'s; Ms [name]"),
        ("Will, ask Will or will baker or Jose", "[name], ask [name] or [name] or [name]"),
        ("thanks cake_lover, @orla and @115712", "thanks [name], and"),
        ("小明你好，电话13800138000", "[name]你好，电话[phone]"),
        ("card 4111 1111 1111 1111 12/26 123", "card [card] 12/26 123"),
        ("415-555-0132 415-555-0133/415-555-0134", "[phone] [phone]/[phone]"),
        ("call me on 555-0132, SSN 078-05-1120", "call me on [phone], SSN [ssn]"),
        ("just in case: 415-555-0132. 20 of us", "just in case: [phone]. 20 of us"),
        ("about my order, 020 7946 0958 / 020 7946 0959", "about my order, [phone] / [phone]"),
        ("email:orla@x.org", "email:[email]"),
    ],
)
def test_personal_data_in_context(text, cleaned):
    assert clean(text) == cleaned


def test_the_validators_own_numbers_are_found():
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number(region)
        for form in (phonenumbers.PhoneNumberFormat.INTERNATIONAL, phonenumbers.PhoneNumberFormat.E164):
            assert clean(f"it is {phonenumbers.format_number(number, form)} now") == "it is [phone] now", region
    generator = random.Random(0)
    for _ in range(50):
        digits = "".join(generator.choices("0123456789", k=18))
        card = f"4{digits[:14]}{luhn.calc_check_digit('4' + digits[:14])}"
        account = iban.format(f"DE{iban.calc_check_digits('DE00' + digits)}{digits}")
        assert clean(f"{account} and {card}") == "[iban] and [card]"


def test_labels_system_messages_and_the_card_are_covered_and_one_option_keeps_all(write, build):
    said = [("system", "You help Orla.", ""), ("Orla", "see x.org @cy", ""), ("Joy", "Hi Orla", "Joy")]
    turns = [{"speaker": s, "text": t, "label": e} for s, t, e in [*said, ("Orla", "ok", "ring Orla: 415-555-0132")]]
    path = write("a.jsonl", [turns])
    built = build(path, replier="Joy")
    assert built.values("system", "response_emotion") == [("You help [name].", "Joy")]
    assert built.examples == [(["see [link]"], "Hi [name]", "ok", "ring [name]: [phone]")]
    assert built.report.replaced == {"link": 1, "mention": 1, "name": 3, "phone": 1}
    assert "Orla" not in built.card and "0132" not in built.card and "replier: '(given)'" in built.card
    kept = build(path, keep_personal_data=True)
    assert kept.examples == [(["see x.org @cy"], "Hi Orla", "ok", "ring Orla: 415-555-0132")]
    assert "Personal data was not replaced." in kept.card


def test_roles_and_the_names_of_tools_are_no_names(write, build):
    turns = [
        {"role": "user", "name": "Orla", "content": "Call Orla. Get the Weather"},
        {"role": "function_call", "name": "get_weather", "content": "{}"},
        {"role": "assistant", "content": "Assistant here"},
        {"role": "user", "name": "Orla", "content": "ok", "label": "joy"},
    ]
    assert build(write("a.jsonl", [turns])).values("context", "response") == [
        (["Call [name]. Get the Weather"], "Assistant here")
    ]
