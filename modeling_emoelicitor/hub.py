"""Uploading a checkpoint. Every `push_to_hub` of ours ends in a `Repository`, which holds the Hub's rules."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, no_type_check

from huggingface_hub import CommitInfo
from transformers import AutoConfig, PreTrainedTokenizerBase
from transformers.dynamic_module_utils import get_relative_import_files
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME

from .card import FORMAT_1_CARD, card_for, fixed_metadata, with_repository
from .configuration_emoelicitor import ElicitingConfig
from .pushing import SharedPart
from .repository import Repository
from .tokenization_emoelicitor import EmoElicitorTokenizer

REQUIRED_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
OPTIONAL_FILES = ("chat_template.jinja", "additional_chat_templates/*.jinja")
ENTRY_MODULES = ("modeling_emoelicitor.py", "pipeline_emoelicitor.py", "tokenization_emoelicitor.py")
# A file that stayed behind from an earlier upload could be loaded in place of the new ones.
SUPERSEDED = (SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME, "model-*-of-*.safetensors", *OPTIONAL_FILES)


def checkpoint_files(folder: Path) -> dict[str, Path]:
    """The checkpoint's own files, so that optimiser state, data and notes in the folder stay at home."""
    names, index = [*REQUIRED_FILES], folder / SAFE_WEIGHTS_INDEX_NAME
    if index.is_file() and (folder / SAFE_WEIGHTS_NAME).is_file():
        raise ValueError(f"{folder} holds two sets of weights: {SAFE_WEIGHTS_NAME} and shards. Delete the older one.")
    if index.is_file():
        names += [index.name, *json.loads(index.read_bytes())["weight_map"].values()]
    else:
        names.append(SAFE_WEIGHTS_NAME)
    if missing := [name for name in dict.fromkeys(names) if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder} is not a finished checkpoint: it lacks {', '.join(missing)}.")
    names += [path.relative_to(folder).as_posix() for pattern in OPTIONAL_FILES for path in folder.glob(pattern)]
    for module in (folder / name for name in ENTRY_MODULES if (folder / name).is_file()):
        names += [module.name, *(Path(path).name for path in get_relative_import_files(module))]
    return {name: folder / name for name in names}


def push_checkpoint(
    folder: str | os.PathLike,
    repo_id: str,
    *,
    private: bool | None = True,
    token: str | bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    commit_message: str | None = None,
    commit_description: str | None = None,
    tags: str | Sequence[str] | None = None,
    config: ElicitingConfig | None = None,
) -> CommitInfo:
    """Uploads a saved checkpoint with its card. Only `private=False` creates a public repository, or writes to one.

    `config` is the folder's own, for a caller that runs as remote code and so cannot have it read here.
    """
    files = checkpoint_files(Path(folder))
    config = config or AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(config, "provenance"):
        raise ValueError(f"{folder} is a '{config.model_type}' model, not an EmoElicitor checkpoint.")
    card = card_for(config, Path(folder), [tags] if isinstance(tags, str) else tags or [])
    repository = Repository(repo_id, private=private, token=token, revision=revision)
    return repository.upload(
        files,
        with_repository(card, repository.id),
        replacing=SUPERSEDED,
        fixed_metadata=fixed_metadata(config),
        unedited_card=FORMAT_1_CARD,
        create_pr=create_pr,
        commit_message=commit_message or "Upload the checkpoint",
        commit_description=commit_description,
    )


class SharedModel(SharedPart):
    """A model's way to the Hub."""

    @no_type_check  # it takes a tokenizer, which the stock method does not
    def push_to_hub(
        self,
        repo_id: str,
        tokenizer: PreTrainedTokenizerBase | None = None,
        *,
        max_shard_size: int | str = "50GB",
        **options: Any,
    ) -> CommitInfo:
        """Uploads a whole checkpoint: weights, tokenizer, code and a card. `options` are those of `push_checkpoint`.

        Without `tokenizer`, the one beside the checkpoint that this model was loaded from is sent.
        """
        if tokenizer is None:
            if not self.name_or_path:
                raise ValueError("This model was not loaded from a checkpoint: call push_to_hub(NAME, tokenizer).")
            tokenizer = EmoElicitorTokenizer.from_pretrained(self.name_or_path, token=options.get("token"))
        self.check_tokenizer(tokenizer)
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder, max_shard_size=max_shard_size)
            tokenizer.save_pretrained(folder)
            return push_checkpoint(folder, repo_id, config=self.config, **options)


class SharedPipeline(SharedPart):
    """A pipeline's way to the Hub."""

    def push_to_hub(self: Any, repo_id: str, **options: Any) -> CommitInfo:
        return self.model.push_to_hub(repo_id, self.tokenizer, **options)
