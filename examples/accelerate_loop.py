"""The job of train.py as a plain Accelerator loop, for those who want to change the loop itself.

accelerate launch examples/accelerate_loop.py --data DIR --backbone NAME --output_dir OUT [--hub_model_id REPO]
"""

import argparse
from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

from modeling_emoelicitor import EmoElicitorModel, EmoElicitorTokenizer
from modeling_emoelicitor.hub import push_checkpoint
from modeling_emoelicitor.layout import IGNORED
from modeling_emoelicitor.provenance import add_source
from modeling_emoelicitor.repository import Repository
from modeling_emoelicitor.sharing.terms import record_parent
from modeling_emoelicitor.training import EmoElicitorCollator, kl_weight, load_corpus
from modeling_emoelicitor.training.checkpoints import starting_checkpoint
from modeling_emoelicitor.training.cpu import prepare_cpu_for_training
from modeling_emoelicitor.training.record import corpus_source
from modeling_emoelicitor.training.schedule import latent_learning_rate
from modeling_emoelicitor.training.statistics import example_statistics, summarize


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--backbone", default="xlnet/xlnet-base-cased")
    parser.add_argument("--output_dir", required=True)
    parser.add_argument("--hub_model_id", help="push to this repository, which must be private or new")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch_size", type=int, default=15)
    parser.add_argument("--learning_rate", type=float, default=1e-5)
    parser.add_argument("--kl_annealing_steps", type=float, default=10_000)
    options = parser.parse_args(argv)

    accelerator = Accelerator()
    if accelerator.device.type == "cpu":
        prepare_cpu_for_training()
    starting_checkpoint(options.output_dir, resume=False, named=None)  # refuses a folder that holds another run
    if options.hub_model_id and accelerator.is_main_process:
        Repository(options.hub_model_id)  # a bad token or a public repository fails now, not after training
    set_seed(0)
    corpus = load_corpus(options.data)
    reactions = corpus["train"].features["reaction"].names
    tokenizer = EmoElicitorTokenizer.from_backbone(options.backbone, reactions)
    model = EmoElicitorModel.from_backbone(options.backbone, reactions, dtype=torch.float32).train()
    record_parent(model.config, options.backbone)  # for the card and its licence, and for `emoelicitor evaluate`
    add_source(model.config, corpus_source(corpus["train"]))
    collator = EmoElicitorCollator(tokenizer, model.config, reactions)
    latent = [weight for name, weight in model.named_parameters() if name.startswith("latent_head.")]
    others = [weight for name, weight in model.named_parameters() if not name.startswith("latent_head.")]
    groups: list[dict[str, Any]] = [
        {"params": others},
        {"params": latent, "lr": latent_learning_rate(model.config, options.learning_rate)},
    ]
    model, optimizer, train, validation = accelerator.prepare(
        model,
        torch.optim.Adam(groups, lr=options.learning_rate, fused=True),
        DataLoader(corpus["train"], options.batch_size, shuffle=True, collate_fn=collator),
        DataLoader(corpus["validation"], options.batch_size, collate_fn=collator),
    )
    set_seed(0, device_specific=True)

    best = float("inf")
    for epoch in range(options.epochs):
        model.train()
        for step, batch in enumerate(tqdm(train, disable=not accelerator.is_main_process), start=epoch * len(train)):
            weight = kl_weight(step, options.kl_annealing_steps, options.epochs * len(train))
            tokens = accelerator.reduce((batch["labels"] != IGNORED).sum().float(), "mean")
            accelerator.backward(model(**batch, kl_weight=weight, num_items_in_batch=tokens).loss)
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

        model.eval()
        with torch.no_grad():
            rows = [accelerator.gather_for_metrics(example_statistics(model(**batch))) for batch in validation]
        figures = summarize(torch.cat(rows))
        accelerator.print(f"epoch {epoch + 1}: {figures}")
        if figures["negative_elbo"] < best and accelerator.is_main_process:
            best = figures["negative_elbo"]
            accelerator.unwrap_model(model).save_pretrained(options.output_dir)
            tokenizer.save_pretrained(options.output_dir)

    if options.hub_model_id and accelerator.is_main_process:
        push_checkpoint(options.output_dir, options.hub_model_id)
    accelerator.end_training()


if __name__ == "__main__":
    main()
