"""What bfloat16 costs in perplexity, and how time and memory grow with the job.

python benchmarks/limits.py --data CORPUS --model CHECKPOINT [--model ...] [--stream-model SMALL_CHECKPOINT]
"""

import argparse
import itertools
import math
from typing import Any

import psutil
import torch
from harness import isolated, seconds
from torch.nn import functional as F

from emoelicitor_cli.loading import quieten
from modeling_emoelicitor.engine import choose_engine
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import PAPER_DECODING
from modeling_emoelicitor.training import EmoElicitorCollator, load_corpus
from modeling_emoelicitor.training.corpus import reaction_names

OPTIONS: dict[str, Any] = {**PAPER_DECODING, "min_new_tokens": 20, "max_new_tokens": 20}


def perplexities(name: str, data: str) -> list[float]:
    """Of 100 held-out replies, through the code that generation runs, in float32 and bfloat16."""
    elicit, rows = open_pipeline(name, dtype="float32"), load_corpus(data)["validation"].shuffle(0).take(100)
    collator = EmoElicitorCollator(elicit.tokenizer, elicit.model.config, reaction_names(rows))
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        losses = []
        with choose_engine(elicit.model, dtype).running() as model:
            for batch in (collator([row]) for row in rows):
                columns = (batch["labels"][0] >= 0).nonzero()[:, 0]
                ids, types = (batch[key][:, : columns[-1]] for key in ("input_ids", "token_type_ids"))
                logits = model(ids, token_type_ids=types, logits_to_keep=len(columns)).logits[0].float()
                losses += F.cross_entropy(logits, batch["labels"][0, columns], reduction="none").tolist()
        results.append(math.exp(sum(losses) / len(losses)))
    return results


def one_call(name: str, context_tokens: int, batch: int) -> float:
    elicit = open_pipeline(name)
    sentence = "We talked about the trip again now."  # eight tokens
    chats = [f"{index} {' '.join([sentence] * (context_tokens // 8))}" for index in range(batch)]
    elicit("Hello", reaction=elicit.reactions[0], **OPTIONS)
    return seconds(lambda: elicit(chats, reaction=elicit.reactions[0], batch_size=batch, **OPTIONS))


def stream(name: str) -> dict[int, float]:
    """Resident GB after so many conversations."""
    elicit = open_pipeline(name)
    chats = (f"I have {index} things to do" + ", and more" * (index % 20) for index in itertools.count())
    results = itertools.islice(elicit(chats, reaction=elicit.reactions[0], **PAPER_DECODING, max_new_tokens=8), 10_000)
    counts = (count for count, _ in enumerate(results, start=1) if count in (1000, 5000, 10_000))
    return {count: round(psutil.Process().memory_info().rss / 2**30, 2) for count in counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", action="append", required=True, help="growth is measured on the first")
    parser.add_argument("--stream-model")
    options = parser.parse_args()
    quieten()
    for name in options.model:
        exact, fast = isolated(perplexities, name, options.data)[0]
        print(f"{name}: perplexity {exact:.3f} in float32, {fast:.3f} in bfloat16 ({fast / exact - 1:+.2%})")
    for size in ((64, 8), (640, 8), (64, 80)):
        time, memory = isolated(one_call, options.model[0], *size)
        print(f"{size[1]} contexts of {size[0]} tokens: {time:.2f} s, {memory:.2f} GB")
    print("Resident GB in a stream:", isolated(stream, options.stream_model or options.model[0])[0])


if __name__ == "__main__":
    main()
