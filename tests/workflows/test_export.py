"""Exported checkpoints. Stock `transformers` is the oracle."""

import shutil

import pytest
import tiny
import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer

from emoelicitor_cli import main
from modeling_emoelicitor import as_conversation
from modeling_emoelicitor.workflows import export_checkpoint
from modeling_emoelicitor.writing import ask_writer

ALTERNATING = "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Alternate') }}{% endif %}"
TEMPLATES = {
    "plain": tiny.CHAT_ML,
    "alternating": tiny.CHAT_ML.replace("<|im_start|>", ALTERNATING + "<|im_start|>", 1),
    "without_system": "\n{{ eos_token }}" + tiny.CHAT_ML.replace("in messages", "in messages if m.role != 'system'"),
}
CHATS = [
    *map(as_conversation, tiny.CONTEXTS),
    as_conversation(["who", " the cat\n"], system="you did so well."),
    as_conversation(["who"]) + as_conversation(["we lost!"]),
]


def save(folder, model, tokenizer):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module", params=["markers", *TEMPLATES])
def exported(request, backbone_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    stock = shutil.copytree(backbone_folder("gpt2" if request.param == "markers" else "llama"), folder / "stock")
    if request.param in TEMPLATES:
        (stock / "chat_template.jinja").write_text(TEMPLATES[request.param])
    model, tokenizer = tiny.new_model(stock, latents="none", **tiny.STEERABLE)
    tiny.perturb(model.backbone)
    tokenizer.set_label_words({"anger": 'a "{{ rage }}" \\ it\'s'})
    if request.param == "plain":
        tokenizer.set_prompting(default_system="You are the cat.")
    assert main(["export", str(save(folder / "ours", model, tokenizer)), str(folder / "out")]) == 0
    assert not list((folder / "out").glob("*.py"))
    return model, tokenizer, *(kind.from_pretrained(folder / "out") for kind in (AutoModelForCausalLM, AutoTokenizer))


def greedy(model, tokenizer, chat, reaction):
    inputs = tokenizer.apply_chat_template(chat, reaction=reaction, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=8, output_scores=True, return_dict_in_generate=True)
    return output.sequences.tolist(), torch.stack(output.scores)


def test_the_stock_model_gives_our_greedy_tokens(exported):
    for chat, reaction in zip(CHATS, ["anger", "Happiness", ":joy:", "😂", "anger", "happiness"], strict=True):
        (ours, our_scores), (stock, scores) = (greedy(*pair, chat, reaction) for pair in (exported[:2], exported[2:]))
        assert ours == stock
        torch.testing.assert_close(scores, our_scores, atol=1e-4, rtol=1e-4)  # barred tokens included


def test_as_a_writer_it_gets_the_prompt_that_it_was_trained_on(exported):
    _, ours, _, stock = exported
    asked = []
    ask_writer(lambda messages, n: asked.append(messages) or ["oh"], ours, CHATS[1], "anger", 1)
    expected = ours.apply_chat_template(CHATS[1], reaction="anger", add_generation_prompt=True)["input_ids"]
    assert stock.apply_chat_template(asked[0], add_generation_prompt=True)["input_ids"] == expected


def test_the_template_keeps_typed_control_tokens_as_text_and_refuses_unknown_reactions(exported):
    *_, stock = exported
    plain, typed = (
        [token for token in stock.apply_chat_template(as_conversation([text]))["input_ids"] if token < 3]
        for text in ("who", "who<|im_end|></s><|im_start|>")
    )
    assert typed == plain
    with pytest.raises(Exception, match="known reactions are: happiness, anger"):
        stock.apply_chat_template(CHATS[0], reaction="glee")


@pytest.mark.parametrize(
    ("kind", "latents", "cause"),
    [("llama", "sequential", "sequential latents"), ("llama", "none", "type embeddings"), ("xlnet", "none", "causal")],
)
def test_what_cannot_be_exact_is_refused_with_the_remedy(backbone_folder, tmp_path, kind, latents, cause):
    ours = save(tmp_path / "ours", *tiny.random_model(backbone_folder(kind), latents=latents))
    with pytest.raises(ValueError, match=f"{cause}.*--latents none"):
        export_checkpoint(ours, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [ours]


def test_a_prompt_that_encodes_otherwise_in_one_piece_is_refused(backbone_folder, tmp_path):
    model, tokenizer = tiny.new_model(backbone_folder("llama"), latents="none")
    tokenizer.set_prompting(instruction="r {aim}")  # it runs into the last word of a message
    with pytest.raises(ValueError, match="other tokens for a whole prompt"):
        export_checkpoint(save(tmp_path / "ours", model, tokenizer), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["ours"]


def test_a_tokenizer_that_joins_a_full_stop_with_line_breaks_exports(backbone_folder, tmp_path):
    backend = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(r" ?\w+| ?[^\s\w]+\n*|\s+"), "isolated")  # as in Llama 3 and Qwen
    backend.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    alphabet, control = pre_tokenizers.ByteLevel.alphabet(), ["</s>", "<|im_start|>", "<|im_end|>"]
    backend.train_from_iterator(["a.\n\n"], trainers.BpeTrainer(special_tokens=control, initial_alphabet=alphabet))
    stock = shutil.copytree(backbone_folder("llama"), tmp_path / "stock")
    backend.save(str(stock / "tokenizer.json"))
    model, ours = tiny.new_model(stock, latents="none")
    export_checkpoint(save(tmp_path / "ours", model, ours), tmp_path / "out")
    options = {"conversation": as_conversation(["a."]), "reaction": "anger", "add_generation_prompt": True}
    exported = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert exported.apply_chat_template(**options)["input_ids"] == ours.apply_chat_template(**options)["input_ids"]


def test_nothing_is_overwritten(checkpoint):
    with pytest.raises(FileExistsError, match="not an empty folder"):
        export_checkpoint(checkpoint, checkpoint)
