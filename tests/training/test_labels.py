import pytest
import tiny
import torch
import train
from transformers import AutoModel, AutoTokenizer

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.evaluation.systems import reactions_of
from modeling_emoelicitor.training.labels import move_to_labels, read_label_map, relabelled


@pytest.fixture
def parts(checkpoint):
    return AutoModel.from_pretrained(checkpoint), AutoTokenizer.from_pretrained(checkpoint)


def test_another_spelling_changes_nothing(parts):
    model, tokenizer = parts
    head = model.reaction_head.classifier.weight.clone()
    assert move_to_labels(*parts, [":joy:", "Happiness"]).endswith(
        "all its reactions. The corpus has no row for: anger."
    )
    assert tokenizer.reactions == tiny.REACTIONS and torch.equal(model.reaction_head.classifier.weight, head)


def test_what_is_known_of_a_kept_reaction_stays_and_the_lost_are_named(parts):
    model, tokenizer = parts
    head = model.reaction_head.classifier.weight.clone()
    tokenizer.set_label_words({"anger": "Blame me.", "😂": "joy"})
    said = move_to_labels(*parts, ["joy", "ANGER", "😂"])
    assert said.startswith("Reactions kept: anger, 😂.\nLearned anew: joy.\nLost: happiness.") and "--label_map" in said
    assert (tokenizer.reactions, tokenizer.label_words) == (["joy", "anger", "😂"], {"anger": "Blame me."})
    assert torch.equal(model.reaction_head.classifier.weight[1:], head[1:])


def test_a_label_map_renames_and_merges():
    rows = tiny.corpus()["train"]
    mapped = relabelled(rows, read_label_map([":joy:=Happiness", "ANGER=rage"], tiny.REACTIONS))
    assert mapped.features["reaction"].names == ["happiness", "rage"]
    assert (mapped["reaction"][:], mapped["response"][:]) == ([0] * 4 + [1] * 4 + [0] * 4, rows["response"][:])


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (["anger"], "takes words like"),
        (["joy=anger"], "labels are: happiness"),
        (["anger=a", "Anger=b"], "two meanings"),
    ],
)
def test_faults_in_a_label_map(pairs, cause):
    with pytest.raises(ValueError, match=cause):
        read_label_map(pairs, tiny.REACTIONS)


def test_fine_tuning_through_a_label_map_keeps_the_reactions_and_evaluation_follows_it(checkpoint, tmp_path, caplog):
    renamed = {"happiness": "joy", "anger": "Anger", "😂": "😂"}
    data = tiny.save_corpus(tmp_path, [row | {"reaction": renamed[row["reaction"]]} for row in tiny.ROWS[::-1]])
    (tmp_path / "run.yaml").write_text("label_map:\n  joy: happiness\nmax_steps: 2\nbf16: false\n")
    train.main(f"--data {data} --backbone {checkpoint} --output_dir {data}/out --config {data}/run.yaml".split())
    assert "keeps all its reactions" in caplog.text
    elicit = EmoElicitorPipeline(AutoModel.from_pretrained(data / "out"), AutoTokenizer.from_pretrained(data / "out"))
    assert reactions_of(elicit, list(renamed.values())) == elicit.reactions == tiny.REACTIONS
    assert [elicit.predict("who", reply=reply)[0]["label"] for reply in tiny.REPLIES.values()] == tiny.REACTIONS
