import csv
import json
import math

import pytest
import tiny
import torch
from tokenizers import BertWordPieceTokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, BertTokenizer, DistilBertConfig, DistilBertModel

from emoelicitor_cli import main
from modeling_emoelicitor.evaluation import judges, ratings, scorers
from modeling_emoelicitor.evaluation.systems import Questions, prompted_replies
from modeling_emoelicitor.training import load_corpus
from modeling_emoelicitor.training.corpus import thin_dominant_labels

ROWS = [row | {"conversation_id": str(i), "response_emotion": row["reaction"]} for i, row in enumerate(tiny.ROWS * 8)]


@pytest.fixture(scope="module")
def setting(tmp_path_factory, backbone_folder):
    """A corpus, and the options that make `evaluate` use tiny judges which have learned it."""
    data, encoder, folder = (tmp_path_factory.mktemp(name) for name in ("data", "encoder", "judges"))
    tiny.save_corpus(data, ROWS)
    pieces = BertWordPieceTokenizer()
    pieces.train_from_iterator(tiny.TEXTS, 200)
    BertTokenizer(vocab=pieces.get_vocab()).save_pretrained(encoder)
    torch.manual_seed(0)
    config = DistilBertConfig(vocab_size=200, dim=32, hidden_dim=32, n_layers=1, n_heads=2, initializer_range=0.1)
    DistilBertModel(config).save_pretrained(encoder)
    judges.train_judges(load_corpus(data), folder, str(encoder), epochs=30, split="validation", learning_rate=1e-2)
    scoring = f"--vectors {encoder} --relevance-encoder {encoder} --fluency-model {backbone_folder('gpt2')}"
    return data, f"evaluate --data {data} --split validation --judges {folder} {scoring}"


def test_checkpoints_files_and_references_in_one_table(setting, checkpoint, tmp_path, capsys):
    command, file, output = setting[1], tmp_path / "mine.jsonl", tmp_path / "out"
    assert main(f"{command} --questions {file}".split()) == 0
    asked = [json.loads(line) for line in file.read_text().splitlines()]
    file.write_text("\ufeff" + "\r\n\r\n".join(json.dumps(line | {"reply": "=the cat"}) for line in reversed(asked)))
    options = f"--model {checkpoint} --predictions {file} --reference human --reference canned --rating-sheet"
    assert main(f"{command} {options} --output {output}".split()) == 0

    report = json.loads((output / "results.json").read_text())
    systems = report["systems"]
    assert systems["model"]["pro"] > 2.5 and systems["model"]["perplexity"] < 1.5
    assert systems["model"]["bleu"] == systems["human"]["bleu"] == pytest.approx(100)
    assert (systems["mine.jsonl"]["pro"], systems["human"]["pro"]) == pytest.approx((1, 1), abs=1e-12)
    assert systems["mine.jsonl"]["most_repeated"] == 1 and systems["canned"]["relevance"] == pytest.approx(0.5)
    assert report["judges"]["reaction"]["accuracy"] == 1 > report["judges"]["reaction"]["majority_accuracy"]
    assert "| Acc@1 % |" in capsys.readouterr().out
    assert len(list(output.glob("*.png"))) == 2

    sheet = (output / ratings.SHEET).read_text()
    assert "'=the cat" in sheet and "mine" not in sheet
    assert main(f"{command} {options} --output {output}".split()) == 1
    assert "may have been filled in" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 2: Expecting"),
        ("[1]", "line 2: expected an object"),
        ('{"id": 0, "reaction": "glee", "reply": "a"}', "line 2: Unknown reaction"),
        ('{"id": 0, "reaction": "anger", "reply": null}', "line 2: the reply is not text"),
        ('{"ID": "0", "Reaction": ":joy:", "reply": "a"}', "line 2: this id and reaction stand twice"),
        ('{"id": 0, "reaction": "anger", "reply": "a", "context": ["b"]}', "line 2: this id has another context"),
        ("", "lacks 20 replies"),
    ],
)
def test_faults_in_a_predictions_file(tmp_path, line, cause):
    (tmp_path / "p.jsonl").write_text('{"id": 0, "reaction": "😂", "reply": "a"}\n' + line)
    with pytest.raises(ValueError, match=cause):
        Questions.draw(tiny.corpus()["validation"], 7).read(tmp_path / "p.jsonl")


def test_judges_of_another_corpus_are_refused(setting, corpus_folder, capsys):
    assert (
        main(f"{setting[1]} --data {corpus_folder} --reference human --output {setting[0].parent / 'x'}".split()) == 1
    )
    assert "another corpus" in capsys.readouterr().err


def test_thinning():
    rows = tiny.corpus(tiny.ROWS[:1] * 100 + tiny.ROWS[4:5] * 30 + tiny.ROWS[8:9] * 5)["train"]
    assert sorted(thin_dominant_labels(rows)["reaction"]) == [0] * 10 + [1] * 10 + [2] * 5


def test_fluency_is_the_stock_models_loss(backbone_folder):
    folder, texts = backbone_folder("gpt2"), ["the cat ate it", "who"]
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    for text, (loss, tokens) in zip(texts, scorers.LanguageModel(folder)(texts), strict=True):
        ids = torch.tensor([[0, *tokenizer.encode(text)]])
        assert (loss / tokens, tokens) == pytest.approx(
            (model(ids, labels=ids).loss.item(), ids.shape[1] - 1), rel=0.01
        )


def test_the_prompted_model_answers_each_context_for_each_reaction(backbone_folder):
    questions = Questions.draw(tiny.corpus()["validation"], 3)
    together, alone = (prompted_replies(questions, backbone_folder("llama"), size, torch.float32) for size in (4, 1))
    assert together == alone and [len(group) for group in together] == [3, 3, 3]


def fill(folder, name, marks, separator=",", title=""):
    rows = list(csv.reader((folder / ratings.SHEET).open(encoding="utf-8-sig", newline="")))
    with (folder / name).open("w", newline="") as file:
        file.write(title)
        filled = [[*row[:4], 1, mark, mark] for row, mark in zip(rows[1:], marks, strict=True)]
        csv.writer(file, delimiter=separator).writerows([[cell.upper() for cell in rows[0]], *reversed(filled), []])
    return folder / name


def test_ratings_and_kappa(tmp_path):
    questions = Questions.draw(tiny.corpus()["validation"], 2)
    ratings.write_rating_sheet(questions, {"a": [["x"] * 3] * 2, "b": [["y"] * 3] * 2}, tmp_path)
    sheets = [fill(tmp_path, "1.csv", [1, 1, 0, 0]), fill(tmp_path, "2.csv", [1, "no", 0, 0], ";", "My ratings\n\n")]
    result = ratings.read_ratings(tmp_path / ratings.KEY, sheets)
    key = json.loads((tmp_path / ratings.KEY).read_text())
    expected = {name: sum(m for i, m in (("1", 2), ("2", 1)) if key[i] == name) / 4 for name in "ab"}
    assert {name: rates["emotion"] for name, rates in result["rates"].items()} == expected
    chance = (3 / 8) ** 2 + (5 / 8) ** 2
    assert math.isclose(result["fleiss_kappa"]["emotion"], (3 / 4 - chance) / (1 - chance))
    assert result["fleiss_kappa"]["grammar"] is None
    with pytest.raises(ValueError, match="row 2: coherence is '', not 0 or 1"):
        ratings.read_ratings(tmp_path / ratings.KEY, [fill(tmp_path, "3.csv", [1, 1, 1, ""])])
