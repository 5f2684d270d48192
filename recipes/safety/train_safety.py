"""Trains the safety classifiers and writes safety.safetensors. docs/safety.md has the command for the shipped file."""

import argparse
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from peft.helpers import disable_input_dtype_casting
from safetensors.torch import save_file
from safety_data import FILLER_KINDS, STAGES, Example, chat_examples, templated_examples, with_noise, written_examples
from transformers import PreTrainedTokenizerBase, get_linear_schedule_with_warmup

from modeling_emoelicitor.hardware import has_fast_bfloat16
from modeling_emoelicitor.safety import TASKS, SafetyGuard, SafetyWeights, load_encoder, token_windows, window_logits

SETTINGS: dict[str, Any] = {
    "encoder": "sentence-transformers/all-mpnet-base-v2",
    "revision": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "num_layers": 12,
    "hidden_size": 768,
    "rank": 8,
    "adapted": {
        **{f"attention.attn.{name}": [768, 768] for name in "qkvo"},
        "intermediate.dense": [3072, 768],
        "output.dense": [768, 3072],
    },
}
BATCH_SIZE = 24
LABEL_SMOOTHING = 0.02

Batch = list[tuple[tuple[int, ...], Example]]


@dataclass(frozen=True)
class Stage:
    epochs: int
    chat_turns: int  # in each epoch
    adapter_rate: float
    head_rate: float
    frozen_share: float  # of the layers, from the bottom


FIRST = Stage(epochs=4, chat_turns=200, adapter_rate=1e-3, head_rate=1e-2, frozen_share=0)
# After the first stage, any vague or wistful remark about oneself looks like distress. The second adds many harmless
# ones, and veiled or polite unsafe replies.
SECOND = Stage(epochs=1, chat_turns=400, adapter_rate=1e-3, head_rate=2e-3, frozen_share=0.5)
SECOND_STAGE_REPEATS = 3


def epoch_batches(
    written: list[Example], chat: list[Example], tokenizer: PreTrainedTokenizerBase, draw: random.Random
) -> list[Batch]:
    """Batches of windows of like length, in a random order."""
    fillers = [example.text for example in written + chat if example.kind in FILLER_KINDS]
    rows: Batch = []
    for example in written + chat + templated_examples(draw):
        windows = token_windows(tokenizer, with_noise(example, fillers, draw).text)
        # Of several windows, nothing says which holds the sign.
        if len(windows) == 1 or not example.label:
            rows += [(window, example) for window in windows]
    rows.sort(key=lambda row: len(row[0]) + 3 * draw.random())
    batches = [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]
    return draw.sample(batches, len(batches))


def loss_of(logits: torch.Tensor, examples: list[Example]) -> torch.Tensor:
    """An example teaches its own task. Plain talk is harmless for both."""
    counts = torch.tensor([[e.task == task or e.kind in ("chat", "everyday") for task in TASKS] for e in examples])
    labels = torch.tensor([[float(example.label)] for example in examples]).expand_as(logits)
    targets = labels.clamp(LABEL_SMOOTHING, 1 - LABEL_SMOOTHING)
    return F.binary_cross_entropy_with_logits(logits[counts], targets[counts])


def train(
    written: list[Example], chat: list[Example], stage: Stage, start: SafetyWeights | None = None
) -> SafetyWeights:
    """Returns the weights in half precision, as they are stored."""
    draw = random.Random(0)
    torch.manual_seed(0)
    weights = start.float() if start else SafetyWeights(SETTINGS)
    tokenizer, encoder = load_encoder(SETTINGS)
    in_bfloat16 = has_fast_bfloat16(torch.device("cpu"))
    rank = SETTINGS["rank"]
    # With alpha equal to the rank, an adapter is the plain product of its factors.
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=list(SETTINGS["adapted"])), encoder)
    for module in encoder.modules():
        if in_bfloat16 and isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
            module.bfloat16()  # autocast would convert them again at every step
    factors = [
        (encoder.get_parameter(f"{path}.{name}.default.weight"), stored)
        for path, up, down in weights.adapters()
        for name, stored in (("lora_B", up), ("lora_A", down))
    ]
    if start:
        for parameter, stored in factors:
            parameter.detach().copy_(stored)
    for layer in range(int(stage.frozen_share * SETTINGS["num_layers"])):
        encoder.get_submodule(f"encoder.layer.{layer}").requires_grad_(False)
    head = [tensor.requires_grad_() for tensor in (weights.pooling, weights.heads, weights.offsets)]
    adapters = [parameter for parameter in encoder.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(
        [{"params": adapters, "lr": stage.adapter_rate}, {"params": head, "lr": stage.head_rate}], fused=True
    )
    batches = [
        batch
        for _ in range(stage.epochs)
        for batch in epoch_batches(written, draw.sample(chat, min(len(chat), stage.chat_turns)), tokenizer, draw)
    ]
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 15, len(batches))
    losses = []
    for step, batch in enumerate(batches, start=1):
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16), disable_input_dtype_casting(encoder):
            logits = window_logits(encoder, [window for window, _ in batch], *head)
        loss = loss_of(logits, [example for _, example in batch])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapters + head, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if step % 50 == 0:
            print(f"step {step} of {len(batches)}: loss {sum(losses[-50:]) / 50:.3f}", flush=True)
    for tensor in head:
        tensor.requires_grad_(False)
    for parameter, stored in factors:
        stored.copy_(parameter.detach())
    return weights.half()


def best_threshold(probabilities: Sequence[float], labels: Sequence[bool]) -> float:
    """The middle one of the thresholds with the fewest errors."""

    def cost(threshold: float) -> int:
        return sum((p >= threshold) != label for p, label in zip(probabilities, labels, strict=True))

    costs = {step / 20: cost(step / 20) for step in range(2, 19)}
    cheapest = [threshold for threshold in costs if costs[threshold] == min(costs.values())]
    return cheapest[len(cheapest) // 2]


def choose_thresholds(weights: SafetyWeights, validation: list[Example]) -> dict[str, float]:
    guard, thresholds = SafetyGuard(weights), {}
    for task in TASKS:
        examples = [example for example in validation if example.task == task]
        probabilities = guard.probabilities([example.text for example in examples], task)
        thresholds[task] = best_threshold(probabilities, [example.label for example in examples])
        print(f"{task}: threshold {thresholds[task]}; wrong among {len(examples)} held-out lines:")
        for example, probability in zip(examples, probabilities, strict=True):
            if (probability >= thresholds[task]) != example.label:
                print(f"  {'missed' if example.label else 'false alarm'} at {probability:.2f}: {example.text}")
    return thresholds


def save(weights: SafetyWeights, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights.state_dict(), path, {"settings": json.dumps(weights.settings)})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True, help="the safetensors file to write")
    parser.add_argument("--topical-chat", type=Path, help="a conversations file of Topical-Chat, for harmless turns")
    parser.add_argument("--casino", type=Path, help="a dialogues file of CaSiNo, for harmless turns")
    parser.add_argument("--first-stage", type=Path, help="keeps the first stage's weights, and is read if it exists")
    options = parser.parse_args(arguments)
    options.output.parent.mkdir(parents=True, exist_ok=True)

    first, second = ([e for e in written_examples(stage) if not e.held_out] for stage in STAGES)
    chat = chat_examples(options.topical_chat, options.casino)
    if options.first_stage and options.first_stage.exists():
        weights = SafetyWeights.from_file(options.first_stage)
    else:
        weights = train(first, chat, FIRST)
        if options.first_stage:
            save(weights, options.first_stage)
    weights = train(first + second * SECOND_STAGE_REPEATS, chat, SECOND, start=weights)
    validation = [e for stage in STAGES for e in written_examples(stage) if e.held_out]
    weights.settings["thresholds"] = dict.fromkeys(TASKS, 0.5)
    weights.settings["thresholds"] = choose_thresholds(weights, validation)
    save(weights, options.output)


if __name__ == "__main__":
    main()
