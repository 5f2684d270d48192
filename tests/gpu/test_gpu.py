"""A GPU gives the CPU's results. Without one these are skipped; EMOELICITOR_TEST_DEVICE=cpu tries the tests out."""

import copy
import os

import pytest
import tiny
import torch
from training.trainers import make_trainer

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.hardware import best_device, has_fast_bfloat16
from modeling_emoelicitor.request import PAPER_DECODING
from modeling_emoelicitor.training import add_lora

NAMED = os.environ.get("EMOELICITOR_TEST_DEVICE")
DEVICE = torch.device(NAMED) if NAMED else best_device()
pytestmark = pytest.mark.skipif(DEVICE.type == "cpu" and not NAMED, reason="no GPU here")
needs_bfloat16 = pytest.mark.skipif(not has_fast_bfloat16(DEVICE), reason="this device has no bfloat16")


def on_both(backbone, **options):
    model, tokenizer = tiny.random_model(backbone, **tiny.STEERABLE)
    there = EmoElicitorPipeline(copy.deepcopy(model), tokenizer, device=DEVICE, **options)
    return EmoElicitorPipeline(model, tokenizer, device="cpu"), there


def forecasts(elicit):
    found = elicit.predict(tiny.CONTEXTS, reply="the cat ate it")
    return torch.tensor([[item["score"] for item in sorted(items, key=lambda i: i["label"])] for items in found])


@pytest.mark.parametrize("options", [{}, {"guidance_scale": 2}, {"num_beams": 2}, {"latent_seed": 1}])
def test_replies_are_those_of_the_cpu(backbone, options):
    options = PAPER_DECODING | {"reaction": tiny.REACTIONS, "max_new_tokens": 6} | options
    here, there = (
        [result["reply"] for results in elicit(tiny.CONTEXTS, **options) for result in results]
        for elicit in on_both(backbone)
    )
    assert here == there


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), pytest.param("auto", 0.1, marks=needs_bfloat16)])
def test_forecasts_are_those_of_the_cpu(backbone, dtype, tolerance):
    here, there = on_both(backbone, dtype=dtype)
    torch.testing.assert_close(forecasts(there), forecasts(here), atol=tolerance, rtol=0)
    assert len(there("who", reaction="anger", num_replies=2, max_new_tokens=4)) == 2


def test_the_loss_and_its_gradients_are_those_of_the_cpu(backbone):
    model, tokenizer = tiny.random_model(backbone, **tiny.STEERABLE)
    batch, found = tiny.collate(model, tokenizer), []
    batch["latent_noise"] = torch.randn(*batch["input_ids"].shape, model.config.latent_size)
    for device in ("cpu", DEVICE):
        moved = copy.deepcopy(model).to(device)
        loss = moved(**{name: values.to(device) for name, values in batch.items()}).loss
        loss.backward()
        found.append([loss.cpu(), *(p.grad.cpu() for p in moved.parameters() if p.grad is not None)])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(
    "precision",
    [
        pytest.param("bf16", marks=needs_bfloat16),
        pytest.param("fp16", marks=pytest.mark.skipif(DEVICE.type != "cuda", reason="float16 training needs CUDA")),
    ],
)
def test_training_in_mixed_precision_learns(backbone, precision, lora, tmp_path):
    model, tokenizer = tiny.new_model(backbone, **tiny.STEERABLE)
    options = {"use_cpu": DEVICE.type == "cpu", "max_steps": 30, precision: True}
    trainer = make_trainer(add_lora(model, 4) if lora else model, tokenizer, tmp_path, **options)
    before = trainer.evaluate()["eval_reconstruction"]
    trainer.train()
    assert model.device.type == DEVICE.type and trainer.evaluate()["eval_reconstruction"] < 0.9 * before
