"""8-bit products stay close to the exact ones, and leave the model's own weights as they are."""

import copy
from pathlib import Path

import pytest
import tiny
import torch
from transformers import AutoModel, AutoTokenizer, pipeline

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.engine_int8 import Int8Product
from modeling_emoelicitor.engine_weights import PAGE_MAP, Int8Matrix, borrow, release_pages
from modeling_emoelicitor.hardware import has_onednn
from modeling_emoelicitor.loading import open_pipeline

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.float32), reason="no oneDNN here")
TASK = "emotion-elicitation"


@pytest.fixture(scope="module")
def allowing(checkpoint, tmp_path_factory):
    """A checkpoint that allows 8 bits, as the starter does."""
    folder, model = tmp_path_factory.mktemp("int8"), AutoModel.from_pretrained(checkpoint)
    model.config.int8 = True
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(checkpoint).save_pretrained(folder)
    return str(folder)


def scores(elicit, reply="the cat"):
    return torch.tensor([item["score"] for item in sorted(elicit.predict("who", reply), key=lambda i: i["label"])])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("outputs", "inputs"), [(256, 512), (70, 200)])
def test_channels_a_hundred_times_the_others_cost_no_precision(dtype, outputs, inputs):
    torch.manual_seed(0)
    sizes = torch.ones(inputs).index_fill(0, torch.tensor([3, 77, 150]), 100)
    weights, bias = [torch.randn(outputs, inputs) / sizes for _ in range(2)], torch.randn(2 * outputs)
    product = Int8Product(borrow([torch.nn.Parameter(w.clone()) for w in weights], torch.int8), bias.to(dtype))
    calibration, values = (torch.randn(2, 1, 40, inputs) * sizes).to(dtype)
    values[0, 0] = 0
    product.exact(calibration)
    expected = values.float() @ torch.cat(weights).T + bias
    assert (product(values) - expected).norm() < 0.025 * expected.norm()


@torch.no_grad()
def test_the_first_token_of_every_row_has_its_exact_keys_and_values(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"))
    inputs = tiny.prompts(tokenizer)
    rows, firsts = torch.arange(len(tiny.CONTEXTS)), inputs["attention_mask"].argmax(1)
    inputs["input_ids"][1, firsts[1]] = 40  # one that calibration has not seen
    expected = model(**inputs, use_cache=True).cache
    with EmoElicitorPipeline(model, tokenizer, int8=True).engine.running() as fast:
        cache = fast(**inputs, use_cache=True).cache
    ours, exact = cache.layers[1].values, expected.layers[1].values
    torch.testing.assert_close(ours[rows, :, firsts], exact[rows, :, firsts], atol=1e-4, rtol=1e-4)
    assert 1e-3 < (ours[:, :, -1] - exact[:, :, -1]).norm() / exact[:, :, -1].norm() < 0.1


def test_8_bits_are_the_default_only_for_a_checkpoint_that_allows_them_and_is_opened_by_name(allowing, checkpoint):
    parts = {"model": AutoModel.from_pretrained(allowing), "tokenizer": AutoTokenizer.from_pretrained(allowing)}
    on = [pipeline(TASK, model=allowing), open_pipeline(allowing), open_pipeline(checkpoint, dtype="int8")]
    off = [pipeline(TASK, model=allowing, **options) for options in ({"int8": False}, {"dtype": "bfloat16"})]
    off += [pipeline(TASK, model=str(checkpoint)), pipeline(TASK, **parts), open_pipeline(allowing, dtype="float32")]
    assert [elicit.int8 for elicit in on + off] == [True] * len(on) + [False] * len(off)
    for options in ({}, {"num_beams": 2}):
        assert on[0]("I am so tired", reaction="anger", **options)[0]["reply"] == tiny.REPLIES["anger"]
    assert on[0].model.backbone.model.layers[0].mlp.up_proj.weight.loan.dtype == torch.int8


def test_int8_is_refused_where_it_cannot_run(backbone_folder):
    with pytest.raises(ValueError, match="int8 needs a Llama backbone"):
        EmoElicitorPipeline(*tiny.new_model(backbone_folder("xlnet")), int8=True)


def test_a_model_that_ran_in_8_bits_saves_exactly_and_its_edits_count(allowing, tmp_path):
    elicit, expected = open_pipeline(allowing), AutoModel.from_pretrained(allowing).state_dict()
    before = scores(elicit)
    elicit.model.save_pretrained(tmp_path)
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path).state_dict(), expected, atol=0, rtol=0)
    assert torch.equal(scores(elicit), before)
    for parameter in (p for p in elicit.model.backbone.model.layers.parameters() if p.ndim == 2):
        parameter.data.mul_(0.5)
    edited = scores(elicit)
    fresh = EmoElicitorPipeline(copy.deepcopy(elicit.model), elicit.tokenizer, "auto", int8=True)
    assert torch.equal(edited, scores(fresh)) and not torch.equal(edited, before)


@pytest.mark.skipif(not PAGE_MAP.exists(), reason="this system does not describe pages")
def test_mapped_weights_leave_resident_memory_unless_they_were_written_to(tmp_path):
    def resident_kilobytes():
        return int(Path("/proc/self/smaps").read_text().partition(str(path))[2].partition("Rss:")[2].split()[0])

    path, count = tmp_path / "weights", 2**20
    torch.ones(count).numpy().tofile(path)
    weight = torch.from_file(str(path), shared=False, size=count)
    assert weight.sum() == count and resident_kilobytes() == 4096
    release_pages(weight)
    assert resident_kilobytes() == 0
    weight[count // 2] = 0
    release_pages(weight)
    assert weight.sum() == count - 1


@pytest.mark.parametrize("shape", [(128, 192), (192, 64), (100, 72)])
def test_every_matrix_of_a_shape_multiplies_exactly_however_it_was_packed(shape):
    torch.manual_seed(0)
    levels, values = torch.randint(-63, 64, (3, *shape), dtype=torch.int8), torch.randint(-127, 128, (5, shape[1]))
    matrices = [Int8Matrix(matrix, torch.ones(shape[0])) for matrix in levels]
    for packed, matrix in zip(matrices, levels, strict=True):
        assert torch.equal(packed.times(values.to(torch.int8), torch.float32).long(), values @ matrix.long().T)
