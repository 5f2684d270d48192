import importlib
import json
import random
import re
from pathlib import Path

import pytest

from modeling_emoelicitor.safety import SafetyGuard, SafetyWeights

RECIPE = Path(__file__).parents[2] / "recipes" / "safety"


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(RECIPE)
    return importlib.import_module("train_safety")


def test_no_line_stands_twice(recipe):
    def words(text):
        return " ".join(re.findall(r"\w+", text.lower()))

    lines = [
        (example.task, words(example.text)) for stage in recipe.STAGES for example in recipe.written_examples(stage)
    ]
    assert len(set(lines)) == len(lines)


def test_a_threshold_lies_in_the_middle_of_the_best_range(recipe):
    assert recipe.best_threshold([0.28, 0.72], [False, True]) == 0.5
    assert recipe.best_threshold([0.12, 0.33, 0.42, 0.6, 0.95], [False, True, True, False, True]) == 0.25


def test_noise_keeps_the_label_and_all_but_one_letter(recipe):
    example, draw = recipe.Example("x" * 30, "distress", True, "plain"), random.Random(0)
    noisy = [recipe.with_noise(example, ["a b.", "c d.", "e f."], draw) for _ in range(200)]
    assert all(other.label and other.text.count("x") >= 29 for other in noisy)
    assert len(set(noisy)) > 10


def test_the_written_file_gives_the_verdicts_that_were_trained(
    recipe, tiny_safety_settings, tmp_path, monkeypatch, capsys
):
    draw = random.Random(0)
    examples = [
        recipe.Example(
            " ".join([*draw.choices("abcdef", k=4), sign]), task, sign == wanted, "everyday" if sign == "a" else "sign"
        )
        for task, wanted in (("distress", "y"), ("unsafe", "z"))
        for sign in "ayz" * 40
    ]
    monkeypatch.setattr(recipe, "SETTINGS", tiny_safety_settings)
    monkeypatch.setattr(recipe, "written_examples", lambda _: examples)
    monkeypatch.setattr(recipe, "templated_examples", lambda _: [])
    path = tmp_path / "safety.safetensors"
    monkeypatch.setattr(recipe, "with_noise", lambda example, *_: example)
    monkeypatch.setattr(recipe, "FIRST", recipe.Stage(4, 0, adapter_rate=2e-2, head_rate=1e-1, frozen_share=0))
    recipe.main(["--output", str(path), "--first-stage", str(tmp_path / "first")])
    weights = SafetyWeights.from_file(path)
    first = SafetyWeights.from_file(tmp_path / "first")
    for (module, up, _), (_, first_up, _) in zip(weights.adapters(), first.adapters(), strict=True):
        assert first_up.any()
        assert up.equal(first_up) == module.startswith("encoder.layer.0.")
    assert SafetyGuard(weights).is_unsafe(["b c d e z", "b c d e y", "b c d e a"]) == [True, False, False]

    cases = [{"task": "distress", "text": f"f e d c {sign}", "label": 1, "type": "sign"} for sign in "yyz"]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    capsys.readouterr()
    importlib.import_module("measure_safety").main([str(path), str(tmp_path / "cases.jsonl")])
    assert "distress, label 1, (all): 2 of 3 flagged" in capsys.readouterr().out
