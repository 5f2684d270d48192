"""Uploading a finished checkpoint."""

import os
from pathlib import Path

from huggingface_hub import CommitInfo, HfApi

REQUIRED_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")


def push_checkpoint(
    folder: str | os.PathLike, repo_id: str, *, private: bool = True, token: str | None = None
) -> CommitInfo:
    """Uploads the checkpoint's own files by name, so optimiser state, data and notes in the folder stay at home."""
    folder, package = Path(folder), Path(__file__).parent.parent
    weights = [path.name for path in folder.glob("model*.safetensors*")]
    if missing := [
        name for name in (*REQUIRED_FILES, *(weights or ["model.safetensors"])) if not (folder / name).is_file()
    ]:
        raise FileNotFoundError(f"{folder} is not a finished checkpoint: it lacks {', '.join(missing)}.")
    code = [path.name for path in package.glob("[a-z]*.py")]
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    return api.upload_folder(
        repo_id=repo_id, folder_path=folder, allow_patterns=[*REQUIRED_FILES, *weights, *code, "README.md"]
    )
