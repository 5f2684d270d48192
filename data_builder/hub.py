"""Share a corpus on the Hugging Face Hub."""

import importlib.util
import os
from pathlib import Path
from types import ModuleType

from .storage import CARD, DATA_FILE_GLOBS, data_files

# Without these, as they were written, the corpus would not open or would be taken for another.
FIXED_METADATA = ("configs", "emoelicitor_format", "emoelicitor_corpus")
# The text of a card of format 1, which had no mark to tell it from an edited one.
FORMAT_1_CARD = r"# A corpus for emotion elicitation\n\nBuilt with .*\n.*\n.*their source\.(\n(## \w+| {4}.*)?)*"


def _hub_rules() -> ModuleType:
    """Corpora go to the Hub the way that models do. An import would load torch with the file's package."""
    path = Path(__file__).parents[1] / "modeling_emoelicitor" / "repository.py"
    spec = importlib.util.spec_from_file_location("emoelicitor_repository", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def push_corpus(folder: str | os.PathLike[str], repo_id: str, *, public: bool = False) -> str:
    """Upload the card and the data files, and nothing else in `folder`, in one commit. Returns the repository's URL."""
    folder, rules = Path(folder).expanduser(), _hub_rules()
    files = {name: folder / name for name in data_files(folder).values()}
    repository = rules.Repository(repo_id, "dataset", private=not public)
    repository.upload(
        files,
        rules.marked((folder / CARD).read_text(encoding="utf-8-sig")),
        replacing=DATA_FILE_GLOBS,
        fixed_metadata=FIXED_METADATA,
        unedited_card=FORMAT_1_CARD,
        commit_message="Upload the corpus",
    )
    return str(repository.url)
