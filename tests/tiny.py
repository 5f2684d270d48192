"""Tiny stock backbones, and a corpus in which only the label decides the reply."""

import itertools

import torch
from datasets import ClassLabel, Dataset, DatasetDict
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, TokenizersBackend, XLNetConfig

from modeling_emoelicitor import EmoElicitorModel, EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.instructions import Prompting
from modeling_emoelicitor.training import EmoElicitorCollator
from modeling_emoelicitor.vocabulary import train_xlnet_vocabulary

BACKBONES = ["xlnet", "llama", "gpt2"]
REPLIES = {"happiness": "you did so well", "anger": "that is your own fault", "😂": "the cat ate it"}
REACTIONS = list(REPLIES)
CONTEXTS = [
    ["I am so tired"],
    ["how was the test", "I failed it again"],
    ["we lost the game", "who did you play", "the team from the next town over"],
    ["where is my lunch"],
]
ROWS = [
    {"conversation_id": str(i), "context": context, "response": REPLIES[label], "reaction": label}
    | {"next_utterance": ["oh", "I see what you mean 😂"][i % 2]}
    for i, (label, context) in enumerate(itertools.product(REACTIONS, CONTEXTS))
]
TEXTS = [*itertools.chain(*CONTEXTS), *REPLIES.values(), "I see what you mean", "User: Assistant: user assistant"] * 5
INSTRUCTIONS = [Prompting().instruction_for(name) for name in ("happiness", "anger")] * 5
MIXED_ROWS = [ROWS[0], ROWS[6], ROWS[9]]
CHAT_ML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
STEERABLE = {"label_dropout": 0.2, "reaction_loss_weight": 2.0}


def save_backbone(kind, folder):
    torch.manual_seed(0)
    if kind == "xlnet":
        tokenizer = train_xlnet_vocabulary(TEXTS, ["happiness", "anger"], 200)
        config = XLNetConfig(vocab_size=len(tokenizer), d_model=32, n_layer=2, n_head=2, d_inner=64, dropout=0.0)
    else:
        trained = ByteLevelBPETokenizer()
        trained.train_from_iterator(TEXTS + INSTRUCTIONS, 500, special_tokens=["</s>", "<|im_start|>", "<|im_end|>"])
        tokenizer = TokenizersBackend(tokenizer_object=Tokenizer.from_str(trained.to_str()), eos_token="</s>")
        shape = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
        if kind == "llama":
            tokenizer.chat_template = CHAT_ML
            heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
            config = LlamaConfig(hidden_size=32, intermediate_size=64, num_hidden_layers=2, **heads, **shape)
        else:
            config = GPT2Config(n_embd=32, n_layer=2, n_head=2, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0, **shape)
    perturb(AutoModelForCausalLM.from_config(config), 0.05).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@torch.no_grad()
def perturb(model, scale=0.2):
    """Leaves no weight at its initial value, where a missing term would go unnoticed."""
    generator = torch.Generator().manual_seed(1)
    for parameter in model.parameters():
        parameter += scale * torch.randn(parameter.shape, generator=generator)
    return model


def new_model(backbone, **settings):
    torch.manual_seed(0)
    model = EmoElicitorModel.from_backbone(backbone, REACTIONS, **{"latent_size": 4, **settings})
    return model, EmoElicitorTokenizer.from_backbone(backbone, REACTIONS)


def random_model(backbone, **settings):
    model, tokenizer = new_model(backbone, **settings)
    return perturb(model), tokenizer


def collate(model, tokenizer, rows=MIXED_ROWS):
    return EmoElicitorCollator(tokenizer, model.config)(rows)


def prompts(tokenizer, contexts=CONTEXTS, reaction="anger"):
    conversations = [as_conversation(context) for context in contexts]
    return tokenizer.apply_chat_template(
        conversations, reaction=reaction, add_generation_prompt=True, return_tensors="pt"
    )


def corpus(rows=ROWS):
    names = list(dict.fromkeys(row["reaction"] for row in rows))
    split = Dataset.from_list(rows).cast_column("reaction", ClassLabel(names=names))
    return DatasetDict(train=split, validation=split.select(range(7)))


def save_corpus(folder, rows=ROWS):
    for name, split in corpus(rows).items():
        split.to_parquet(folder / f"{name}.parquet")
    return folder
