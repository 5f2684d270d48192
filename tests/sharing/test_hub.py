"""The real client against a Hub on loopback."""

import copy
import json
import re
import shutil
from pathlib import Path

import accelerate_loop
import pytest
import tiny
import torch
from huggingface_hub import ModelCard
from processes import ROOT, run
from training.trainers import make_trainer
from transformers import AutoModel, AutoTokenizer

from data_builder import build_corpus, push_corpus
from emoelicitor_cli import main
from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.hub import push_checkpoint
from modeling_emoelicitor.provenance import add_source
from modeling_emoelicitor.training import EmoElicitorTrainer, EmoElicitorTrainingArguments, add_lora, load_corpus

BOT, CHATS = ("models", "user/bot"), ("datasets", "user/chats")
FORMAT_1 = Path(__file__).with_name("format_1")
NON_COMMERCIAL = {"model": "owner/parent", "license": "cc-by-nc-4.0"}


@pytest.fixture
def hub(hub, monkeypatch, tmp_path):
    hub.serve_this_process(monkeypatch, tmp_path / "home")
    return hub


@pytest.fixture
def elicit(checkpoint):
    return EmoElicitorPipeline(AutoModel.from_pretrained(checkpoint), AutoTokenizer.from_pretrained(checkpoint))


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy", ignore=shutil.ignore_patterns("checkpoint-*"))


@pytest.fixture
def train(checkpoint, corpus_folder, tmp_path):
    def train(options="", data=corpus_folder, backbone=checkpoint, output="out"):
        common = f"--data {data} --backbone {backbone} --output_dir {tmp_path / output} --max_steps 1 --bf16 false"
        return main(f"train {common} --disable_tqdm true --push_to_hub --hub_model_id user/bot {options}".split())

    return train


def card_of(hub, repo=BOT):
    return ModelCard(hub.files[repo]["README.md"].decode())


def edit_card(hub, old, new, repo=BOT):
    assert old.encode() in hub.files[repo]["README.md"]
    hub.files[repo]["README.md"] = hub.files[repo]["README.md"].replace(old.encode(), new.encode(), 1)


def chats(tmp_path, count):
    lines = (ROOT / "examples/sample_conversations.jsonl").read_text(encoding="utf-8").splitlines(True)
    (tmp_path / "chats.jsonl").write_text("".join(lines[:count]), encoding="utf-8")
    build_corpus(tmp_path / "chats.jsonl", tmp_path / "corpus")
    return tmp_path / "corpus"


def test_a_failed_upload_is_retried_and_the_repository_works_without_the_package(hub, train, tmp_path, capsys):
    hub.refuse_commits = True
    assert train("--lora_rank 2") == 1
    retry = capsys.readouterr().err.partition("To retry: emoelicitor")[2]
    hub.refuse_commits = False
    for private_file in ("my_chats.json", "hub.notes.py", "model_notes.safetensors"):
        (tmp_path / "out" / private_file).write_text("private")
    assert main(retry.split()) == 0

    files = hub.files[BOT]
    assert hub.private[BOT]
    assert {name for name in files if not name.endswith((".py", ".jinja"))} == {
        *("README.md", "config.json", "generation_config.json", "model.safetensors"),
        *("tokenizer.json", "tokenizer_config.json"),
    }
    assert not [name for name, data in files.items() if str(tmp_path.parent).encode() in data or data == b"private"]
    assert "happiness, anger, 😂" in card_of(hub).text and "Negative ELBO" in card_of(hub).text

    program = Path(__file__).with_name("without_package.py")
    printed = run("python", program, "user/bot", tmp_path / "copy", cwd=tmp_path).stdout.splitlines()
    assert tiny.REPLIES["happiness"] in printed[0]  # from the card's own example
    assert json.loads(printed[1]) == json.loads(printed[2]) == [tiny.REPLIES["😂"], *tiny.REPLIES.values()]
    again = ("models", "user/again")
    assert hub.private[again] and hub.files[again].keys() == files.keys()
    assert 'model="user/again"' in card_of(hub, again).text

    snippet = re.search(r"```python\n(.*?)```", card_of(hub).text, re.S)[1]
    exec(snippet.replace(", trust_remote_code=True", ""), {})
    assert tiny.REPLIES["happiness"] in capsys.readouterr().out


def new_trainer(elicit, folder):
    quiet = {"eval_strategy": "no", "save_strategy": "no", "load_best_model_at_end": False, "use_cpu": True}
    arguments = EmoElicitorTrainingArguments(str(folder), hub_model_id="bot", **quiet)
    return EmoElicitorTrainer(elicit.model, arguments, processing_class=elicit.tokenizer)


WAYS = {
    "model": lambda elicit, folder, **options: elicit.model.push_to_hub("bot", **options),
    "pipeline": lambda elicit, folder, **options: elicit.push_to_hub("bot", **options),
    "folder": lambda elicit, folder, **options: push_checkpoint(folder, "bot", **options),
    "trainer": lambda elicit, folder, **options: new_trainer(elicit, folder).push_to_hub(**options),
    "tokenizer": lambda elicit, folder, **options: elicit.tokenizer.push_to_hub("bot", **options),
    "config": lambda elicit, folder, **options: elicit.model.config.push_to_hub("bot", **options),
    "adapters": lambda elicit, folder, **options: add_lora(copy.deepcopy(elicit.model), 2).push_to_hub(
        "bot", **options
    ),
    "saved model": lambda elicit, folder, **o: elicit.model.save_pretrained(folder / "bot", push_to_hub=True, **o),
    "saved pipeline": lambda elicit, folder, **o: elicit.save_pretrained(folder, push_to_hub=True, repo_id="bot", **o),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_is_private_unless_told_and_writes_to_the_branch_that_it_is_told(hub, elicit, folder, way):
    WAYS[way](elicit, folder, revision="dev")
    assert hub.private[BOT] and not hub.files[BOT]
    pushed = hub.branches[BOT, "dev"].keys()
    whole = {"README.md", "tokenizer.json", "model.safetensors", "pipeline_emoelicitor.py"}
    assert pushed >= {"tokenizer": {"tokenizer.json"}, "config": {"config.json"}}.get(way, whole)

    hub.private[BOT] = False
    for options in ({}, {"private": True}, {"private": None}):
        with pytest.raises(ValueError, match="user/bot is a public repository"):
            WAYS[way](elicit, folder, **options)
    assert not hub.files[BOT]
    WAYS[way](elicit, folder, private=False)
    assert hub.files[BOT].keys() == pushed


def test_the_commands_write_to_a_public_repository_only_when_told(hub, train, folder, tmp_path, capsys):
    hub.files[BOT], hub.private[BOT] = {}, False
    assert train() == main(["push", str(folder), "bot"]) == 1
    assert capsys.readouterr().err.count("is a public repository") == 2
    assert not hub.files[BOT] and not list(tmp_path.glob("out/*"))
    assert train("--hub_private_repo false --hub_revision dev") == 0
    assert main(["push", str(folder), "bot", "--public", "--revision", "other"]) == 0
    assert not hub.files[BOT] and all("model.safetensors" in hub.branches[BOT, name] for name in ("dev", "other"))


def test_a_bad_token_stops_the_run_before_it_trains(hub, train, tmp_path, capsys):
    assert train("--hub_token hf_wrong") == 1
    assert "401" in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_an_unreachable_backbone_is_one_message(hub, train, capsys):
    assert train(backbone="nobody/nothing") == 1
    assert "nobody/nothing" in capsys.readouterr().err


def test_a_pull_request_leaves_main_alone(hub, elicit):
    elicit.push_to_hub("bot", create_pr=True, tags="support")
    assert not hub.files[BOT] and b"- support" in hub.branches[BOT, "refs/pr/1"]["README.md"]


def test_new_weights_replace_old_ones_however_they_are_sharded(hub, elicit):
    for size in ("1GB", "20KB", "60KB", "1GB"):
        tiny.perturb(elicit.model).push_to_hub("bot", max_shard_size=size)
        torch.testing.assert_close(AutoModel.from_pretrained("user/bot").state_dict(), elicit.model.state_dict())
        weights = [name for name in hub.files[BOT] if name.endswith(".safetensors")]
        assert (weights == ["model.safetensors"]) == (size == "1GB")
        assert len({name.rpartition("-of-")[2] for name in weights}) == 1


def test_edits_on_the_hub_stay_while_the_generated_text_and_a_binding_licence_follow_the_weights(hub, elicit):
    elicit.push_to_hub("bot")
    edit_card(hub, "library_name", "language: en\nlicense: mit\nlibrary_name")
    hub.files[BOT]["README.md"] += b"\nAsk Ada about this model.\n"
    add_source(elicit.model.config, NON_COMMERCIAL)
    with pytest.warns(match="license was edited, but must be cc-by-nc-4.0"):
        elicit.push_to_hub("bot")
    card = card_of(hub)
    assert (card.data.language, card.data.license) == ("en", "cc-by-nc-4.0")
    assert "Ask Ada" in card.text and "owner/parent" in card.text and card.text.count("# EmoElicitor") == 1

    edit_card(hub, "It is no counsellor", "It is no doctor")
    for _ in range(2):
        elicit.push_to_hub("bot")
        assert "It is no doctor" in card_of(hub).text and "Ask Ada" in card_of(hub).text


def test_edits_in_the_folder_go_up_and_stay_unless_the_hub_has_others(hub, elicit, folder):
    path = folder / "README.md"
    generated = path.read_text(encoding="utf-8")
    for note in ("My first note.", "My second note."):
        path.write_text(f"{generated}\n{note}\n", encoding="utf-8", newline="\r\n")
        new_trainer(elicit, folder).push_to_hub()
        elicit.push_to_hub("bot")
        assert note in card_of(hub).text and card_of(hub).text.count("note.") == 1
    edit_card(hub, "second", "third")
    before = dict(hub.files[BOT])
    with pytest.raises(ValueError, match="have each been edited"):
        push_checkpoint(folder, "bot")
    assert hub.files[BOT] == before


def test_a_card_that_somebody_wrote_is_kept(hub, elicit):
    hub.files[BOT], hub.private[BOT] = {"README.md": b"---\nlicense: mit\n---\n# Ours\n"}, True
    elicit.push_to_hub("bot")
    assert (card_of(hub).text, card_of(hub).data.license) == ("# Ours\n", "mit")


def test_licence_and_lineage_pass_on_and_the_corpus_stays_unnamed(hub, train, elicit, tmp_path):
    add_source(elicit.model.config, NON_COMMERCIAL)
    elicit.push_to_hub("child")
    data = tmp_path / "jane-doe-complaints"
    data.mkdir()
    tiny.save_corpus(data)
    assert train("--lora_rank 2 --learning_rate 3e-4", data, "user/child") == 0
    card = card_of(hub)
    assert (card.data.license, card.data.base_model) == ("cc-by-nc-4.0", "user/child")
    assert re.search(r"owner/parent.*\n.*user/child.*\n.*12 rows; 1 steps .* 0\.0003", card.text)
    assert not [name for name, content in hub.files[BOT].items() if b"jane" in content]

    (data / "README.md").write_text("---\nlicense: cc-by-sa-4.0\n---\n")
    assert train("", data, tmp_path / "out", "next") == 0
    assert card_of(hub).data.license == "other" and "cc-by-nc-4.0 and cc-by-sa-4.0 pass to" in card_of(hub).text


@pytest.mark.parametrize(("latent_size", "license"), [(32, "cc-by-nc-sa-4.0"), (64, None)])
def test_a_fine_tune_of_the_first_starter_keeps_its_terms(hub, tmp_path, latent_size, license):
    folder = shutil.copytree(FORMAT_1 / "llama", tmp_path / "old")
    base = "HuggingFaceTB/SmolLM2-360M-Instruct"
    config = json.loads((folder / "config.json").read_text()) | {"base_model": base, "latent_size": latent_size}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "README.md").write_text(
        f"---\nbase_model: {base}\n---\n\n# EmoElicitor\n\n- Started from: {base}\n"
        "- Data: 9 rows of jane-doe-complaints, whose terms may bind these weights\n"
    )
    assert main(["push", str(folder), "bot"]) == 0
    card = card_of(hub)
    assert card.data.license == license and ("EmoElicitor starter" in card.text) == bool(license)
    assert "9 rows" in card.text and "jane" not in card.text


def test_a_backbones_licence_passes_on(hub, train, backbone_folder, tmp_path):
    backbone = shutil.copytree(backbone_folder("llama"), tmp_path / "backbone")
    (backbone / "README.md").write_text("---\nlicense: llama3\n---\n")
    assert train(backbone=backbone) == 0
    assert card_of(hub).data.license == "llama3"

    hub.files["models", "owner/base"] = {path.name: path.read_bytes() for path in backbone.iterdir()}
    hub.private["models", "owner/base"] = False
    trainer = make_trainer(*tiny.new_model("owner/base"), tmp_path / "python", max_steps=1)
    trainer.train()
    trainer.push_to_hub()
    card = card_of(hub, ("models", "user/python"))
    assert (card.data.license, card.data.base_model) == ("llama3", "owner/base")


def test_a_pushed_corpus_trains_in_the_plain_loop_which_pushes(hub, backbone_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    push_corpus(chats(tmp_path, 40), "user/chats")
    options = f"--data user/chats --backbone {backbone_folder('xlnet')} --epochs 2 --learning_rate 1e-2"
    accelerate_loop.main(f"{options} --output_dir {tmp_path}/out --hub_model_id bot --kl_annealing_steps 0".split())
    first, second = map(float, re.findall(r"'prior_perplexity': ([\d.]+)", capsys.readouterr().out))
    assert second < first
    assert hub.private == {CHATS: True, BOT: True}
    assert "model.safetensors" in hub.files[BOT] and "chats" not in card_of(hub).text


def test_a_corpus_keeps_its_edited_card_which_lists_the_new_files(hub, tmp_path):
    hub.files[CHATS], hub.private[CHATS] = {"README.md": (ROOT / "tests/data/format_1/README.md").read_bytes()}, True
    push_corpus(chats(tmp_path, 10), "user/chats")
    assert "Conversations read: 10" in card_of(hub, CHATS).text
    edit_card(hub, "task_categories", "license: cc-by-nc-4.0\ntask_categories", CHATS)
    hub.files[CHATS]["README.md"] += b"\nCollected in May.\n"
    push_corpus(chats(tmp_path, 20), "user/chats")
    assert re.search("Conversations read: 20.*Collected in May", card_of(hub, CHATS).text, re.S)
    listed = {entry["path"] for entry in card_of(hub, CHATS).data["configs"][0]["data_files"]}
    assert listed == hub.files[CHATS].keys() - {"README.md"}
    (tmp_path / "corpus/README.md").write_bytes(hub.files[CHATS]["README.md"])
    assert load_corpus(tmp_path / "corpus")["train"].info.license == "cc-by-nc-4.0"
