"""The real client against a Hub on loopback."""

import json
import re
from pathlib import Path

import tiny
from huggingface_hub import ModelCard
from processes import ROOT, run

WITHOUT_PACKAGE = Path(__file__).with_name("without_package.py")
EXPECTED = [tiny.REPLIES["😂"], *tiny.REPLIES.values()]


def train(hub, tmp_path, *options, token=None):
    env = hub.environment(tmp_path / "home") | ({"HF_TOKEN": token} if token else {})
    common = ["--output_dir", tmp_path / "out", "--push_to_hub", "--hub_model_id", "user/bot", "--bf16", "false"]
    return run("accelerate", "launch", ROOT / "examples/train.py", *common, *options, env=env, check=False)


def test_a_failed_upload_is_retried_and_the_repository_works_without_the_package(
    hub, checkpoint, corpus_folder, tmp_path
):
    env = hub.environment(tmp_path / "home")
    hub.refuse_commits = True
    options = ["--data", corpus_folder, "--backbone", checkpoint, "--lora_rank", 2, "--max_steps", 2]
    failed = train(hub, tmp_path, *options)
    assert failed.returncode and "emoelicitor push" in failed.stderr
    hub.refuse_commits = False
    (tmp_path / "out" / "my_chats.json").write_text("{}")
    run("emoelicitor", "push", tmp_path / "out", "user/bot", env=env)

    files = hub.files["models", "user/bot"]
    assert hub.private["models", "user/bot"]
    assert {name for name in files if not name.endswith(".py")} == {
        *("README.md", "config.json", "generation_config.json", "model.safetensors"),
        *("tokenizer.json", "tokenizer_config.json"),
    }
    assert not [name for name, data in files.items() if str(tmp_path.parent).encode() in data]
    card = ModelCard(files["README.md"].decode())
    assert "happiness, anger, 😂" in card.text and "Negative ELBO" in card.text

    online = run("python", WITHOUT_PACKAGE, "user/bot", tmp_path / "copy", env=env, cwd=tmp_path)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "other")}
    reloaded = run("python", WITHOUT_PACKAGE, tmp_path / "copy", tmp_path / "again", env=env | offline, cwd=tmp_path)
    assert json.loads(online.stdout) == json.loads(reloaded.stdout) == EXPECTED

    snippet = re.search(r"```python\n(.*?)```", card.text, re.S)[1]
    with_package = "import modeling_emoelicitor\n" + snippet.replace(", trust_remote_code=True", "")
    assert run("python", "-c", snippet + with_package, env=env).stdout.count(tiny.REPLIES["happiness"]) == 2


def test_a_bad_token_stops_the_run_before_it_trains(hub, checkpoint, corpus_folder, tmp_path):
    result = train(hub, tmp_path, "--data", corpus_folder, "--backbone", checkpoint, token="hf_wrong")
    assert result.returncode and "emoelicitor: error:" in result.stderr and "401" in result.stderr
    assert not list(tmp_path.glob("out/*"))


def test_the_models_own_push_gives_a_complete_repository(hub, checkpoint, tmp_path):
    program = f"import modeling_emoelicitor as e; e.EmoElicitorModel.from_pretrained('{checkpoint}').push_to_hub('bot')"
    run("python", "-c", program, env=hub.environment(tmp_path))
    assert hub.private["models", "user/bot"]
    assert {"README.md", "tokenizer.json", "model.safetensors", "pipeline_emoelicitor.py"} <= {
        *hub.files["models", "user/bot"]
    }


def test_a_pushed_corpus_trains_in_the_plain_loop_which_pushes(hub, backbone_folder, tmp_path):
    env, source = hub.environment(tmp_path / "home"), tmp_path / "chats.jsonl"
    source.write_text("".join((ROOT / "examples/sample_conversations.jsonl").read_text().splitlines(True)[:70]))
    run("emoelicitor", "build", source, "--output", tmp_path / "corpus", "--push-to-hub", "user/chats", env=env)
    options = ["--data", "user/chats", "--backbone", backbone_folder("xlnet"), "--epochs", 2, "--learning_rate", 1e-2]
    script, output = (
        ROOT / "examples/accelerate_loop.py",
        ["--output_dir", tmp_path / "out", "--hub_model_id", "user/loop"],
    )
    result = run("accelerate", "launch", script, *options, *output, "--kl_annealing_steps", 0, env=env)
    first, second = map(float, re.findall(r"'negative_elbo': ([\d.]+)", result.stdout))
    assert second < first
    assert hub.private == {("datasets", "user/chats"): True, ("models", "user/loop"): True}
    assert {"model.safetensors", "README.md"} <= {*hub.files["models", "user/loop"]}


def test_a_model_in_memory_is_pushed_without_the_package(hub, checkpoint, tmp_path):
    script = f"""import sys
sys.modules["modeling_emoelicitor"] = None
from huggingface_hub import ModelCard
from transformers import AutoModel, AutoTokenizer
parts = [auto.from_pretrained({str(checkpoint)!r}, trust_remote_code=True) for auto in (AutoModel, AutoTokenizer)]
parts[0].push_to_hub("user/bot", parts[1])
print(ModelCard.load("user/bot").text)"""
    assert 'model="user/bot"' in run("python", "-c", script, env=hub.environment(tmp_path / "home")).stdout
