import json
import re
import runpy
import shutil
import tracemalloc

import numpy as np
import pytest
import tiny
import torch
from datasets import DatasetDict
from processes import ROOT
from tokenizers import BertWordPieceTokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, BertTokenizer, DistilBertConfig, DistilBertModel

from emoelicitor_cli import main
from modeling_emoelicitor import EmoElicitorConfig
from modeling_emoelicitor.evaluation import judges, metrics, scorers, sheets
from modeling_emoelicitor.evaluation.overlap import Overlap
from modeling_emoelicitor.evaluation.systems import Questions, prompted_replies
from modeling_emoelicitor.provenance import add_source
from modeling_emoelicitor.sharing.identity import corpus_checksum
from modeling_emoelicitor.training import load_corpus
from modeling_emoelicitor.training.corpus import split_for_judges, thin_dominant_labels
from modeling_emoelicitor.training.record import CORPUS, corpus_source

ROWS = [
    row | {"conversation_id": f"chat {i}", "response_emotion": row["reaction"]} for i, row in enumerate(tiny.ROWS * 8)
]


@pytest.fixture(scope="module")
def setting(tmp_path_factory, backbone_folder):
    """A corpus, and the options that make `evaluate` use tiny judges which have learned it."""
    data, encoder, folder = (tmp_path_factory.mktemp(name) for name in ("data", "encoder", "judges"))
    tiny.save_corpus(data, ROWS)
    test = [row | {"conversation_id": f"test {i}"} for i, row in enumerate(ROWS[:12])]
    tiny.corpus(test)["train"].to_parquet(data / "test.parquet")
    pieces = BertWordPieceTokenizer()
    pieces.train_from_iterator(tiny.TEXTS, 200)
    BertTokenizer(vocab=pieces.get_vocab()).save_pretrained(encoder)
    torch.manual_seed(0)
    config = DistilBertConfig(vocab_size=200, dim=32, hidden_dim=32, n_layers=1, n_heads=2, initializer_range=0.1)
    config.dropout = config.attention_dropout = config.seq_classif_dropout = 0.0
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

    sheet = (output / sheets.SHEET).read_text()
    assert "'=the cat" in sheet and "mine" not in sheet
    assert main(f"{command} {options} --output {output}".split()) == 1
    assert "may have been filled in" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 2: Expecting"),
        ("[1]", "line 2: expected an object"),
        ({"reaction": "glee"}, "line 2: Unknown reaction"),
        ({"reply": None}, "line 2: the reply is not text"),
        ({"id": "0", "reaction": ":joy:"}, "line 2: this id and reaction stand twice"),
        ({"context": ["b"]}, "line 2: this id has another context"),
        ({"system": "Be brief."}, "line 2: this id has another context"),
        ('{"id": 0, "reaction": "anger", "reply": "a"}', "line 2: expected an object with id, context"),
        ("", "lacks 20 replies"),
    ],
)
def test_faults_in_a_predictions_file(tmp_path, line, cause):
    first = {"id": 0, "context": tiny.CONTEXTS[0], "reaction": "😂", "reply": "a"}
    second = json.dumps(first | {"reaction": "anger"} | line) if isinstance(line, dict) else line
    (tmp_path / "p.jsonl").write_text(f"{json.dumps(first)}\n{second}")
    with pytest.raises(ValueError, match=cause):
        Questions.draw(tiny.corpus()["validation"], 7).read(tmp_path / "p.jsonl")


def test_predictions_may_be_one_json_array_and_carry_the_system_prompt(tmp_path):
    questions = Questions.draw(tiny.corpus([row | {"system": "Café."} for row in tiny.ROWS])["validation"], 2)
    replies = [["a", "b\u2028c", "d"], ["e", "f", "g"]]
    questions.write(tmp_path / "p.jsonl", replies)
    lines = [json.loads(line) for line in (tmp_path / "p.jsonl").read_bytes().splitlines()]
    assert {line["system"] for line in lines} == {"Café."}
    (tmp_path / "p.json").write_text(json.dumps([line | {"system": "Cafe\u0301."} for line in lines], indent=2))
    assert questions.read(tmp_path / "p.json") == questions.read(tmp_path / "p.jsonl") == replies


@pytest.mark.parametrize("rows", [ROWS[1:] + ROWS[:1], [ROWS[0] | {"response": "the cat"}, *ROWS[1:]]])
def test_judges_of_a_rebuilt_corpus_of_the_same_size_and_labels_are_refused(setting, rows, tmp_path, capsys):
    tiny.save_corpus(tmp_path, rows)
    shutil.copy(setting[0] / "test.parquet", tmp_path)
    assert main(f"{setting[1]} --data {tmp_path} --reference human --output {tmp_path}/out".split()) == 1
    assert "another corpus" in capsys.readouterr().err


def test_judges_follow_a_changed_split_and_refuse_a_changed_encoder(setting, tmp_path, capsys):
    folder = shutil.copytree(setting[1].partition("--judges ")[2].split()[0], tmp_path / "judges")
    corpus = load_corpus(setting[0])
    rows = [judges.train_judges(corpus, folder, split=split)["reaction"]["rows"] for split in ("test", "validation")]
    assert rows == [12, 6]
    assert main(f"judges --data {setting[0]} --output {folder} --encoder other/encoder".split()) == 1
    assert re.search(r"differ in encoder \(was .*, now other/encoder\)", capsys.readouterr().err)


def test_judges_are_not_written_over_something_else(setting, tmp_path):
    (tmp_path / "reaction").mkdir()
    (tmp_path / "reaction/config.json").write_text("{}")
    with pytest.raises(FileExistsError, match="holds no judge"):
        judges.train_judges(load_corpus(setting[0]), tmp_path)


def test_a_checkpoint_that_trained_on_the_judges_rows_is_refused(setting, checkpoint, tmp_path, capsys):
    command = f"{setting[1]} --split test --output {tmp_path}/out --model {tmp_path}/model --greedy".split()
    train = f"train --data {setting[0]} --backbone {checkpoint} --max_steps 1 --output_dir {tmp_path}/model"
    assert main(f"{train} --eval_strategy no --save_strategy no".split()) == 0
    assert main(command) == 1
    assert "trained on rows that the judges train on" in capsys.readouterr().err
    assert main([*command, "--allow-overlap"]) == 0
    assert "so its scores are too good" in (tmp_path / "out/results.md").read_text(encoding="utf-8")


def test_overlap_is_found_through_fine_tuning_and_rebuilding():
    def corpus(test):
        rows = tiny.corpus([ROWS[0] | {"conversation_id": f"c{i}"} for i in range(900)])["train"]
        return DatasetDict(train=rows.select([i for i in range(900) if i not in test]), test=rows.select(test))

    def fault(*runs, test=range(100)):
        config = EmoElicitorConfig()
        for rows in runs:
            add_source(config, corpus_source(rows, {CORPUS: corpus_checksum(first)}))
        return Overlap(corpus(test), "test").fault_of(config)

    first = corpus(range(100))
    held_out, unrelated = split_for_judges(first["train"])[0], tiny.corpus()["train"]
    assert fault(held_out) is fault(unrelated) is fault(unrelated, held_out) is None
    assert "judges" in fault(first["train"], held_out)
    assert "trained on rows of the test split" in fault(held_out, test=range(100, 200))
    assert "another build" in fault(held_out, test=range(99))


def test_memory_does_not_grow_with_contexts_times_labels_squared():
    labels, contexts = 300, 100
    tracemalloc.start()
    figures = metrics.elicitation((np.eye(labels) for _ in range(contexts)), np.ones((contexts, labels)), 1, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (figures["pro"], figures["reaction_accuracy"]) == (labels, 1)
    assert peak < contexts * labels**2 * 8 / 2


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


def test_the_comparison_tunes_repeats_contrasts_and_resumes(setting, backbone_folder, tmp_path):
    data, command = setting
    _, folder, *scorers = command.partition(" --judges")[2].split(" ")
    shutil.copytree(folder, tmp_path / "judges")
    script = runpy.run_path(str(ROOT / "benchmarks/compare_systems.py"))
    training = f"--backbone {backbone_folder('llama')} --max_steps 2 --bf16 false --disable_tqdm true"
    options = f"{data} --output {tmp_path} --seeds 0 1 --alphas 1 0.1 --judge {scorers[1]} --judge-learning-rate 1e-2"
    argv = [*options.split(), *scorers, "--contexts", "3", "--train-options", training]
    argv += ["--systems", "EmoElicitor", "Conditioned transformer"]
    script["main"](argv)

    def elbo(run):
        return json.loads((run / "config.json").read_text())["provenance"]["sources"][-1]["run"]["validation"]

    best = min((tmp_path / "emoelicitor").glob("seed-0-*"), key=lambda run: elbo(run)["negative_elbo"])
    scores = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*/scores-*.json")}
    assert {path.parent.name for path in scores} == {best.name, best.name.replace("d-0", "d-1"), "seed-0", "seed-1"}
    ours, theirs = (
        [json.loads(path.read_text())["y_avg"] for path in scores if path.parent.parent.name == name]
        for name in ("emoelicitor", "conditioned-transformer")
    )
    claims = (tmp_path / "claims.md").read_text()
    assert re.search(rf"beats Conditioned transformer \| Y-avg .* {np.mean(ours) - np.mean(theirs):.3f} \[", claims)
    assert "AUC of the reaction judge" in (tmp_path / "results.md").read_text()
    script["main"](argv)
    assert {path: path.stat().st_mtime_ns for path in scores} == scores
    assert (tmp_path / "claims.md").read_text() == claims

    verdicts = [([0.1, 0.2], 0.7), ([-0.1, 0.2], 0.7), ([-0.2, -0.1], 0.7), ([0.1, 0.2], 0.6)]
    assert [script["verdict"](interval, [{"relevance": value}]).partition(":")[0] for interval, value in verdicts] == [
        *("holds", "not shown", "the reverse holds", "not tested")
    ]
