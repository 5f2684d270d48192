"""Every operation of generation, ranking and training has a kernel on CUDA and on Apple's MPS."""

from contextlib import contextmanager

import pytest
import tiny
import torch
from training.accelerator_ops import watching
from training.trainers import make_trainer
from transformers import Trainer

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.training import add_lora


def test_the_check_finds_what_would_fail_and_passes_what_moved_to_the_cpu():
    weight = torch.nn.Parameter(torch.ones(3))
    with watching() as operations:
        (2 * weight).cpu().double().take(torch.tensor([0]))
    assert not operations.faults()
    with watching() as operations, torch.inference_mode():
        (2 * weight).take(torch.tensor([0])).double()
    assert operations.faults() == {"aten::take has no MPS kernel", "aten::_to_copy in float64, which MPS lacks"}


@pytest.mark.parametrize(
    ("kind", "latents", "lora"), [("xlnet", "sequential", False), ("llama", "single", True), ("gpt2", "none", False)]
)
def test_training_generation_and_ranking(backbone_folder, tmp_path, monkeypatch, kind, latents, lora):
    monkeypatch.setattr("modeling_emoelicitor.engine.has_onednn", lambda *_: False)  # as on any other device
    model, tokenizer = tiny.random_model(backbone_folder(kind), latents=latents, **tiny.STEERABLE)
    trainer = make_trainer(add_lora(model, 2) if lora else model, tokenizer, tmp_path, max_steps=1, logging_steps=1)
    with watching() as operations:
        trainer.train()
        trainer.evaluate()
        trainer.merge_adapters()
        trainer.calibrate()
        elicit, chat = EmoElicitorPipeline(trainer.model, tokenizer), "I am so tired"
        noise = {} if latents == "none" else {"latent_seed": 1}
        sampling = {"num_candidates": 3, "guidance_scale": 2, "top_k": 5, "top_p": 0.9, "fit_weight": 1, **noise}
        elicit([chat, "who"], reaction=tiny.REACTIONS, max_new_tokens=2, **sampling)
        elicit(
            chat, reaction="anger", max_new_tokens=2, num_beams=2, num_candidates=1, guidance_scale=1, do_sample=False
        )
        elicit.rank(chat, replies=["who", "the cat"], reaction="anger")
        elicit.predict(chat, reply="the cat")
    assert {"aten::embedding", "aten::_fused_adamw_", "aten::topk"} <= operations.seen
    assert not operations.faults()


def test_validation_puts_back_the_accelerators_random_numbers(backbone_folder, tmp_path, monkeypatch):
    trainer, forked = make_trainer(*tiny.new_model(backbone_folder("llama")), tmp_path), []

    @contextmanager
    def fork_rng(devices, device_type):
        forked.append((list(devices), device_type))
        yield

    monkeypatch.setattr(torch.random, "fork_rng", fork_rng)
    monkeypatch.setattr(Trainer, "evaluation_loop", lambda *_: None)
    monkeypatch.setattr(type(trainer.args), "device", torch.device("mps"))
    trainer.evaluation_loop()
    assert forked == [([torch.device("mps")], "mps")]
