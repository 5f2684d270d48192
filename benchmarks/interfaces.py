"""The starter's other interfaces, on small and large inputs.

    python benchmarks/interfaces.py --data CORPUS [--jobs NAME ...]

`log` compares `predict` and `rank` with the stock model, `start` times a whole command, and `calls` the rest.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from fastapi.testclient import TestClient
from harness import isolated, peak_memory, seconds
from torch.nn.utils.rnn import pad_sequence
from transformers import set_seed
from workloads import validation_rows

from emoelicitor_cli.labeller import load_labeller
from emoelicitor_cli.loading import quieten
from emoelicitor_cli.web.server import build_app
from modeling_emoelicitor import as_conversation
from modeling_emoelicitor.backbones import lower_layers
from modeling_emoelicitor.batching import batched
from modeling_emoelicitor.heads import pool
from modeling_emoelicitor.loading import open_checkpoint, open_pipeline
from modeling_emoelicitor.starter import path_of

STOCK_BATCH, RANKED = 8, 8
REACTION, MESSAGE = "happiness", "I failed my driving test again."
LABELLER = "cross-encoder/nli-MiniLM2-L6-H768"
Rows = list[dict[str, Any]]
Pairs = list[tuple[Any, str]]


def _seconds_of_work(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    if "'distress'" in str(call()):
        raise RuntimeError("A conversation got the fixed reply for distress, which takes no time. Use another corpus.")
    return time.perf_counter() - began


def _pairs(rows: Rows) -> tuple[Pairs, Pairs]:
    """A log's replies after their contexts; and a few of its contexts, each with several replies to rank."""
    log = [(as_conversation(row["context"]), row["response"]) for row in rows]
    return log, [(part[0][0], reply) for part in batched(log[len(log) // 2 :], RANKED) for _, reply in part]


def our_log(model: str, rows: Rows) -> tuple[list[float], list[list[float]]]:
    elicit, (log, choices), found = open_pipeline(model, "cpu"), _pairs(rows), []
    elicit.rank(MESSAGE, ["Oh no."], REACTION)
    times = [seconds(lambda: found.extend(elicit.predict(*map(list, zip(*log, strict=True)))))]
    groups = [(part[0][0], [reply for _, reply in part]) for part in batched(choices, RANKED)]
    times.append(_seconds_of_work(lambda: [elicit.rank(*group, REACTION) for group in groups]))
    by_label = ({item["label"]: item["score"] for item in items} for items in found)
    return times, [[scores[label] for label in elicit.reactions] for scores in by_label]


@torch.inference_mode()
def stock_log(model: str, rows: Rows) -> tuple[list[float], list[list[float]]]:
    """The stock layers up to the one that the head reads, in bfloat16 batches sorted by length. It checks no safety."""
    opened: Any = open_checkpoint(model, dtype=torch.bfloat16)
    (elicitor, tokenizer), found = opened, dict[int, list[float]]()
    body = lower_layers(elicitor.backbone, elicitor.config.reaction_layer)

    def read(pairs: Pairs) -> None:
        examples = [tokenizer.encode_example(tokenizer.encode_context(chat), reply) for chat, reply in pairs]
        for batch in batched(sorted(enumerate(examples), key=lambda item: len(item[1]["labels"])), STOCK_BATCH):
            # With padding on the right, causal attention needs no mask.
            ids, labels = (
                pad_sequence([torch.tensor(row[name]) for _, row in batch], True, filler)
                for name, filler in (("input_ids", 0), ("labels", -100))
            )
            states, predicting = body(ids[:, :-1], use_cache=False).last_hidden_state, labels[:, 1:] >= 0
            scores = elicitor.reaction_head(pool(states[predicting], predicting.sum(1))).softmax(-1)
            found.update(zip((number for number, _ in batch), scores.tolist(), strict=True))

    log, choices = _pairs(rows)
    read([(as_conversation([MESSAGE]), "Oh no.")])
    ranking = seconds(read, choices)
    return [seconds(read, log), ranking], [found[number] for number in range(len(log))]


def log(model: str, rows: Rows, count: int) -> None:
    (our_times, ours), (stock_times, stock) = (isolated(run, model, rows[:count])[0] for run in (our_log, stock_log))
    print("| Replies a second | Stock | Ours | Ratio |\n|---|--:|--:|--:|")
    for name, replies, our, their in zip(("predict", "rank"), (count, count // 2), our_times, stock_times, strict=True):
        print(f"| `{name}`, {replies} replies | {replies / their:.2f} | {replies / our:.2f} | {their / our:.2f} |")
    differences = [max(abs(a - b) for a, b in zip(*pair, strict=True)) for pair in zip(ours, stock, strict=True)]
    same = sum(a.index(max(a)) == b.index(max(b)) for a, b in zip(ours, stock, strict=True))
    print(f"The same top label: {same} of {count}. A reply's largest change of a probability: ", end="")
    print(f"{sum(differences) / count:.4f} on average, {max(differences):.4f} at most.")


def _run(*command: object) -> None:
    subprocess.run([*map(str, command)], check=True, capture_output=True)


def warm_reply(model: str) -> float:
    elicit = open_pipeline(model, "cpu")
    elicit.rank("Hello", ["Hi"], REACTION)
    set_seed(0)
    return seconds(lambda: elicit(MESSAGE, reaction=REACTION))


def start(model: str, rows: Rows, count: int) -> None:
    imports = seconds(_run, sys.executable, "-c", "import torch; from transformers import AutoModel, pipeline")
    reply = isolated(warm_reply, model)[0]
    command = seconds(_run, sys.executable, "-m", "emoelicitor_cli", "reply", MESSAGE, "--seed", 0, "--model", model)
    print(f"Importing torch and transformers: {imports:.1f} s. One reply, once loaded: {reply:.1f} s.")
    print(f"`emoelicitor reply`: {command:.1f} s, {command / (imports + reply):.2f} times their sum.")


def _calls(model: str, rows: Rows) -> None:
    elicit, (log, _) = open_pipeline(model, "cpu"), _pairs(rows[200:])
    client, replies = TestClient(build_app(elicit), "http://localhost"), [reply for _, reply in log]
    long_chat = as_conversation([*replies[:40], MESSAGE])
    elicit.rank("Hello", ["Hi"], REACTION)
    set_seed(0)

    def post(route: str, **body: Any) -> None:
        client.post(f"/api/{route}", json=body).raise_for_status()

    ask = partial(elicit, reaction=REACTION)
    calls: dict[str, Callable[[], Any]] = {
        "`predict`, one reply": partial(elicit.predict, *log[0]),
        "The same over HTTP, for another conversation": partial(
            post, "predict", messages=as_conversation([MESSAGE]), reply=replies[0]
        ),
        "`rank`, 2 replies": partial(elicit.rank, log[10][0], replies[:2], REACTION),
        "`rank`, 32 replies": partial(elicit.rank, log[20][0], replies[:32], REACTION),
        "A reply after 41 turns": partial(ask, long_chat),
        "The next reply in that chat": partial(ask, as_conversation([*replies[:40], MESSAGE, "Oh no.", "Yes, again."])),
        "A reply for each of the reactions": partial(elicit, MESSAGE, reaction=elicit.reactions),
        "`draft=`, the first": partial(ask, "Is my wheel done?", draft="No. Friday, 30 euros."),
        "`draft=`, a later one": partial(ask, "Where is my parcel?", draft="Lost. We resend it on Monday."),
    }
    print("| Call | Seconds | Peak GB so far |\n|---|--:|--:|")
    for name, call in calls.items():
        print(f"| {name} | {_seconds_of_work(call):.2f} | {peak_memory():.1f} |", flush=True)


def _labelling(rows: Rows) -> None:
    classify = load_labeller(LABELLER, ["happy", "sad", "angry", "neutral"]).classify
    for count in (10, 200):
        print(f"The labeller, {count} turns: {seconds(classify, [row['response'] for row in rows[:count]]):.2f} s")


def calls(model: str, rows: Rows, count: int) -> None:
    isolated(_calls, model, rows)
    isolated(_labelling, rows)
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(__file__).parent.parent / "examples" / "sample_conversations.jsonl"
        took = seconds(_run, sys.executable, "-m", "emoelicitor_cli", "build", sample, "--output", Path(folder, "out"))
    print(f"`emoelicitor build` of the sample conversations: {took:.1f} s")


def main() -> None:
    jobs = {"log": log, "start": start, "calls": calls}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="a corpus")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--model", default="starter")
    parser.add_argument("--replies", type=int, default=48, help="in the log")
    options = parser.parse_args()
    quieten()
    model, rows = isolated(path_of, options.model)[0], isolated(validation_rows, options.data)[0]
    for name in options.jobs:
        jobs[name](model, rows, options.replies)


if __name__ == "__main__":
    main()
