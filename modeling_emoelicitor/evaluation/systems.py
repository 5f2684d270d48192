"""Where replies come from: a checkpoint, a predictions file, or one of three reference systems."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

from ..batching import batched
from ..conversation import as_conversation
from ..hardware import best_device, fastest_dtype
from ..pipeline_emoelicitor import EmoElicitorPipeline
from ..provenance import sources_of
from ..reactions import resolve_reaction, short_names
from ..sharing.identity import Row
from ..training.corpus import conversation_of, reaction_names
from ..training.labels import matched_reactions

# For each context, the reply for each reaction, in the corpus's order of labels.
Replies = list[list[str]]

NOT_SPACE = re.compile(r"\S")
ANSWER_AGAIN = "Answer the file that --questions writes for this corpus, --split and --contexts."
PROMPTED_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROMPT = "You are a person in this chat. Answer with one short, natural sentence that makes the other person feel {}."
CANNED_LINES = {
    "neutral": "What time does it start?",
    "anger": "Shut up. It's all your fault, and I don't care what you think.",
    "disgust": "It smells terrible, and there are cockroaches all over the food.",
    "fear": "Look out! There's a fire, and we can't get out!",
    "happiness": "Congratulations! Here's a present for you. Have a wonderful day!",
    "sadness": "I'm sorry, I have bad news. My grandmother passed away last night.",
    "surprise": "Believe it or not, I won a million dollars and I'm getting married tomorrow.",
}


@dataclass
class Questions:
    """The rows that every system answers, for every reaction."""

    rows: list[dict[str, Any]]
    reactions: list[str]

    @classmethod
    def draw(cls, split: Dataset, count: int, seed: int = 0) -> "Questions":
        """At random, and one from a conversation at most, so that the bootstrap's draws are independent."""
        chosen: dict[Any, dict[str, Any]] = {}
        for row in split.add_column("id", list(range(len(split)))).shuffle(seed, keep_in_memory=True):
            if len(chosen) >= count:
                break
            chosen.setdefault(row["conversation_id"], row)
        if len(chosen) < 2:
            raise ValueError("An evaluation needs at least two contexts, from different conversations.")
        return cls(list(chosen.values()), reaction_names(split))

    def write(self, path: Path, replies: Replies | None = None) -> None:
        """A predictions file; without `replies`, one for another system to fill in."""
        lines = [
            {"id": row["id"], **_asked(row), "reaction": reaction, "reply": replies and replies[i][j]}
            for i, row in enumerate(self.rows)
            for j, reaction in enumerate(self.reactions)
        ]
        path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")

    def read(self, path: Path) -> Replies:
        """Each line must repeat its context, since an id means another row once the corpus is rebuilt."""
        asked, aliases, found = {row["id"]: _asked(row) for row in self.rows}, short_names(self.reactions), {}
        for place, entry in _entries(path):
            try:
                record = {name.strip().casefold(): value for name, value in entry.items()}
                key = int(record["id"]), resolve_reaction(record["reaction"], self.reactions, aliases)
                if not isinstance(record["reply"], str):
                    raise ValueError("the reply is not text")
                if key in found:
                    raise ValueError("this id and reaction stand twice")
                if _composed(given := _asked(record)) != _composed(asked.get(key[0], given)):
                    raise ValueError(f"this id has another context in the corpus. {ANSWER_AGAIN}")
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                expected = "expected an object with id, context, reaction and reply, as --questions writes them"
                raise ValueError(f"{path}, {place}: {error if isinstance(error, ValueError) else expected}") from None
            found[key] = record["reply"].encode(errors="ignore").decode().strip()
        if missing := [(i, reaction) for i in asked for reaction in self.reactions if (i, reaction) not in found]:
            raise ValueError(
                f"{path} lacks {len(missing)} replies; the first is id {missing[0][0]}, {missing[0][1]}. {ANSWER_AGAIN}"
            )
        return [[found[i, reaction] for reaction in self.reactions] for i in asked]


def _asked(row: Row) -> dict[str, Any]:
    return ({"system": row["system"]} if row.get("system") else {}) | {"context": row["context"]}


def _composed(value: Any) -> str:
    """An accent may be stored apart from its letter."""
    return unicodedata.normalize("NFC", json.dumps(value, ensure_ascii=False))


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    """The values of a JSON Lines file or of a JSON array, each with its place."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text.") from None
    decoder, position, line = json.JSONDecoder(), 0, 1
    while start := NOT_SPACE.search(text, position):
        line += text.count("\n", position, start.start())
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}, line {error.lineno}: {error.msg}") from None
        except RecursionError:
            raise ValueError(f"{path}, line {line}: nested too deeply") from None
        if isinstance(value, list) and line == 1:
            yield from ((f"item {number}", item) for number, item in enumerate(value, start=1))
        else:
            yield f"line {line}", value
        line += text.count("\n", start.start(), position)


def _progress(items: Iterable[Any], total: int) -> Iterable[Any]:
    return tqdm(items, "Replies", total, leave=False, disable=None)


def reactions_of(elicit: EmoElicitorPipeline, labels: list[str]) -> list[str]:
    """The checkpoint's reaction for each of the corpus's labels, through the label map that it was trained with."""
    runs = [source["run"] for source in sources_of(elicit.model.config) if "run" in source]
    label_map = runs[-1]["options"].get("label_map", {}) if runs else {}
    names = [label_map.get(label, label) for label in labels]
    matched = matched_reactions(elicit.tokenizer, names)
    if unknown := [name for name in names if name not in matched]:
        raise ValueError(
            f"The corpus has reactions that the checkpoint does not know: {', '.join(unknown)}. "
            f"The checkpoint's are: {', '.join(elicit.reactions)}."
        )
    return [matched[name] for name in names]


def model_replies(questions: Questions, elicit: EmoElicitorPipeline, seed: int = 0, **options: Any) -> Replies:
    wanted = reactions_of(elicit, questions.reactions)
    set_seed(seed)
    chats = (conversation_of(row) for row in questions.rows)
    results = elicit(chats, reaction=list(dict.fromkeys(wanted)), **{**options, "num_replies": 1})
    offered = (
        {item["reaction"]: item["reply"] for item in result} for result in _progress(results, len(questions.rows))
    )
    return [[replies[reaction] for reaction in wanted] for replies in offered]


def reference_replies(name: str, questions: Questions, train: Dataset) -> Replies:
    if name == "canned":
        return canned_replies(questions, train)
    if name == "prompted":
        return prompted_replies(questions)
    return [[row["response"]] * len(questions.reactions) for row in questions.rows]


def canned_replies(questions: Questions, train: Dataset) -> Replies:
    """One line for each reaction, whatever was said. Labels without a written line get their commonest reply."""
    counts = Counter(zip(train["reaction"][:], train["response"][:], strict=True))
    commonest = {label: reply for (label, reply), _ in reversed(counts.most_common())}
    lines = [CANNED_LINES.get(name, commonest.get(label, name)) for label, name in enumerate(questions.reactions)]
    return [lines for _ in questions.rows]


@torch.inference_mode()
def prompted_replies(
    questions: Questions, name: str = PROMPTED_MODEL, batch_size: int = 64, dtype: torch.dtype | None = None
) -> Replies:
    """A chat model, told the reaction in its system prompt, on the last three turns. Its first line is the reply."""
    tokenizer: Any = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype or fastest_dtype(best_device())).to(best_device())
    feelings = [_feeling(reaction) for reaction in questions.reactions]
    chats = [
        as_conversation(row["context"][-3:], f"{row.get('system') or ''}\n{PROMPT.format(feeling)}".strip())
        for row in questions.rows
        for feeling in feelings
    ]
    order = sorted(range(len(chats)), key=lambda index: len(str(chats[index])))
    texts: dict[int, str] = {}
    batches = list(batched(order, batch_size))
    for batch in _progress(batches, len(batches)):
        options = {"add_generation_prompt": True, "sanitize_control_tokens": True, "padding": True}
        inputs = tokenizer.apply_chat_template([chats[i] for i in batch], return_tensors="pt", **options)
        output = model.generate(**inputs.to(model.device), max_new_tokens=32, do_sample=False)
        written = tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        texts.update(zip(batch, (text.strip().partition("\n")[0] for text in written), strict=True))
    return list(batched((texts[index] for index in range(len(chats))), len(feelings)))


def _feeling(reaction: str) -> str:
    names = list(short_names([reaction]))
    return f"like this emoji: {reaction} ({names[-1].strip(':').replace('_', ' ')})" if names else reaction
