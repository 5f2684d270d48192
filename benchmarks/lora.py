"""LoRA on a chat model: the `train` command's settings against stock peft on packed sequences.

    python benchmarks/lora.py --data CORPUS

Both learn the same replies after the same prompts, in bfloat16, with adapters of rank 16 on every linear layer.
"""

import argparse
import tempfile
from functools import partial
from typing import Any

import torch
from harness import Timing, compare, isolated, seconds
from peft import LoraConfig, get_peft_model
from training import step_times
from transformers import AutoModelForCausalLM, DataCollatorWithFlattening
from workloads import sample_rows

from emoelicitor_cli.loading import quieten
from modeling_emoelicitor import EmoElicitorModel, EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.batching import batched
from modeling_emoelicitor.starter.defaults import STARTER
from modeling_emoelicitor.training import add_lora
from modeling_emoelicitor.training.arguments import parse_arguments
from modeling_emoelicitor.training.cpu import prepare_cpu_for_training

RANK = 16
Rows = list[dict[str, Any]]


def examples_of(backbone: str, rows: Rows) -> tuple[EmoElicitorTokenizer, Rows]:
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone, sorted({row["reaction"] for row in rows}))
    examples = []
    for row in rows:
        prompt = tokenizer.encode_prompt(tokenizer.encode_context(as_conversation(row["context"])), row["reaction"])
        reply = tokenizer.encode_reply(row["response"])[: tokenizer.max_reply_tokens]
        examples.append({"input_ids": prompt.input_ids + reply, "labels": [-100] * len(prompt) + reply})
    return tokenizer, examples


def _timing(times: list[float], examples: Rows, size: int) -> Timing:
    return Timing(sum(len(example["input_ids"]) for example in examples[size:]) / sum(times[1:]), times[0])


def ours(backbone: str, rows: Rows, size: int) -> Timing:
    tokenizer, examples = examples_of(backbone, rows)
    with tempfile.TemporaryDirectory() as folder:
        *_, arguments = parse_arguments(
            f"--data unused --backbone {backbone} --output_dir {folder} --lora_rank {RANK} --eval_strategy no "
            f"--save_strategy no --per_device_train_batch_size {size} --max_steps {len(rows) // size} "
            "--train_sampling_strategy sequential --disable_tqdm true".split()
        )
        if not arguments.activation_checkpointing:
            prepare_cpu_for_training()
        model = EmoElicitorModel.from_backbone(backbone, tokenizer.reactions, latents="none")
        return _timing(step_times(add_lora(model, RANK), tokenizer, arguments, rows), examples, size)


def stock(backbone: str, rows: Rows, size: int) -> Timing:
    model: Any = AutoModelForCausalLM.from_pretrained(backbone, dtype=torch.bfloat16)
    model = get_peft_model(model, LoraConfig(r=RANK, lora_alpha=RANK, target_modules="all-linear")).train()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-3, fused=True)
    examples, pack = examples_of(backbone, rows)[1], DataCollatorWithFlattening()

    def step(batch: Rows) -> None:
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(**pack(batch), use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return _timing([seconds(step, batch) for batch in batched(examples, size)], examples, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="a corpus")
    parser.add_argument("--backbone", default=STARTER.backbone)
    parser.add_argument("--steps", type=int, default=8, help="after the first, which is left out")
    parser.add_argument("--batch-size", type=int, default=5)
    options = parser.parse_args()
    quieten()
    rows = isolated(sample_rows, options.data, 0)[0][: (options.steps + 1) * options.batch_size]
    job = (options.backbone, rows, options.batch_size)
    compare("LoRA", "Tokens/s", [("stock peft, packed", partial(stock, *job)), ("ours", partial(ours, *job))])


if __name__ == "__main__":
    main()
