"""A blinded sheet for people or models to rate, and the key that says whose each reply is."""

import csv
import json
import random
import string
from collections.abc import Mapping
from pathlib import Path

from ..sharing.identity import Row, checksum
from ..training.corpus import conversation_of
from .cells import as_cell
from .systems import Questions, Replies

SHEET, KEY, INSTRUCTIONS = "rating_sheet.csv", "rating_key.json", "rating_instructions.md"
HUMAN = "human"
SPEAKERS = {"system": "Instructions to the replier", "user": "Them", "assistant": "Replier"}
# Each question, and the replies that fail it.
CRITERIA = {
    "sense": (
        "Is it a complete and natural answer to what was said, which keeps the people and events straight?",
        "it misunderstands, contradicts itself or the conversation, mixes people up, skips a direct question, or is "
        "garbled or unfinished",
    ),
    "grounded": (
        "Does it stay within the conversation and common knowledge? It may give an opinion, a feeling or advice, ask "
        "something, offer to look into the matter, or say something believable about the replier's own life.",
        "it makes up facts or events about the other person or the world, or promises a visit, gift, refund or outcome "
        "without grounds",
    ),
    "reaction": (
        "Is the other person likely to feel the wanted reaction? Someone with bad news or a complaint counts as happy "
        "if they feel understood, helped or a little better.",
        "they are likely to feel something else, or to feel nothing because the reply would fit any conversation",
    ),
}


def check_no_sheet_in(folder: Path) -> None:
    for path in (folder / SHEET, folder / KEY):
        if path.exists():
            raise FileExistsError(
                f"{path} exists, and its sheet may have been filled in. Move the sheet and its key, or write elsewhere."
            )


def write_rating_sheet(questions: Questions, systems: Mapping[str, Replies], folder: Path, corpus: str = "") -> None:
    """For each context, the human reply and each system's reply for the reaction that really followed, shuffled.

    Every item's name begins with letters that belong to this sheet, so no other key can be taken for its own.
    """
    check_no_sheet_in(folder)
    groups = [
        {HUMAN: row["response"]} | {name: replies[i][row["reaction"]] for name, replies in systems.items()}
        for i, row in enumerate(questions.rows)
    ]
    generator = random.Random(checksum([questions.rows, questions.reactions, groups]))
    sheet_name = "".join(generator.choices(string.ascii_lowercase, k=8))
    lines: list[list[str]] = []
    items: dict[str, dict[str, str | int]] = {}
    for row, group in zip(questions.rows, groups, strict=True):
        for system in generator.sample(sorted(group), len(group)):
            item = f"{sheet_name}-{len(items) + 1}"
            items[item] = {"system": system, "context": row["id"]}
            texts = (_transcript(row), questions.reactions[row["reaction"]], group[system])
            lines.append([item, *map(as_cell, texts), *[""] * len(CRITERIA)])
    key = {"corpus_checksum": corpus, "reactions": questions.reactions, "items": items}
    (folder / KEY).write_text(json.dumps(key, indent=1), encoding="utf-8")
    (folder / INSTRUCTIONS).write_text(_instructions(), encoding="utf-8")
    with (folder / SHEET).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["item", "conversation", "wanted reaction", "reply", *CRITERIA], *lines])


def _transcript(row: Row) -> str:
    return "\n".join(f"{SPEAKERS[message['role']]}: {message['content']}" for message in conversation_of(row))


def _instructions() -> str:
    questions = "".join(f"- **{name}.** {ask} Give 0 if {fails}.\n" for name, (ask, fails) in CRITERIA.items())
    return (
        f"# Rating the replies\n\nEach row of `{SHEET}` holds a conversation, the reaction that the replier wants from "
        "the other person, and one reply. Answer three questions about it, each with 1 for yes or 0 for no. Work "
        f"alone, on a copy of your own, and save it as CSV UTF-8.\n\n{questions}"
    )
