"""The starter against OpenVINO GenAI and llama.cpp on its backbone, at 8 and 4 bits: speed, and what it costs.

    python benchmarks/engines.py {speed,perplexity} --data CORPUS --gguf FOLDER

The folder holds Q8_0.gguf and Q4_0.gguf. docs/performance.md says how to make them.
"""

import argparse
import json
import math
import subprocess
import sys
from dataclasses import dataclass
from itertools import cycle, groupby, islice, product
from operator import itemgetter
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from harness import gigabytes, isolated, seconds
from peers import ENGINES, TEMPERATURE, TOP_K
from transformers import AutoModelForCausalLM, set_seed
from workloads import validation_rows

from emoelicitor_cli.loading import quieten
from modeling_emoelicitor import EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.conversation import Conversation
from modeling_emoelicitor.loading import open_config, open_pipeline
from modeling_emoelicitor.starter import path_of
from modeling_emoelicitor.writing import Written

BITS = {8: "Q8_0.gguf", 4: "Q4_0.gguf"}
CANDIDATES, NEW_TOKENS, SYSTEM_TOKENS = (1, 8, 32, None), 24, 300
REACTION = "happiness"


@dataclass
class Call:
    chat: Conversation
    candidates: int | None  # None is the checkpoint's default, with replies of their natural length
    job: str | None  # None warms up


def system_message(tokenizer: EmoElicitorTokenizer) -> str:
    text, parts = "You work at a bike shop.", cycle(["wheel", "chain", "brake", "saddle", "gear", "tyre", "lamp"])
    while len(tokenizer.framing.text_ids(text)) < SYSTEM_TOKENS:
        text += f" A {next(parts)} repair of kind {len(text) % 9} costs {len(text) % 70 + 10} euros and takes a week."
    return text


def plan(tokenizer: EmoElicitorTokenizer, rows: list[dict[str, Any]], repeats: int) -> list[Call]:
    """No conversation comes twice. A system message has been seen once, as a server's has."""
    contexts, calls = (row["context"] for row in rows), []
    for system in (None, system_message(tokenizer)):
        calls.append(Call(as_conversation(next(contexts), system), 8, None))
        for candidates, _ in product(CANDIDATES, range(repeats)):
            job = f"{candidates or 'default'}{', system' if system else ''}"
            calls.append(Call(as_conversation(next(contexts), system), candidates, job))
    return calls


def ours(model: str, calls: list[Call]) -> tuple[list[float], list[float], list[tuple[list[int], int, int]]]:
    """The seconds of each whole call and of its writing, and the same work for a peer: prompt, candidates, tokens."""
    elicit, written = open_pipeline(model, "cpu"), list[Written]()
    tokenizer, write, writing = elicit.tokenizer, elicit._write, list[float]()

    def recording(*arguments: Any) -> Any:
        writing.append(seconds(lambda: written.extend(write(*arguments))))
        return written

    elicit._write = recording  # type: ignore[method-assign, assignment]
    set_seed(0)
    times, work = [], []
    for call in calls:
        options: dict[str, Any] = {"reaction": REACTION}
        if call.candidates:
            tokens = NEW_TOKENS if call.job else 4
            options |= {"num_candidates": call.candidates, "approaches": {}, "temperature": TEMPERATURE, "top_k": TOP_K}
            options |= {"min_new_tokens": tokens, "max_new_tokens": tokens}
        written.clear()
        times.append(seconds(lambda: elicit(call.chat, **options)))  # noqa: B023
        if not call.candidates:  # a peer writes the mean length, from one prompt; ours waited for the longest
            tokens = round(mean(len(tokenizer.encode_reply(reply.text)) for reply in written))
        work.append(
            (tokenizer.encode_prompt(tokenizer.encode_context(call.chat), REACTION).input_ids, len(written), tokens)
        )
    return times, writing, work


def run_peer(engine: str, path: Path, **work: Any) -> dict[str, Any]:
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), engine, str(path)]
    result = subprocess.run(command, input=json.dumps(work), capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{engine} failed on {path}:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def speed(options: argparse.Namespace, tokenizer: EmoElicitorTokenizer, rows: list[dict[str, Any]]) -> None:
    calls = plan(tokenizer, rows, options.repeats)
    jobs = [job for job in dict.fromkeys(call.job for call in calls) if job]

    def show(name: str, times: list[float], memory: float) -> None:
        means = (mean(time for time, call in zip(times, calls, strict=True) if call.job == job) for job in jobs)
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in means)} | {memory:.1f} |", flush=True)

    (times, writing, work), memory = isolated(ours, options.model, calls)
    print("Prompt tokens, candidates and new tokens:", [(len(prompt), *rest) for prompt, *rest in work])
    print(f"| Seconds, by candidates | {' | '.join(jobs)} | Peak GB |\n|---|{'--:|' * (len(jobs) + 1)}")
    show("Ours, the whole call", times, memory)
    show("Ours, writing alone", writing, memory)
    for bits, engine in product(options.bits, options.peers):
        results = run_peer(engine, options.gguf / BITS[bits], calls=work)
        show(f"{engine}, {bits} bits", results["seconds"], gigabytes(results["peak_kilobytes"]))


@torch.inference_mode()
def our_log_probabilities(model: str, texts: list[list[int]]) -> list[list[float]]:
    with open_pipeline(model, "cpu").engine.running() as fast:
        view: Any = fast
        rows = (torch.tensor([text]) for text in texts)
        states = ((ids, view.decoder_states(ids, torch.ones_like(ids), ids >= 0, None)) for ids in rows)
        return [_of_next_tokens(view.word_logits(state), ids) for ids, state in states]


@torch.inference_mode()
def stock_log_probabilities(model: str, texts: list[list[int]]) -> list[list[float]]:
    stock = AutoModelForCausalLM.from_pretrained(open_config(model).base_model, dtype=torch.bfloat16)
    return [_of_next_tokens(stock(ids).logits, ids) for ids in (torch.tensor([text]) for text in texts)]


def _of_next_tokens(logits: torch.Tensor, ids: torch.Tensor) -> list[float]:
    return logits[0, :-1].float().log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].tolist()


def perplexity(options: argparse.Namespace, tokenizer: EmoElicitorTokenizer, rows: list[dict[str, Any]]) -> None:
    """Of whole conversations, after a short system message."""
    system, longest = "You are a person in a conversation.", sorted(rows, key=lambda row: len(row["context"]))[::-1]
    chats = (as_conversation(row["context"], system) for row in longest[: options.conversations])
    texts = [tokenizer.encode_context(chat).input_ids for chat in chats]
    skipped = len(tokenizer.encode_context(as_conversation(["a"], system))) - 1

    def flat(found: list[list[float]]) -> torch.Tensor:
        return torch.tensor([value for text in found for value in text[skipped:]])

    exact = flat(isolated(stock_log_probabilities, options.model, texts)[0])

    def show(name: str, found: list[list[float]]) -> None:
        losses = exact - flat(found)
        change, margin = math.expm1(losses.mean()), 1.96 * losses.std() / len(losses) ** 0.5
        print(f"| {name} | {change:+.2%} ± {margin:.2%} | {losses.abs().mean():.3f} |", flush=True)

    print(f"Perplexity of {len(exact):,} tokens in stock bfloat16: {math.exp(-exact.mean()):.3f}")
    print("| Engine | Change in perplexity | Mean change of a token's log-probability |\n|---|--:|--:|")
    show("Ours", isolated(our_log_probabilities, options.model, texts)[0])
    for bits, engine in product(options.bits, options.peers):
        show(f"{engine}, {bits} bits", run_peer(engine, options.gguf / BITS[bits], texts=texts)["log_probabilities"])


def one_row_a_conversation(data: str) -> list[dict[str, Any]]:
    groups = groupby(validation_rows(data), itemgetter("conversation_id"))
    return [(rows := list(group))[len(rows) // 2] for _, group in islice(groups, 200)]


def main() -> None:
    tasks = {"speed": speed, "perplexity": perplexity}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--data", required=True, help="a corpus")
    parser.add_argument("--gguf", required=True, type=Path)
    parser.add_argument("--model", default="starter", help="a checkpoint on the same backbone, left as it is")
    parser.add_argument("--peers", nargs="*", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--bits", nargs="+", type=int, choices=BITS, default=list(BITS))
    parser.add_argument("--repeats", type=int, default=3, help="conversations for each figure of speed")
    parser.add_argument("--conversations", type=int, default=10, help="for perplexity")
    options = parser.parse_args()
    quieten()
    options.model = isolated(path_of, options.model)[0]
    tokenizer = EmoElicitorTokenizer.from_pretrained(options.model)
    tasks[options.task](options, tokenizer, isolated(one_row_a_conversation, options.data)[0])


if __name__ == "__main__":
    main()
