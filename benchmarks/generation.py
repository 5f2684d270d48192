"""XLNet's generation. All contenders write exactly 20 tokens a row, and the time includes reading the prompt."""

from collections.abc import Callable
from statistics import mean
from typing import Any

import torch
from harness import Timing, time_calls
from transformers import AutoModelForCausalLM, AutoTokenizer
from workloads import Workload, weight_counts

from modeling_emoelicitor import as_conversation
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import PAPER_DECODING

NEW_TOKENS = 20
LENGTH: dict[str, Any] = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}


def _batches(work: Workload, size: int, calls: int) -> list[list[Any]]:
    """The first, which warms up, is one conversation."""
    first, *timed = ([as_conversation(row["context"]) for row in batch] for batch in work.batches(size, calls + 1))
    return [first[:1], *timed]


def _time(work: Workload, size: int, calls: int, call: Callable[[list[Any]], Any]) -> Timing:
    return time_calls(call, _batches(work, size, calls), size * NEW_TOKENS)


def our_pipeline(work: Workload, size: int, calls: int, dtype: torch.dtype) -> Timing:
    elicit = open_pipeline(work.folder / "xlnet", "cpu", str(dtype).removeprefix("torch."))
    options = {"reaction": elicit.reactions[0], **PAPER_DECODING, **LENGTH}
    timing = _time(work, size, calls, lambda chats: elicit(chats, **options))

    # At best each context is read once, and a step takes as long as its arithmetic or reading the weights does.
    (layers, output), flops = weight_counts(elicit.model), work.limits[dtype]
    batches = _batches(work, size, calls)[1:]
    context = mean(sum(len(elicit.tokenizer.encode_context(chat)) for chat in chats) for chats in batches)
    step = (layers + output) * max(2 * size / flops, dtype.itemsize / work.limits["memory"])
    timing.limit = size * NEW_TOKENS / (2 * layers * context / flops + NEW_TOKENS * step)
    return timing


def stock_generate(work: Workload, size: int, calls: int, dtype: torch.dtype) -> Timing:
    tokenizer: Any = AutoTokenizer.from_pretrained(work.folder / "xlnet")
    model = AutoModelForCausalLM.from_pretrained(work.folder / "stock-xlnet")
    options = {"reaction": tokenizer.reactions[0], "add_generation_prompt": True, "return_tensors": "pt"}

    def call(chats: list[Any]) -> None:
        inputs = tokenizer.apply_chat_template(chats, **options)
        del inputs["token_type_ids"]
        with torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16):  # it takes bfloat16 in no other way
            model.generate(**inputs, **LENGTH)

    return _time(work, size, calls, call)
