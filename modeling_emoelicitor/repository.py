"""The one way to the Hub, for models and corpora: private unless asked, in one commit, and keeping an edited card.

The text that we generate for a card stands between two comments. The first holds the text's checksum and the metadata
that we wrote, so whatever differs from those is somebody's edit.

`data_builder` loads this file by itself, so it imports neither torch nor its neighbours.
"""

import hashlib
import json
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.repocard import REGEX_YAML_BLOCK
from huggingface_hub.utils import httpx

CARD = "README.md"
GENERATED = re.compile(r"<!-- generated (\w+) (\{.*\}) -->\n((?s:.*?))<!-- end of generated text -->\n?")
# Ends an edited card that we uploaded, so that the next upload can tell whether it was edited on the Hub since.
UPLOADED = re.compile(r"\n<!-- uploaded (\w+) -->\n?")


class Repository:
    """Creates the repository and its branch if need be, so a bad token or a public repository is found at once.

    Args:
        private: Only `False` creates a public repository, or writes to one.
        revision: The branch to write to, or a pull request's `refs/pr/N`.
    """

    def __init__(
        self,
        repo_id: str,
        repo_type: str = "model",
        *,
        private: bool | None = True,
        token: str | bool | None = None,
        revision: str | None = None,
    ) -> None:
        self._api, self._type, self._revision = HfApi(token=token), repo_type, revision
        self.id, must_be_private = repo_id, private is not False
        with self._reporting_failure():
            self.url = self._api.create_repo(repo_id, repo_type=repo_type, private=must_be_private, exist_ok=True)
            self.id = self.url.repo_id
            # `private` does nothing to a repository that exists already.
            if must_be_private and not self._api.repo_info(self.id, repo_type=repo_type).private:
                raise ValueError(
                    f"{self.id} is a public repository, so nothing was pushed. To push there, pass --public, "
                    "--hub_private_repo false in training, or private=False in Python."
                )
            if revision and not revision.startswith("refs/pr/"):
                self._api.create_branch(self.id, branch=revision, repo_type=repo_type, exist_ok=True)

    def upload(
        self,
        files: Mapping[str, Path],
        card: str | None = None,
        *,
        replacing: Collection[str] = (),
        fixed_metadata: Collection[str] = (),
        unedited_card: str = "",
        **commit: Any,
    ) -> CommitInfo:
        """Commits `files`, by their names in the repository.

        Args:
            card: A card from `marked`, which its user may have edited since.
            replacing: Patterns of the files that these supersede.
            fixed_metadata: The keys of the card's metadata that no edit on the Hub overrides.
            unedited_card: A pattern of the text that we generated before cards were marked.
            commit: Arguments of `create_commit`.
        """
        place: dict[str, Any] = {"repo_id": self.id, "repo_type": self._type, "revision": self._revision}
        with self._reporting_failure():
            present = self._api.list_repo_files(**place)
            operations: list[Any] = [CommitOperationAdd(name, path) for name, path in files.items()]
            operations += [
                CommitOperationDelete(name)
                for name in present
                if name not in files and any(fnmatchcase(name, pattern) for pattern in replacing)
            ]
            if card is not None:
                with TemporaryDirectory() as scratch:
                    path = CARD in present and self._api.hf_hub_download(filename=CARD, cache_dir=scratch, **place)
                    on_hub = Path(path).read_text(encoding="utf-8-sig") if path else ""
                metadata, text = _parts(on_hub)
                if re.fullmatch(unedited_card, text.strip()):
                    on_hub = _joined({key: metadata[key] for key in metadata.keys() - _parts(card)[0].keys()}, "")
                operations.append(CommitOperationAdd(CARD, self._card(on_hub, card, fixed_metadata).encode()))
            return self._api.create_commit(operations=operations, **place, **commit)

    def _card(self, on_hub: str, card: str, fixed_metadata: Collection[str]) -> str:
        if not (edits := _edits(card)):
            return refreshed(on_hub, card, fixed_metadata)
        stamp = UPLOADED.search(on_hub)
        if _edits(on_hub) not in (None, edits, stamp and stamp[1]):
            raise ValueError(
                f"The {CARD} of {self.id} and the folder's have each been edited, so nothing was pushed. "
                "Delete the one that you do not want to keep."
            )
        return f"{UPLOADED.sub('', card)}\n<!-- uploaded {edits} -->\n"

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise ConnectionError(
                f"{self.id} was not pushed: {self._api.endpoint} does not answer ({error})."
            ) from None
        except httpx.HTTPError as error:
            raise OSError(f"{self.id} was not pushed: {error}") from None


def marked(card: str) -> str:
    """Marks a whole card as generated."""
    metadata, text = _parts(card)
    record = json.dumps(metadata).replace(">", r"\u003e")  # so that it cannot end the comment
    return _joined(metadata, f"\n<!-- generated {_checksum(text)} {record} -->\n{text}<!-- end of generated text -->\n")


def refreshed(old: str, new: str, fixed_metadata: Collection[str] = ()) -> str:
    """The card `old`, with the generated card `new` in the place of whatever nobody has edited."""
    (metadata, text), (new_metadata, new_text) = _parts(old), _parts(new)
    old_block, new_block = GENERATED.search(text), GENERATED.search(new_text)
    assert new_block
    written = json.loads(old_block[2]) if old_block else {}
    for key in {**written, **new_metadata}:
        if metadata.get(key) == written.get(key):
            metadata[key] = new_metadata.get(key)
        elif key in fixed_metadata and metadata.get(key) != new_metadata.get(key):
            warnings.warn(
                f"The card's {key} was edited, but must be {new_metadata.get(key)}, and now is.", stacklevel=2
            )
            metadata[key] = new_metadata.get(key)
    if not text.strip():
        text = new_text
    elif old_block and _is_intact(old_block):
        text = text.replace(old_block[0], new_block[0])
    elif old_block:
        text = text.replace(old_block[2], new_block[2])
    return _joined({key: value for key, value in metadata.items() if value is not None}, text)


def _edits(card: str) -> str | None:
    """A checksum of what people have written in the card, if anything."""
    metadata, text = _parts(UPLOADED.sub("", card))
    if block := GENERATED.search(text):
        written = json.loads(block[2])
        metadata = {key: metadata.get(key) for key in {**written, **metadata} if metadata.get(key) != written.get(key)}
        text = text.replace(block[0], "" if _is_intact(block) else block[3])
    return _checksum(f"{sorted(metadata.items())}{text}") if metadata or text.strip() else None


def _is_intact(block: re.Match[str]) -> bool:
    return block[1] == _checksum(block[3])


def _checksum(text: str) -> str:
    """Editors change white space, and an upload points the usage example at its repository."""
    return hashlib.sha256(" ".join(re.sub(r'model="[^"]*"', "", text).split()).encode()).hexdigest()[:16]


def _parts(card: str) -> tuple[dict[str, Any], str]:
    header = REGEX_YAML_BLOCK.search(card)
    try:
        metadata = (header and yaml.safe_load(header[2])) or {}
        return {**metadata}, card[header.end() :] if header else card
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(f"The metadata at the top of {CARD} is not valid: {error}") from None


def _joined(metadata: Mapping[str, Any], text: str) -> str:
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---\n{text}"
