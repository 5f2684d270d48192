"""Sends the stock ways of pushing, which create public repositories, through `Repository`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo

from .repository import Repository

PUSH_OPTIONS = ("private", "token", "revision", "create_pr", "commit_message", "commit_description")


class SharedPart:
    """For a part of a checkpoint, such as its tokenizer. It stands before the stock class among the bases."""

    def push_to_hub(self, repo_id: str, *, commit_message: str | None = None, **options: Any) -> CommitInfo:
        """Uploads this part alone. Only `private=False` creates a public repository, or writes to one."""
        commit = {name: options.pop(name) for name in ("create_pr", "commit_description") if name in options}
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*") if path.is_file()}
            message = commit_message or f"Upload {type(self).__name__}"
            return Repository(repo_id, **options).upload(files, commit_message=message, **commit)

    def save_pretrained(self, save_directory: str | os.PathLike, *args: Any, **options: Any) -> Any:
        if not options.pop("push_to_hub", False):
            return super().save_pretrained(save_directory, *args, **options)  # type: ignore[misc]
        repo_id = options.pop("repo_id", Path(save_directory).name)
        push = {name: options.pop(name) for name in PUSH_OPTIONS if name in options}
        saved = super().save_pretrained(save_directory, *args, **options)  # type: ignore[misc]
        if options.get("is_main_process", True):
            self.push_to_hub(repo_id, **push, **{name: options[name] for name in options.keys() & {"max_shard_size"}})
        return saved
