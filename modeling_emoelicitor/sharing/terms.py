"""The licences that models and corpora state in their cards."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import metadata_load
from transformers.utils import cached_file

from ..configuration_emoelicitor import ElicitingConfig
from ..provenance import license_of, sources_of
from ..repository import CARD


def card_metadata(card: str | Path | None) -> dict[str, Any]:
    try:
        return (metadata_load(card) if card and os.path.isfile(card) else None) or {}
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"The metadata at the top of {card} is not valid: {error}") from None


def stated_license(metadata: Mapping[str, Any]) -> str | None:
    stated = metadata.get("license") or []
    names = {str(name).strip().lower() for name in (stated if isinstance(stated, list) else [stated])} - {"unknown"}
    return "other" if len(names) > 1 else next(iter(names), None)


def record_parent(config: ElicitingConfig, name: str, revision: str | None = None) -> None:
    """Adds the model that `config`'s weights were just loaded from, with its card's licence, if that says anything."""
    lenient: dict[str, Any] = {
        f"_raise_exceptions_for_{kind}": False for kind in ("missing_entries", "connection_errors")
    }
    stated = stated_license(card_metadata(cached_file(name, CARD, revision=revision, **lenient)))
    parent = {"model": None if os.path.exists(name) else name, "license": stated}
    sources = [source for source in sources_of(config) if source != {"model": name, "license": None}]
    if parent["model"] or stated not in (None, license_of(config)):
        config.provenance = {**(config.provenance or {}), "sources": [*sources, parent]}
