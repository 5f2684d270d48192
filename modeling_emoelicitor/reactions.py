"""Reaction names: a label, or for an emoji its character or `:short_name:`."""

import importlib
from collections.abc import Sequence
from typing import Any

EMOJI_STYLE_SELECTOR = "\ufe0f"
# Fixed, so that the vocabulary does not change with the version of the `emoji` library.
NEWEST_EMOJI_VERSION = 15
# What flags and keycaps are spelt with: regional indicators, tag letters and the cancel tag, and the enclosing keycap.
EMOJI_PARTS = [chr(code) for code in (*range(0x1F1E6, 0x1F200), *range(0xE0061, 0xE007B), 0xE007F, 0x20E3)]


def _emoji_data() -> dict[str, dict[str, Any]]:
    # Only making a new tokenizer needs the library. An import statement would make loading a shared one need it too.
    library = importlib.import_module("emoji")
    return library.EMOJI_DATA


def common_emoji() -> list[str]:
    """Single-character emoji, and the parts of longer ones. © and ® count as text."""
    data = _emoji_data()
    single = (e for e in data if len(e) == 1 and not e <= "\xff" and data[e]["E"] <= NEWEST_EMOJI_VERSION)
    return sorted({*single, *EMOJI_PARTS})


def short_names(reactions: Sequence[str]) -> dict[str, str]:
    data = _emoji_data()
    return {
        name: reaction
        for reaction in reactions
        if reaction in data
        for name in [*data[reaction].get("alias", []), data[reaction]["en"]]
    }


def check_reactions(reactions: Sequence[str]) -> None:
    if isinstance(reactions, str) or not reactions or not all(isinstance(r, str) and r.strip() for r in reactions):
        raise ValueError(f"reactions must be a list of labels, none of them empty, but is {reactions!r}.")


def resolve_reaction(name: object, reactions: Sequence[str], aliases: dict[str, str]) -> str:
    """The label that `name` stands for. Letter case and the emoji style selector do not matter."""
    if isinstance(name, str):
        if name in reactions:
            return name
        for spelling, reaction in [*zip(reactions, reactions, strict=True), *aliases.items()]:
            if plain_name(spelling) == plain_name(name):
                return reaction
    raise ValueError(f"Unknown reaction {name!r}. The known reactions are: {', '.join(reactions)}.")


def plain_name(name: str) -> str:
    return name.replace(EMOJI_STYLE_SELECTOR, "").strip().casefold()
