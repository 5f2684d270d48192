"""A whole training run, from the command line to the saved or shared checkpoint."""

from collections.abc import Sequence

from transformers import set_seed

from .arguments import parse_arguments
from .checkpoints import starting_checkpoint
from .corpus import load_corpus, sample_rows, split_for_judges
from .models import starting_model
from .trainer import EmoElicitorTrainer


def train(argv: Sequence[str] | None = None) -> None:
    data, model_arguments, arguments = parse_arguments(argv)
    checkpoint = starting_checkpoint(str(arguments.output_dir), arguments.resume, arguments.resume_from_checkpoint)

    corpus = load_corpus(data.data)
    if "validation" not in corpus and arguments.eval_strategy != "no":
        raise ValueError(f"{data.data} has no validation split. Build it with one, or pass --eval_strategy no.")
    train = split_for_judges(corpus["train"])[0] if data.hold_out_for_judges else corpus["train"]
    train, validation = (
        rows and sample_rows(rows, limit, balanced=data.balance_labels, seed=arguments.seed)
        for rows, limit in ((train, data.max_train_samples), (corpus.get("validation"), data.max_eval_samples))
    )

    set_seed(arguments.seed)
    model, tokenizer = starting_model(model_arguments, train)
    # With --push_to_hub this creates the repository, so a bad token stops the run before it trains.
    trainer = EmoElicitorTrainer(
        model, arguments, processing_class=tokenizer, train_dataset=train, eval_dataset=validation
    )
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.calibrate()
    if arguments.push_to_hub:
        trainer.push_to_hub()
    else:
        trainer.save_model()
