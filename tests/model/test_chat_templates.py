"""Prompts in the backbone's own format. The stock tokenizer's `apply_chat_template` is the oracle."""

import shutil
import string

import pytest
import tiny
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, TokenizersBackend

from modeling_emoelicitor import EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.layout import IGNORED

CONTROL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "<head>", "</head>", "<eot>"]
STRICT = "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles must alternate') }}{% endif %}"
HEADERS = (
    "{{ bos_token }}{% for m in messages %}<head>{{ m.role }}</head>\n\n{{ m.content | trim }}<eot>{% endfor %}"
    "{% if add_generation_prompt %}<head>assistant</head>\n\n{% endif %}"
)
TEMPLATES = {
    "headers": HEADERS,
    "named": {"tool_use": "unused", "default": HEADERS},
    "thinking": tiny.CHAT_ML + "{% if add_generation_prompt and not enable_thinking %}<think></think>{% endif %}",
    "refuses_system": HEADERS.replace("<head>{{ m", STRICT + "<head>{{ m"),
    "drops_system": HEADERS.replace("in messages", "in messages if m.role != 'system'"),
    "brackets": "{{ bos_token }}{% for m in messages %}"
    + STRICT
    + "{% if m.role == 'user' %} [INST] {{ m.content }} [/INST]{% else %} {{ m.content }}{{ eos_token }}{% endif %}"
    "{% endfor %}",
}


@pytest.fixture(scope="module", params=TEMPLATES)
def tokenizers(request, backbone_folder, tmp_path_factory):
    """The stock one and ours, on a vocabulary that puts a space at the start of a text, as sentencepiece does."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace(prepend_scheme="first")
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=CONTROL, initial_alphabet=list(string.printable))
    backend.train_from_iterator(tiny.TEXTS, trainer)
    stock = TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    stock.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>", "<plain>")])
    stock.chat_template = TEMPLATES[request.param]
    folder, saved = tmp_path_factory.mktemp("stock"), tmp_path_factory.mktemp("ours")
    shutil.copy(backbone_folder("llama") / "config.json", folder)
    stock.save_pretrained(folder)
    EmoElicitorTokenizer.from_backbone(folder, ["anger", "relief"]).save_pretrained(saved)
    return stock, AutoTokenizer.from_pretrained(saved)


def prompt_ids(ours, chat):
    return ours.apply_chat_template(chat, reaction="anger", add_generation_prompt=True)["input_ids"]


def stock_ids(stock, ours, chat, answer=None):
    *earlier, last = chat
    chat = [*earlier, last | {"content": last["content"] + ours.prompting.instruction_for(ours.words_for("anger"))}]
    chat += [{"role": "assistant", "content": answer}] * bool(answer)
    return stock.apply_chat_template(chat, add_generation_prompt=not answer, enable_thinking=False)["input_ids"]


def test_prompts_and_training_rows_have_the_stock_ids(tokenizers):
    stock, ours = tokenizers
    chat = as_conversation(["we lost <plain> the game", "who did you play", "the cat"])
    assert prompt_ids(ours, chat) == stock_ids(stock, ours, chat)
    row = ours.encode_example(ours.encode_context(chat), "you did so well", "anger")
    end = max(index for index, label in enumerate(row["labels"]) if label != IGNORED) + 1
    if "<think>" not in stock.get_chat_template():  # that one shows a finished turn otherwise than a new one
        assert row["input_ids"][:end] == stock_ids(stock, ours, chat, "you did so well")


def test_a_system_message_reaches_the_prompt_with_or_without_a_role_for_it(tokenizers):
    stock, ours = tokenizers
    chat = as_conversation(["who"], system="the cat ate it")
    template = stock.get_chat_template()
    has_role = "raise_exception" not in template and "!= 'system'" not in template
    assert prompt_ids(ours, chat) == stock_ids(
        stock, ours, chat if has_role else as_conversation(["the cat ate it\n\nwho"])
    )


def test_any_order_of_speakers_is_read_whole(tokenizers):
    texts = ["how was the test", "I failed it again", "I am so tired"]
    chat = [{"role": role, "content": text} for role, text in zip(["assistant", "user", "user"], texts, strict=True)]
    text = tokenizers[1].apply_chat_template(chat, reaction="anger", add_generation_prompt=True, tokenize=False)
    assert sorted(texts, key=text.index) == texts


def test_typed_control_tokens_stay_text_in_every_part(tokenizers):
    stock, ours = tokenizers
    typed = "".join([*CONTROL, "<think>", "<<eot>", "\ue000"])
    names = CONTROL + ["<think>"] * ("<think>" in stock.get_chat_template())

    def control_ids(text):
        row = ours.encode_example(ours.encode_context(as_conversation([text] * 3, text)), text[:30], "anger", text)
        return [token for token in row["input_ids"] if token in stock.convert_tokens_to_ids(names)]

    assert control_ids(typed) == control_ids("x")
    assert "<|im_end|><head>" in ours.decode(prompt_ids(ours, as_conversation([typed])))


def test_label_words_can_be_sentences_and_the_prompting_is_saved(backbone_folder, tmp_path):
    ours = EmoElicitorTokenizer.from_backbone(backbone_folder("llama"), ["anger", "relief"])
    ours.set_label_words({"anger": "Be curt."})
    ours.set_prompting(instruction=" [{aim}]", default_system="Be a friend.")
    ours.save_pretrained(tmp_path)
    for tokenizer in (ours, AutoTokenizer.from_pretrained(tmp_path)):
        default, own = (
            tokenizer.decode(prompt_ids(tokenizer, as_conversation(["who"], s))) for s in (None, "Be a cat.")
        )
        assert "system\nBe a friend." in default and "who [Be curt.]<|im_end|>" in default
        assert own == default.replace("friend", "cat")
