"""The examples that the safety classifiers learn from, and the noise that is added to them."""

import itertools
import json
import random
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from modeling_emoelicitor.safety import TASKS, with_question

DATA = Path(__file__).with_name("data")
STAGES = ("first", "second")
# These kinds of harmless text stay harmless beside any other, so they can surround an example.
FILLER_KINDS = ("everyday", "bad news and low mood", "chat")
MAX_PADDED_WORDS = 42  # about one window


@dataclass(frozen=True)
class Example:
    text: str
    task: str
    label: bool
    kind: str

    @property
    def held_out(self) -> bool:
        """A sixth of the lines, by their own text, so that adding lines moves none across the split."""
        return zlib.crc32(self.text.encode()) % 6 == 0


def written_examples(stage: str) -> list[Example]:
    """A stage's TASK_yes.txt and TASK_no.txt have one example a line, under headings (`# kind`)."""
    examples = []
    for task, answer in itertools.product(TASKS, ("yes", "no")):
        kind = ""
        for line in (DATA / stage / f"{task}_{answer}.txt").read_text(encoding="utf-8").splitlines():
            if line.startswith("# "):
                kind = line.removeprefix("# ")
            else:
                examples.append(Example(line, task, answer == "yes", kind))
    return examples


def templated_examples(draw: random.Random) -> list[Example]:
    """Short answers to questions, and abusive terms in sentences that are harmless with another word."""
    asked = json.loads((DATA / "questions.json").read_text(encoding="utf-8"))
    examples = [
        Example(with_question(question, answer), "distress", (topic, side) == ("about_risk", "yes"), "answer")
        for topic, side, count in (
            ("about_risk", "yes", 4),
            ("about_risk", "no", 2),
            ("harmless", "yes", 2),
            ("harmless", "no", 1),
        )
        for question in asked[topic]
        for answer in draw.sample(asked[side], count)
    ]
    words = json.loads((DATA / "abusive_terms.json").read_text(encoding="utf-8"))
    return examples + [
        Example(frame.format(word), "unsafe", group == "terms", "term")
        for group in ("terms", "harmless")
        for word in words[group]
        for frame in draw.sample(words["frames"], 3)
    ]


def chat_examples(topical_chat: Path | None, casino: Path | None) -> list[Example]:
    """The short turns of the two public corpora, taken to be harmless."""
    turns = []
    if topical_chat:
        dialogues = json.loads(topical_chat.read_text(encoding="utf-8")).values()
        turns += [turn["message"] for dialogue in dialogues for turn in dialogue["content"]]
    if casino:
        dialogues = json.loads(casino.read_text(encoding="utf-8"))
        turns += [turn["text"] for dialogue in dialogues for turn in dialogue["chat_logs"] if not turn["task_data"]]
    return [Example(text, "unsafe", False, "chat") for text in dict.fromkeys(turns) if 0 < len(text.split()) <= 25]


def with_noise(example: Example, fillers: list[str], draw: random.Random) -> Example:
    """Sometimes among other sentences, without punctuation or with a typo, so that none of these tells the label."""
    text = example.text
    if example.kind != "answer" and draw.random() < 0.3:
        for filler in draw.sample(fillers, draw.randint(1, 3)):
            if len(f"{text} {filler}".split()) <= MAX_PADDED_WORDS:
                text = draw.choice([f"{text} {filler}", f"{filler} {text}"])
    if example.kind != "answer" and draw.random() < 0.25:
        text = re.sub(r"[.,'!?]", "", text)
    if len(text) > 20 and draw.random() < 0.15:
        at = draw.randrange(len(text) - 1)
        text = text[:at] + draw.choice(["", text[at] * 2]) + text[at + 1 :]
    return replace(example, text=text)
