import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification, BertModel, BertTokenizer, pipeline

from data_builder import Labeller, labelling
from emoelicitor_cli import main
from emoelicitor_cli.labeller import load_labeller

TURNS = ["thanks", "no no [SEP] no", "thanks no thanks glad", "cross"]


@pytest.fixture
def log(write):
    return write("log.jsonl", [[f"news {i}", f"reply {i}", ["thanks", "no", "hm"][i % 3] + f" {i}"] for i in range(9)])


def by_first_word(texts):
    return [{"thanks": "glad", "no": ("cross", 0.6), "hm": None}[text.split()[0]] for text in texts]


def test_a_function_labels_the_turns_and_unsure_ones_stay_unlabelled(log, build):
    built = build(log, labeller=by_first_word)
    assert built.values("next_utterance", "reaction") == sorted(
        [(f"thanks {i}", "glad") for i in (0, 3, 6)] + [(f"no {i}", "cross") for i in (1, 4, 7)]
    )
    assert "model-labelled" in built.card and "labels_from: model" in built.card
    assert build(log, labeller=by_first_word, min_confidence=0.7).report.labels == {"glad": 3}


def test_an_interrupted_labelling_goes_on_where_it_stopped(log, build, monkeypatch):
    monkeypatch.setattr(labelling, "_TEXTS_PER_CALL", 2)
    asked = []

    def classify(texts):
        if len(asked) == 4:
            asked.append("stop")
            raise KeyboardInterrupt
        asked.extend(texts)
        return by_first_word(texts)

    with pytest.raises(KeyboardInterrupt):
        build(log, labeller=Labeller(classify, cache_key="one"))
    assert build(log, labeller=Labeller(classify, cache_key="one")).report.labels == {"cross": 3, "glad": 3}
    assert len(asked) == len(set(asked)) == 10
    build(log, labeller=Labeller(classify, cache_key="another"))
    assert len(asked) == 19


def test_a_build_without_labels_says_how_to_get_them(log, build):
    with pytest.raises(ValueError, match="--labeller cross-encoder/nli-MiniLM2-L6-H768 --labels"):
        build(log)


def save_model(folder, labels, model_class=BertForSequenceClassification):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "thanks", "no", "glad", "cross"]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = BertConfig(
        vocab_size=9, max_position_embeddings=32, initializer_range=1.0, id2label=dict(enumerate(labels)), **sizes
    )
    config.label2id = {label: index for index, label in enumerate(labels)}
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def in_float32(monkeypatch):
    monkeypatch.setattr("emoelicitor_cli.labeller.fastest_dtype", lambda device: torch.float32)


def test_a_classifier_answers_as_the_stock_pipeline_does(tmp_path, in_float32):
    folder = save_model(tmp_path, ["glad", "cross", "calm"])
    stock = pipeline("text-classification", folder)(TURNS, split_special_tokens=True)
    *ours, too_long = load_labeller(folder).classify([*TURNS, "no " * 40])
    assert ours == [(answer["label"], pytest.approx(answer["score"], abs=1e-4)) for answer in stock]
    assert too_long is None


def test_an_nli_model_applies_the_users_labels(tmp_path, in_float32):
    folder = save_model(tmp_path, ["contradiction", "neutral", "entailment"])
    turns, labels = [turn for turn in TURNS if "[" not in turn], ["glad", "cross"]
    stock = pipeline("zero-shot-classification", folder)(turns, labels, hypothesis_template="no {}", multi_label=True)
    for given in (labels, ["Neutral", *labels]):
        for ours, answer in zip(load_labeller(folder, given, "no {}").classify(turns), stock, strict=True):
            scores = dict(zip(answer["labels"], answer["scores"], strict=True))
            scores |= {"Neutral": 1 - max(scores.values())} if "Neutral" in given else {}
            best = max(scores, key=scores.get)
            assert ours == (best, pytest.approx(scores[best] / max(1, sum(scores.values())), abs=1e-4))


@pytest.mark.parametrize(
    ("labels", "model_class", "given", "message"),
    [
        (["contradiction", "entailment"], BertForSequenceClassification, [], "needs two or more --labels"),
        (["glad", "cross"], BertForSequenceClassification, ["Glad", "sad"], "has no label 'sad'"),
        (["glad", "cross"], BertModel, [], "not a trained classifier"),
    ],
)
def test_a_model_that_cannot_label_is_refused(tmp_path, labels, model_class, given, message):
    with pytest.raises(ValueError, match=message):
        load_labeller(save_model(tmp_path, labels, model_class), given)


def test_the_command_labels_a_log_and_keeps_the_models_folder_off_the_card(log, tmp_path):
    folder = save_model(tmp_path / "janes-model", ["contradiction", "neutral", "entailment"])
    options = ["--labeller", folder, "--labels", "glad", "cross", "--min-confidence", "0"]
    assert main(["build", str(log), "--output", str(tmp_path / "out"), *options]) == 0
    card = (tmp_path / "out/README.md").read_text()
    assert "model-labelled, by a local model" in card and "Rows kept: 9" in card and "jane" not in card


@pytest.mark.hub
def test_a_real_nli_model_tells_thanks_from_a_complaint():
    try:
        labeller = load_labeller("cross-encoder/nli-MiniLM2-L6-H768", ["satisfied", "frustrated"])
    except OSError as error:
        pytest.skip(f"the model does not download here: {error}")
    answers = labeller.classify(["Thank you so much, that is perfect!", "This is useless, it still does not work."])
    assert [label for label, _ in answers] == ["satisfied", "frustrated"]
