"""The engine holds the only copy of the weights that it packs, and never computes with stale ones."""

import copy
import gc
import pickle
import threading
import weakref

import pytest
import tiny
import torch
from processes import run
from transformers import AutoModel

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.engine import PackedEngine, choose_engine
from modeling_emoelicitor.hardware import has_onednn

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.float32), reason="no oneDNN here")


def engine_logits(model, inputs, dtype=torch.float32):
    engine = choose_engine(model, dtype)
    assert isinstance(engine, PackedEngine)
    with engine.running() as fast:
        return fast(**inputs).logits


def held_values(parameter):
    with torch._C.DisableTorchFunctionSubclass():
        return parameter.untyped_storage().nbytes() // parameter.element_size()


def test_a_write_to_any_one_value_is_seen(backbone):
    model, tokenizer = tiny.random_model(backbone)
    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[:1])
    for name, parameter in list(model.named_parameters()):
        engine_logits(model, inputs)
        parameter.data.view(-1)[parameter.numel() // 2] += 0.5
        with torch.no_grad():
            torch.testing.assert_close(
                engine_logits(model, inputs), model(**inputs).logits, atol=1e-4, rtol=1e-4, msg=name
            )


def test_the_engine_drops_nothing_out(backbone):
    model, tokenizer = tiny.random_model(backbone)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.5
    inputs = tiny.prompts(tokenizer)
    logits = engine_logits(model.train(), inputs)
    torch.testing.assert_close(logits, model.eval()(**inputs).logits, atol=1e-4, rtol=1e-4)


def test_a_write_through_a_tensor_that_was_taken_earlier_is_seen(backbone):
    model, tokenizer = tiny.random_model(backbone)
    inputs, weights = tiny.prompts(tokenizer), model.state_dict()
    before = engine_logits(model, inputs)
    for weight in weights.values():
        weight.mul_(0.9)
    after = engine_logits(model, inputs)
    torch.testing.assert_close(after, model(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(after, before)


@pytest.mark.parametrize(
    ("stored", "computed"),
    [(torch.float32,) * 2, (torch.bfloat16,) * 2, (torch.float32, torch.bfloat16), (torch.bfloat16, torch.float32)],
)
def test_a_model_saves_copies_and_trains_as_if_no_engine_had_run(backbone, stored, computed, tmp_path):
    if not has_onednn(torch.device("cpu"), computed):
        pytest.skip("no bfloat16 instructions here")
    original, tokenizer = tiny.random_model(backbone)
    original.to(stored).save_pretrained(tmp_path / "original")
    model, inputs = AutoModel.from_pretrained(tmp_path / "original"), tiny.prompts(tokenizer)
    expected = copy.deepcopy(model.state_dict())

    def saved():
        model.save_pretrained(tmp_path / "saved")
        return AutoModel.from_pretrained(tmp_path / "saved")

    for duplicate in (lambda: model, lambda: copy.deepcopy(model), saved):
        logits = engine_logits(model, inputs, computed)
        torch.testing.assert_close(duplicate().state_dict(), expected, atol=0, rtol=0)
    torch.testing.assert_close(logits.softmax(-1), model(**inputs).logits.softmax(-1), atol=0.05, rtol=0)
    engine_logits(model, inputs, computed)
    assert all(p.isfinite().all() for p in pickle.loads(pickle.dumps(list(model.parameters()))))
    engine_logits(model, inputs, computed)
    model.train()(**tiny.collate(model, tokenizer)).loss.backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_packed_weights_are_not_held_twice_nor_packed_again(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"), **tiny.STEERABLE)
    elicit = EmoElicitorPipeline(model, tokenizer)
    elicit("who", reaction="anger", max_new_tokens=2)
    matrices = [p for name, p in model.named_parameters() if "proj" in name or "lm_head" in name]
    assert {held_values(p) for p in matrices} == {1}
    loans = [p.loan for p in matrices]
    elicit("who", reaction="anger", max_new_tokens=2, num_beams=2)
    elicit.predict("who", "the cat")
    assert [p.loan for p in matrices] == loans and all(loan.originals is None for loan in loans)


def test_a_model_that_is_dropped_frees_its_packed_weights_at_once(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"))
    EmoElicitorPipeline(model, tokenizer)("who", reaction="anger", max_new_tokens=2)
    loan = weakref.ref(model.backbone.model.layers[0].mlp.up_proj.weight.loan)
    gc.disable()
    try:
        del model
        assert loan() is None
    finally:
        gc.enable()


def test_threads_may_share_a_pipeline_from_its_first_call(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"), **tiny.STEERABLE)
    expected = EmoElicitorPipeline(copy.deepcopy(model), tokenizer).predict("who", "the cat")
    elicit, results = EmoElicitorPipeline(model, tokenizer), []
    threads = [threading.Thread(target=lambda: results.append(elicit.predict("who", "the cat"))) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert results == [expected] * 6


def test_a_hook_on_a_layer_runs(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"))
    elicit, calls = EmoElicitorPipeline(model, tokenizer), []
    before = elicit("who", reaction="anger", max_new_tokens=3)
    model.backbone.model.layers[0].mlp.register_forward_hook(lambda *_: calls.append(1))
    assert elicit("who", reaction="anger", max_new_tokens=3) == before and len(calls) == 3


def test_the_default_pipeline_and_int8_run_with_avx2_alone(checkpoint):
    program = f"""import modeling_emoelicitor, torch, transformers
for options in dict(), dict(dtype="bfloat16"), dict(int8=True):
    elicit = transformers.pipeline("emotion-elicitation", model={str(checkpoint)!r}, **options)
    print(elicit("I am so tired", reaction="anger")[0]["reply"])

from modeling_emoelicitor.engine_int8 import Int8Product
from modeling_emoelicitor.engine_weights import borrow
# After the rotation every value is at its top level, so that sums of 16 bits would overflow.
values = torch.eye(64)[None, [0, 0]]
product = Int8Product(borrow([torch.nn.Parameter(values[0].repeat(8, 1))], torch.int8), None)
torch.testing.assert_close(product.exact(values), product(values), rtol=0.02, atol=0)"""
    avx2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    result = run("python", "-c", program, env=avx2)
    assert result.returncode == 0 and result.stdout.count(tiny.REPLIES["anger"]) == 3, result.stderr
