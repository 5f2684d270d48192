from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
NEWS = "My sourdough came out flat as a plate again"
JOKE = "You could sell it as a roof tile instead"
PRAISE = "That is the best idea I heard all week"
PARCEL = (["My parcel is late."], "I refunded it.", "Thank you!", "pleased")


def laughed(reply, context=NEWS):
    return [([context], reply, f"{PRAISE} 😂", "😂")]


@pytest.mark.parametrize(
    ("name", "options", "examples"),
    [
        ("whatsapp.txt", {}, laughed(f"{JOKE} The shed could do with one anyway")),
        ("telegram.json", {}, laughed("You could sell it as a roof tile, I suppose")),
        ("messenger_order.json", {}, laughed(JOKE, f"{NEWS} 😭")),
        ("messenger_order.json", {"order_column": "timestamp_ms"}, laughed(JOKE, f"{NEWS} 😭")),
        ("messenger_order.json", {"format": "json"}, laughed(JOKE, f"{NEWS} 😭")),
        ("messenger_mojibake.json", {}, laughed("You could sell it to the café as a tile")),
        ("discord_reaction.json", {}, [([NEWS], JOKE, PRAISE, "😂")]),
        ("slack_export", {}, laughed(f"{JOKE} see [link] in #baking")),
        (
            "sharegpt_tools.jsonl",
            {},
            laughed("No rain at all, so pack the big blanket", "Will it rain on my picnic tomorrow afternoon"),
        ),
        ("convokit_meta.jsonl", {"label_column": "meta.emotion"}, [([NEWS], JOKE, PRAISE, "joy")]),
        ("dailydialog_hub.parquet", {}, [(["I'm late again."], "Take my bike.", "Oh, thank you!", "happiness")]),
        (
            "empathetic_quote.csv",
            {"label_column": "context"},
            [
                (["I fixed the gate myself."], "Look at you!", "It took hours.", "proud"),
                (["My bus left early."], '"Early" is a first for that line.', "I had to walk.", "annoyed"),
            ],
        ),
        ("newest_first.csv", {}, [PARCEL]),
        ("newest_first.csv", {"order_column": "timestamp"}, [PARCEL]),
        (
            "two_exports.csv",
            {},
            [(["Is the soup vegan?"], "It has ham in it.", "The menu said it was.", "annoyed"), PARCEL],
        ),
        (
            "personal_data.jsonl",
            {},
            [
                (
                    ["Call me on [phone], my card is [card] and my IBAN is [iban]."],
                    "Reset it at [link] and we can meet @5pm. Order 20481 is 3 boxes @20 each.",
                    "Thanks!",
                    "pleased",
                )
            ],
        ),
    ],
)
def test_each_case_gives_its_rows(build, name, options, examples):
    built = build(CASES / name, **options)
    assert built.examples == examples
    assert built.report.malformed == 0


def test_a_sibling_comment_is_no_reaction(build):
    with pytest.raises(ValueError, match=r"no row.*fewer than three turns: 1"):
        build(CASES / "convokit_siblings.jsonl")


def test_an_option_that_an_export_cannot_follow_is_refused(build):
    with pytest.raises(ValueError, match="read as whatsapp, which has no use for --order-column sent"):
        build(CASES / "whatsapp.txt", order_column="sent")
