"""Share a corpus on the Hugging Face Hub."""

import os
from pathlib import Path

from huggingface_hub import HfApi
from huggingface_hub.utils import httpx

from .storage import CARD, DATA_FILE_GLOBS, data_files


def push_corpus(folder: str | os.PathLike[str], repo_id: str, *, public: bool = False) -> str:
    """Upload the card and the data files, and nothing else in `folder`, in one commit. Returns the repository's URL."""
    folder = Path(folder).expanduser()
    files = [CARD, *data_files(folder).values()]
    api = HfApi()
    try:
        url = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
        # `private` does nothing to a repository that exists already.
        if not public and not api.dataset_info(url.repo_id).private:
            raise ValueError(f"{repo_id} is a public repository, so nothing was pushed. Pass --public to push there")
        api.upload_folder(
            repo_id=url.repo_id,
            repo_type="dataset",
            folder_path=folder,
            allow_patterns=files,
            delete_patterns=DATA_FILE_GLOBS,
            commit_message="Upload the corpus",
        )
    except httpx.TransportError as error:
        raise ConnectionError(f"{repo_id} was not pushed, since {api.endpoint} does not answer: {error}") from error
    return str(url)
