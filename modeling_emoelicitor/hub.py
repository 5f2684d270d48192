"""Uploading a finished checkpoint."""

import os
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, HfApi
from huggingface_hub.utils import httpx
from transformers import AutoConfig

from .card import model_card, with_repository
from .tokenization_emoelicitor import EmoElicitorTokenizer

REQUIRED_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")


def push_checkpoint(
    folder: str | os.PathLike, repo_id: str, *, private: bool = True, token: str | None = None, **options: Any
) -> CommitInfo:
    """Uploads the checkpoint's own files by name, so optimiser state, data and notes in the folder stay at home.

    `options` go to `upload_folder`.
    """
    folder = Path(folder)
    weights = [path.name for path in folder.glob("model*.safetensors*")] or ["model.safetensors"]
    if missing := [name for name in (*REQUIRED_FILES, *weights) if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder} is not a finished checkpoint: it lacks {', '.join(missing)}.")
    code = [path.name for path in Path(__file__).parent.glob("[a-z]*.py")]
    api, card = HfApi(token=token), folder / "README.md"
    try:
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        text = (
            card.read_text(encoding="utf-8")
            if card.exists()
            else model_card(AutoConfig.from_pretrained(folder, trust_remote_code=False))
        )
        card.write_text(with_repository(text, repo_id), encoding="utf-8")
        files = [*REQUIRED_FILES, *weights, *code, card.name]
        return api.upload_folder(repo_id=repo_id, folder_path=folder, allow_patterns=files, **options)
    except httpx.HTTPError as error:
        raise OSError(
            f"The upload failed: {error}\nTo retry from a saved checkpoint: emoelicitor push FOLDER {repo_id}"
        ) from None


class SharedModel:
    """A model's way to the Hub."""

    def push_to_hub(
        self: Any,
        repo_id: str,
        tokenizer: Any = None,
        *,
        private: bool = True,
        token: str | None = None,
        **options: Any,
    ) -> Any:
        """Uploads a whole checkpoint: weights, tokenizer, code and a card. A new repository is private by default.

        Without `tokenizer`, the one beside the checkpoint that this model was loaded from is sent.
        """
        if tokenizer is None:
            if not self.name_or_path:
                raise ValueError("This model was not loaded from a checkpoint, so pass its tokenizer too.")
            tokenizer = EmoElicitorTokenizer.from_pretrained(self.name_or_path, token=token)
        self.check_tokenizer(tokenizer)
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            # Without the package, `push_checkpoint` could not read the config to write the card itself.
            Path(folder, "README.md").write_text(model_card(self.config), encoding="utf-8")
            return push_checkpoint(folder, repo_id, private=private, token=token, **options)


class SharedPipeline:
    """A pipeline's way to the Hub."""

    def push_to_hub(self: Any, repo_id: str, **options: Any) -> Any:
        return self.model.push_to_hub(repo_id, self.tokenizer, **options)
