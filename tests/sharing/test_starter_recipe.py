import json
from dataclasses import replace
from functools import partial

import tiny
import torch
import train_starter
from safetensors.torch import load_file

from modeling_emoelicitor import EmoElicitorPipeline, starter


def test_the_recipe_learns_reactions_and_quality_from_ratings(backbone_folder, tmp_path, monkeypatch):
    settings = starter.STARTER.settings | {"reaction_layer": 1}
    blueprint = replace(starter.STARTER, backbone=str(backbone_folder("llama")), revision=None, settings=settings)
    rated = [
        ("you did so well", "happiness", 1, 1),
        ("that is your own fault", "anger", 1, 1),
        ("the cat ate it", "happiness", 0, 0),
    ]
    replies = [dict(zip(("reply", "reaction", "sense", "grounded"), values, strict=True)) for values in rated]
    rows = [{"context": context, "system": None, "replies": replies} for context in tiny.CONTEXTS]
    (tmp_path / "data").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setattr(train_starter, "untrained", partial(starter.untrained, blueprint))
    monkeypatch.setattr(train_starter, "REACTION_PENALTY", 1.0)
    monkeypatch.setattr("sys.argv", ["", "--data", str(tmp_path / "data"), "--output", str(tmp_path / "heads")])
    train_starter.main()

    model, tokenizer = starter.untrained(blueprint)
    starter.trained_heads(model).load_state_dict(load_file(tmp_path / "heads"))
    elicit, texts = EmoElicitorPipeline(model, tokenizer), [item["reply"] for item in replies]
    assert [scores[0]["label"] for scores in elicit.predict("I am so tired", texts)] == [item[1] for item in rated]
    quality = model.quality_head(train_starter.head_inputs(elicit, rows[:1]))
    assert (quality[2] < quality[:2]).all()


def test_the_regression_ends_where_the_gradient_of_its_objective_is_zero():
    inputs = torch.randn(200, 5, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 6) + 3
    targets = (inputs[:, :1] > 3).float()
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    weight, bias = train_starter.logistic_regression(inputs, targets, 1, loss, penalty=4.0)
    errors = (inputs @ weight.T + bias).sigmoid() - targets
    assert errors.sum().abs() < 0.05
    torch.testing.assert_close(errors.T @ (inputs - inputs.mean(0)), -8 * weight * inputs.var(0), atol=0.1, rtol=0)


def test_no_check_pair_has_a_context_of_the_training_data():
    trained, checked = (
        {tuple(row["context"]) for row in train_starter.read_rows(paths)}
        for paths in (train_starter.DATA, [train_starter.DATA[0].with_name("check_pairs.jsonl")])
    )
    assert checked and checked.isdisjoint(trained)
