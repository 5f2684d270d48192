"""Every option of `emoelicitor train` works, or is refused by name."""

import json

import pytest

from emoelicitor_cli import main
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
