"""Generation contenders. All write exactly 20 tokens a row, and the time includes reading the prompt."""

import itertools
from dataclasses import dataclass
from statistics import mean
from typing import Any

import ctranslate2
import torch
from harness import Timing, time_calls
from transformers import AutoModelForCausalLM, AutoTokenizer
from workloads import SMOLLM, Workload, weight_counts

from modeling_emoelicitor import as_conversation, starter_checkpoint
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import PAPER_DECODING

NEW_TOKENS = 20
LENGTH: dict[str, Any] = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
TOP_K = 50


@dataclass
class Job:
    model: str
    calls: int
    conversations: int = 1
    reactions: int = 1
    guided_candidates: int = 0

    @property
    def replies(self) -> int:
        return self.conversations * self.reactions * (self.guided_candidates or 1)

    @property
    def rows(self) -> int:
        return self.replies * (2 if self.guided_candidates else 1)

    def inputs(self, work: Workload) -> list[list[Any]]:
        batches = work.batches(self.conversations, self.calls + 1)
        return [[as_conversation(row["context"]) for row in batch] for batch in batches]

    def time(self, work: Workload, call: Any) -> Timing:
        return time_calls(call, self.inputs(work), self.replies * NEW_TOKENS)

    def prompts(self, tokenizer: Any, chats: list[Any], **options: Any) -> Any:
        """For a guided job, a second prompt stands in for the label-free one."""
        reactions = tokenizer.reactions[: 2 if self.guided_candidates else self.reactions]
        return tokenizer.apply_chat_template(
            [chat for chat in chats for _ in reactions],
            reaction=reactions * len(chats),
            add_generation_prompt=True,
            **options,
        )


def our_pipeline(work: Workload, job: Job, dtype: str, model: str | None = None) -> Timing:
    elicit = open_pipeline(work.folder / (model or job.model), "cpu", dtype)
    options = PAPER_DECODING
    if job.guided_candidates:
        options = {"num_candidates": job.guided_candidates, "guidance_scale": 3, "top_k": TOP_K}
        options["num_replies"] = job.guided_candidates
    timing = job.time(
        work, lambda chats: elicit(chats, reaction=elicit.reactions[: job.reactions], **options, **LENGTH)
    )

    # At best each context is read once, and a step takes as long as its arithmetic or reading the weights does.
    layers, output = weight_counts(elicit.model)
    flops, size = work.limits[elicit.compute_dtype], elicit.compute_dtype.itemsize
    context = mean(sum(len(elicit.tokenizer.encode_context(chat)) for chat in chats) for chats in job.inputs(work)[1:])
    step = (layers + output) * max(2 * job.rows / flops, size / work.limits["memory"])
    timing.limit = job.replies * NEW_TOKENS / (2 * layers * context / flops + NEW_TOKENS * step)
    return timing


def starter_reply(work: Workload, job: Job) -> Timing:
    """Replies a second, with default settings and replies of their natural length."""
    elicit = open_pipeline(starter_checkpoint(), "cpu")
    reactions = itertools.cycle(elicit.reactions)
    return time_calls(lambda chats: elicit(chats, reaction=next(reactions)), job.inputs(work), 1)


def stock_reply(work: Workload, job: Job) -> Timing:
    """The stock backbone's greedy reply, held to the mean length of the starter's, since its own run far longer."""
    elicit = open_pipeline(starter_checkpoint(), "cpu")
    replies = elicit([chats[0] for chats in job.inputs(work)], reaction=elicit.reactions, do_sample=False)
    tokens = round(mean(len(elicit.tokenizer.encode(item["reply"])) + 1 for items in replies for item in items))
    model = AutoModelForCausalLM.from_pretrained(str(elicit.model.config.base_model))

    def call(chats: list[Any]) -> None:
        ids = job.prompts(elicit.tokenizer, chats, return_tensors="pt")["input_ids"]
        model.generate(ids, attention_mask=torch.ones_like(ids), min_new_tokens=tokens, max_new_tokens=tokens)

    return time_calls(call, job.inputs(work), 1)


def our_generate(work: Workload, job: Job) -> Timing:
    elicit = open_pipeline(work.folder / job.model, "cpu", "float32")
    encode = lambda chats: job.prompts(elicit.tokenizer, chats, return_tensors="pt")  # noqa: E731
    return job.time(work, lambda chats: elicit.model.generate(**encode(chats), **LENGTH))


def stock_generate(work: Workload, job: Job, dtype: torch.dtype) -> Timing:
    tokenizer = AutoTokenizer.from_pretrained(work.folder / job.model)
    xlnet = job.model == "xlnet"  # which takes bfloat16 only through autocast
    model = AutoModelForCausalLM.from_pretrained(
        work.folder / "stock-xlnet" if xlnet else SMOLLM, dtype=torch.float32 if xlnet else dtype
    )
    sampling = {"do_sample": True, "top_k": TOP_K, "num_return_sequences": job.guided_candidates}

    def call(chats: list[Any]) -> None:
        inputs = job.prompts(tokenizer, chats, return_tensors="pt")
        del inputs["token_type_ids"]
        with torch.autocast("cpu", torch.bfloat16, xlnet and dtype == torch.bfloat16):
            model.generate(**inputs, **LENGTH, **(sampling if job.guided_candidates else {}))

    return job.time(work, call)


def ctranslate(work: Workload, job: Job, compute_type: str) -> Timing:
    tokenizer = AutoTokenizer.from_pretrained(work.folder / job.model)
    generator = ctranslate2.Generator(
        str(work.folder / "ctranslate2"), compute_type=compute_type, intra_threads=torch.get_num_threads()
    )
    options = {"min_length": NEW_TOKENS, "max_length": NEW_TOKENS, "include_prompt_in_result": False}
    if job.guided_candidates:
        options.update(sampling_topk=TOP_K, num_hypotheses=job.guided_candidates)

    def call(chats: list[Any]) -> None:
        prompts = [tokenizer.convert_ids_to_tokens(ids) for ids in job.prompts(tokenizer, chats)["input_ids"]]
        # Its own way to read a common context once.
        shared = len(tokenizer.encode_context(chats[0])) if len(prompts) > 1 else 0
        results = generator.generate_batch(
            [prompt[shared:] for prompt in prompts],
            static_prompt=prompts[0][:shared],
            cache_static_prompt=False,
            **options,
        )
        if [len(ids) for result in results for ids in result.sequences_ids] != [NEW_TOKENS] * job.rows:
            raise RuntimeError("CTranslate2 did not write the tokens that it is credited with.")

    return job.time(work, call)
