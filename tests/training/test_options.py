"""Every option of `emoelicitor train` works, or is refused by name."""

import json

import pytest
import tiny
import torch
from training.trainers import make_trainer
from transformers import LlamaConfig

from emoelicitor_cli import main
from modeling_emoelicitor.training import add_lora
from modeling_emoelicitor.training.arguments import parse_arguments


def test_the_command_takes_a_config_file_which_typed_options_override(backbone_folder, corpus_folder, tmp_path):
    config = tmp_path / "run.yaml"
    config.write_text(
        f"\ufeffdata: {corpus_folder}\r\nbackbone: {backbone_folder('llama')}\nlearning-rate: 1e-3\neval_strategy: no\n"
        "max_steps: 50\nbf16: False\nlatent_size: 4\nlora_rank:\nlr_scheduler_kwargs: {}\n",
        encoding="utf-8",
    )
    options = ["--max_steps", "1", "--config", str(config), "--output_dir", str(tmp_path / "out")]
    arguments = parse_arguments(options)[2]
    assert (arguments.learning_rate, arguments.eval_strategy, arguments.bf16) == (1e-3, "no", False)
    assert main(["train", *options]) == 0
    assert json.loads((tmp_path / "out/config.json").read_text())["latent_size"] == 4
    assert [path.name for path in tmp_path.glob("out/checkpoint-*")] == ["checkpoint-1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data: a\nlearning_rat: 1", "line 2: there is no option learning_rat. Did you mean learning_rate?"),
        ("seed: 1\nseed: 2", "line 2: seed stands twice"),
        ("- data", "must hold lines of the form"),
        ("data: [", "is not valid YAML"),
    ],
)
def test_faults_in_a_config_file(tmp_path, capsys, text, cause):
    (tmp_path / "run.yaml").write_text(text)
    assert main(["train", "--config", str(tmp_path / "run.yaml")]) == 1
    assert cause in capsys.readouterr().err


@pytest.fixture
def train(backbone_folder, corpus_folder, tmp_path):
    common = f"--data {corpus_folder} --backbone {backbone_folder('llama')} --output_dir {tmp_path} --max_steps 2"
    return lambda options: main(f"train {common} --bf16 false --disable_tqdm true {options}".split())


@pytest.mark.parametrize(
    "options",
    [
        *("--label_smoothing_factor 0.1", "--max_steps 0", "--num_train_epochs 0", "--hub_strategy every_save"),
        *("--prediction_loss_only", "--remove_unused_columns", "--max_train_samples 0", "--balance_labels"),
        *("--hidden_size 32", "--from_scratch", "--lora_rank -1", "--kl_annealing_steps -1", "--do_predict"),
        *("--metric_for_best_model accuracy", "--fp16 --use_cpu", "--dataloader_drop_last"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name_before_training(train, tmp_path, capsys, options):
    assert train(options) == 1
    assert options.split()[0] in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_grouping_by_length_puts_like_rows_together_and_leaves_predictions_in_order(backbone_folder, tmp_path):
    options = {"train_sampling_strategy": "group_by_length", "per_device_train_batch_size": 2, "max_steps": 1}
    trainer = make_trainer(*tiny.new_model(backbone_folder("llama")), tmp_path, **options)
    trainer.train_dataset = [tiny.ROWS[0] | {"response": "the cat " * count} for count in (1, 9) * 32]
    unpadded = [batch["attention_mask"].all() for batch in trainer.get_train_dataloader()]
    assert sum(unpadded) >= 28  # of 32; at random, half
    trainer.train()
    lengths = trainer.predict(trainer.train_dataset).label_ids.tolist()
    assert lengths == lengths[:2] * 32 and lengths[0] < lengths[1]


def test_dropping_the_last_batch_drops_no_validation_row(backbone_folder, tmp_path):
    trainer = make_trainer(*tiny.new_model(backbone_folder("llama")), tmp_path, dataloader_drop_last=True)
    assert len(trainer.predict(trainer.eval_dataset).predictions) == 7


def test_recomputing_activations_gives_the_same_update_under_lora(backbone, tmp_path):
    def weights(recompute):
        model, tokenizer = tiny.random_model(backbone, **tiny.STEERABLE)
        options = {"optim": "sgd", "learning_rate": 1, "max_steps": 1, "activation_checkpointing": recompute}
        make_trainer(add_lora(model, 2), tokenizer, tmp_path, **options).train()
        return model.state_dict()

    torch.testing.assert_close(weights(True), weights(False))


@pytest.mark.parametrize(("more", "sizes"), [("", (5, 3)), ("--per_device_train_batch_size 15", (15, 1))])
def test_a_large_backbone_saves_memory_by_default(tmp_path, more, sizes):
    LlamaConfig(hidden_size=2048, num_hidden_layers=24).save_pretrained(tmp_path)
    arguments = parse_arguments(f"--data d --output_dir o --backbone {tmp_path} --use_cpu {more}".split())[2]
    assert (arguments.per_device_train_batch_size, arguments.gradient_accumulation_steps) == sizes
    assert arguments.activation_checkpointing
