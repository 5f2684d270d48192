"""Train or fine-tune EmoElicitor on a corpus.

    accelerate launch examples/train.py --data DIR --backbone NAME --output_dir OUT [--push_to_hub]

docs/training.md explains the options.
"""

from collections.abc import Sequence

from transformers import set_seed

from emoelicitor_cli.errors import run_reporting_errors
from modeling_emoelicitor.training import EmoElicitorTrainer, load_corpus
from modeling_emoelicitor.training.arguments import parse_arguments
from modeling_emoelicitor.training.checkpoints import starting_checkpoint
from modeling_emoelicitor.training.corpus import sample_rows, split_for_judges
from modeling_emoelicitor.training.models import starting_model


def main(argv: Sequence[str] | None = None) -> None:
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


if __name__ == "__main__":
    raise SystemExit(run_reporting_errors(main))
