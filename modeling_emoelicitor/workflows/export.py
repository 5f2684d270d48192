"""A checkpoint's writer as a stock causal model, for engines such as vLLM and llama.cpp. It is exact, or refused."""

import copy
import os
import shutil
import uuid
from itertools import product
from pathlib import Path

from huggingface_hub import ModelCardData
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase, TokenizersBackend

from ..card import as_markdown_text, origin
from ..configuration_emoelicitor import ElicitingConfig, EmoElicitorConfig
from ..conversation import as_conversation
from ..loading import open_checkpoint, open_config, writing
from ..modeling_emoelicitor import EmoElicitorModel
from ..provenance import license_of
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .export_template import chat_template

REMEDY = "To get a checkpoint that can be exported, train from a stock chat model: --backbone NAME --latents none."
# Endings, roles and runs of one speaker that a tokenizer or a template might treat differently in one piece of text.
PROBES = (
    as_conversation(["thank you"]),
    as_conversation(["Is it done yet?"]),
    as_conversation(["How was it?", " Not good.\n\nThey said no. "], system="You run a shop."),
    as_conversation(["hey"]) + as_conversation(["it costs 30", "Really", "yes 😂"]),
)


def export_checkpoint(checkpoint: str | os.PathLike, folder: str | os.PathLike) -> None:
    """Writes the backbone, and a chat template that takes `reaction`, to a new or empty folder.

    The reaction head and the safety classifiers stay behind: rank the server's replies with the checkpoint itself.
    """
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is not an empty folder. Export to a new one.")
    _check_kind(open_config(checkpoint))
    model, tokenizer = open_checkpoint(checkpoint)
    assert isinstance(model, EmoElicitorModel)
    if model.type_embedding.weight.any() or model.output_bias.any():
        raise _refusal("it has learned type embeddings or an output bias, for which a stock model has no place")
    unfinished = folder.with_name(f".{uuid.uuid4().hex}.tmp")
    unfinished.mkdir(parents=True)
    try:
        with writing(folder):
            _save(model, tokenizer, unfinished)
        _check_prompts(tokenizer, AutoTokenizer.from_pretrained(unfinished))
        if folder.exists():
            for file in unfinished.iterdir():
                shutil.move(file, folder)
        else:
            unfinished.rename(folder)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def _refusal(cause: str, remedy: str = REMEDY) -> ValueError:
    return ValueError(f"This checkpoint cannot be exported exactly: {cause}. {remedy}")


def _check_kind(config: PreTrainedConfig) -> None:
    if not isinstance(config, ElicitingConfig):
        return  # opening it names the fault
    if not isinstance(config, EmoElicitorConfig) or config.bidirectional_context:
        raise _refusal("its backbone is not a causal Transformer")
    if config.latents != "none":
        raise _refusal(f"its {config.latents} latents change the score of every token")


def _save(model: EmoElicitorModel, tokenizer: EmoElicitorTokenizer, folder: Path) -> None:
    generation, config = copy.deepcopy(model.generation_config), model.config
    input_only = range(len(model.output_bias), config.get_text_config().vocab_size)
    barred = {*(generation.suppress_tokens or []), *(config.control_token_ids or []), *input_only}
    generation.suppress_tokens = sorted(barred) or None
    model.backbone.generation_config = generation
    # Converters take the end of a reply from here.
    model.backbone.config.get_text_config().eos_token_id = generation.eos_token_id
    model.backbone.save_pretrained(folder)
    _stock_tokenizer(tokenizer).save_pretrained(folder)
    (folder / "README.md").write_text(_card(config), encoding="utf-8")


def _stock_tokenizer(tokenizer: EmoElicitorTokenizer) -> TokenizersBackend:
    variables = tokenizer.init_kwargs.get("backbone_template", {}).get("variables", {})
    stock = TokenizersBackend(
        tokenizer_object=Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()),
        bos_token=variables.get("bos_token"),
        eos_token=tokenizer.eos_token,
        pad_token=tokenizer.pad_token,
        unk_token=tokenizer.unk_token,
        padding_side="left",
    )
    stock.backend_tokenizer.no_padding()
    stock.chat_template = chat_template(tokenizer)
    return stock


def _check_prompts(ours: EmoElicitorTokenizer, stock: PreTrainedTokenizerBase) -> None:
    """We encode a prompt's parts one by one, and a server encodes it whole. Most tokenizers give the same ids."""
    for conversation, reaction in product(PROBES, ours.reactions):
        expected = ours.encode_prompt(ours.framing.context(conversation), reaction).input_ids
        options = {"reaction": reaction, "add_generation_prompt": True, "return_dict": False}
        if stock.apply_chat_template(conversation, **options) != expected:  # type: ignore[arg-type]
            raise _refusal("its tokenizer gives other tokens for a whole prompt than for the parts it was trained on")


def _card(config: ElicitingConfig) -> str:
    metadata = ModelCardData(
        library_name="transformers", license=license_of(config), base_model=config.base_model, tags=["emoelicitor"]
    )
    return f"""---
{metadata.to_yaml()}
---

# An exported EmoElicitor writer

This is a stock causal language model. Its chat template takes `reaction`, the feeling that the reply should cause.
Servers take it as `"chat_template_kwargs": {{"reaction": ...}}`. It ranks nothing, and has no safety checks.

- Reactions: {", ".join(map(as_markdown_text, config.reactions))}
{origin(config)}"""
