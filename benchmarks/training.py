"""XLNet's training: the same loss and examples, with a fused Adam. The first step is left out of the rate.

Ours takes the examples in random order, and the stock model sorted by length, which spares it most padding.
"""

import time
from itertools import chain, pairwise
from typing import Any

import torch
from harness import Timing, time_calls
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, TrainerCallback
from transformers.trainer_callback import PrinterCallback
from workloads import Workload, weight_counts

from modeling_emoelicitor.batching import batched
from modeling_emoelicitor.branches import Sections
from modeling_emoelicitor.loading import open_checkpoint
from modeling_emoelicitor.training import (
    EmoElicitorCollator,
    EmoElicitorTrainer,
    EmoElicitorTrainingArguments,
)
from modeling_emoelicitor.training.cpu import prepare_cpu_for_training

BATCH_SIZE, STEPS = 15, 7
QUIET: dict[str, Any] = {
    "train_sampling_strategy": "sequential",
    "eval_strategy": "no",
    "save_strategy": "no",
    "load_best_model_at_end": False,
    "disable_tqdm": True,
}


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        self.times.append(time.perf_counter())

    on_train_begin = on_step_end


def step_times(model: Any, tokenizer: Any, arguments: EmoElicitorTrainingArguments, rows: list[Any]) -> list[float]:
    clock = Clock()
    trainer = EmoElicitorTrainer(model, arguments, processing_class=tokenizer, train_dataset=rows, callbacks=[clock])
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return [end - start for start, end in pairwise(clock.times)]


def sections_of(batch: dict[str, torch.Tensor]) -> Sections:
    return Sections(batch["token_type_ids"], batch["attention_mask"].bool(), batch["labels"])


def open_for_training(work: Workload) -> tuple[Any, Any]:
    prepare_cpu_for_training()
    return open_checkpoint(work.folder / "xlnet", dtype=torch.float32)


def our_trainer(work: Workload, dtype: torch.dtype) -> Timing:
    model, tokenizer = open_for_training(work)
    layers, output = weight_counts(model)
    arguments = EmoElicitorTrainingArguments(
        str(work.folder / "run"), use_cpu=True, bf16=dtype == torch.bfloat16, max_steps=STEPS, **QUIET
    )
    first, *times = step_times(model, tokenizer, arguments, work.rows)

    examples = BATCH_SIZE * (STEPS - 1)
    sections = sections_of(EmoElicitorCollator(tokenizer, model.config)(work.rows[BATCH_SIZE : BATCH_SIZE * STEPS]))
    tokens = sections.prior().selected.sum() + sections.posterior().selected.sum()
    flops = 6 * float(layers * tokens + output * sections.reply.sum())
    return Timing(examples / sum(times), first, examples * work.limits[dtype] / flops)


def stock_passes(work: Workload, dtype: torch.dtype) -> Timing:
    """Two padded passes through the stock backbone. The heads are ours, applied only where the reply is."""
    model, tokenizer = open_for_training(work)
    model.backbone = AutoModel.from_pretrained(work.folder / "stock-xlnet").train()
    table = model.backbone.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight
    model.word_logits = lambda states: F.linear(states, table[: len(model.output_bias)], model.output_bias)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, 1e-5, fused=True)
    collator, head = EmoElicitorCollator(tokenizer, model.config), model.latent_head

    def states(batch: Any, selected: torch.Tensor, both_ways: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        ids, types, present, both_ways, wanted = (
            pad_sequence(values[selected].split(selected.sum(1).tolist()), batch_first=True)
            for values in (batch["input_ids"], batch["token_type_ids"], selected, both_ways, wanted)
        )
        causal = torch.ones(ids.shape[1], ids.shape[1], dtype=torch.bool).tril()
        visible = (causal | (both_ways[:, None] & both_ways[:, :, None])) & present[:, None]
        return model.backbone(inputs_embeds=model.embed(ids, types), perm_mask=(~visible).float())[0][wanted]

    def step(rows: list[Any]) -> None:
        batch = collator(rows)
        part = sections_of(batch)
        targets, everything = batch["input_ids"][part.reply], part.posterior().selected
        with torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16):
            decoder = states(batch, part.prior().selected, part.context | part.label, part.predicting)
            encoder = states(batch, everything, everything, part.reply)
            posterior, prior = head.posterior_of(encoder), head.prior_of(decoder, decoder)
            latents = posterior.sample(torch.randn_like(posterior.mean))
            loss = (
                F.cross_entropy(model.word_logits(decoder) + head(decoder, latents), targets)
                + F.cross_entropy(head.auxiliary_logits(latents, model.output_bias), targets)
                + posterior.kl_to(prior).sum(-1).mean()
            )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    first, *timed = work.batches(BATCH_SIZE, STEPS)
    by_length = sorted(chain.from_iterable(timed), key=lambda row: collator([row])["input_ids"].numel())
    return time_calls(step, [first, *batched(by_length, BATCH_SIZE)], BATCH_SIZE)
