"""A whole training run, from the command line to the saved or shared checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict

from transformers import set_seed

from ..sharing.identity import corpus_checksum
from .arguments import parse_arguments
from .checkpoints import starting_checkpoint
from .corpus import load_corpus, reaction_names, sample_rows, split_for_judges
from .cpu import prepare_cpu_for_training
from .labels import read_label_map, relabelled
from .models import starting_model
from .record import CORPUS, backbone_checksum
from .trainer import EmoElicitorTrainer

# The record holds checksums of what these name, so that a run can move to another folder or machine.
PLACES = ("data", "backbone", "backbone_revision")


def train(argv: Sequence[str] | None = None) -> None:
    data, model_arguments, arguments = parse_arguments(argv)
    checkpoint = starting_checkpoint(str(arguments.output_dir), arguments.resume, arguments.resume_from_checkpoint)

    corpus = load_corpus(data.data)
    if "validation" not in corpus and arguments.eval_strategy != "no":
        raise ValueError(f"{data.data} has no validation split. Build it with one, or pass --eval_strategy no.")
    label_map = read_label_map(data.label_map, reaction_names(corpus["train"]))
    rows, validation = (corpus.get(split) and relabelled(corpus[split], label_map) for split in ("train", "validation"))
    rows = split_for_judges(rows)[0] if data.hold_out_for_judges else rows
    if not rows:
        raise ValueError(f"--hold_out_for_judges leaves no row of {data.data} to train on.")
    rows, validation = (
        split and sample_rows(split, limit, balanced=data.balance_labels, seed=arguments.seed)
        for split, limit in ((rows, data.max_train_samples), (validation, data.max_eval_samples))
    )

    if arguments.device.type == "cpu" and not arguments.activation_checkpointing:  # it trades memory for speed
        prepare_cpu_for_training(arguments.num_threads)
    set_seed(arguments.seed)
    model, tokenizer = starting_model(model_arguments, rows, mixed_precision=arguments.bf16 or arguments.fp16)
    options = asdict(data) | asdict(model_arguments) | {"label_map": label_map}
    record = {f"--{name}": value for name, value in options.items() if name not in PLACES and value is not None}
    record[CORPUS] = corpus_checksum(corpus)
    if model_arguments.is_pretrained:
        record["the backbone's weights"] = backbone_checksum(model)
    # With --push_to_hub this creates the repository, so a bad token stops the run before it trains.
    trainer = EmoElicitorTrainer(
        model, arguments, processing_class=tokenizer, train_dataset=rows, eval_dataset=validation, record=record
    )
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.merge_adapters()
    trainer.calibrate()
    if arguments.push_to_hub:
        trainer.push_to_hub()
    else:
        trainer.save_model()
    trainer.accelerator.end_training()
