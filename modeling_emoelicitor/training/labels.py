"""Matching a corpus's labels with a checkpoint's reactions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from datasets import ClassLabel, Dataset

from ..modeling_emoelicitor import EmoElicitorModel
from ..reactions import plain_name, resolve_reaction, short_names
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .corpus import reaction_names


def read_label_map(pairs: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """From words like `joy=happiness`, with the corpus's own spelling of each label."""
    label_map: dict[str, str] = {}
    for pair in pairs:
        typed, _, reaction = (part.strip() for part in pair.rpartition("="))
        if not typed or not reaction:
            raise ValueError(f"--label_map takes words like joy=happiness, but has {pair!r}.")
        try:
            label = resolve_reaction(typed, labels, short_names(labels))
        except ValueError:
            raise ValueError(f"--label_map names {typed!r}, but the corpus's labels are: {_listed(labels)}.") from None
        if label_map.setdefault(label, reaction) != reaction:
            raise ValueError(f"--label_map gives {label!r} two meanings.")
    return label_map


def relabelled(rows: Dataset, label_map: Mapping[str, str]) -> Dataset:
    """Labels that get the same name become one."""
    if not label_map:
        return rows
    spelled = {plain_name(label): label for label in reaction_names(rows) if label not in label_map}
    new = [
        spelled.setdefault(plain_name(label_map[label]), label_map[label]) if label in label_map else label
        for label in reaction_names(rows)
    ]
    names = list(dict.fromkeys(new))
    column = np.array([names.index(name) for name in new])[rows["reaction"][:]].tolist()
    return rows.remove_columns("reaction").add_column("reaction", column, feature=ClassLabel(names=names))


def matched_reactions(tokenizer: EmoElicitorTokenizer, labels: Sequence[str]) -> dict[str, str]:
    """The checkpoint's reaction for each label that has one. Letter case and an emoji's spelling do not matter."""
    matched = {}
    for label in labels:
        with suppress(ValueError):
            matched[label] = tokenizer.resolve_reaction(label)
    return matched


def move_to_labels(model: EmoElicitorModel, tokenizer: EmoElicitorTokenizer, labels: Sequence[str]) -> str:
    """The checkpoint keeps all its reactions if they cover `labels`, and otherwise takes those. Says what changed."""
    known, matched, had_defaults = tokenizer.reactions, matched_reactions(tokenizer, labels), model.config.steering
    unmatched = [name for name in known if name not in matched.values()]
    if len(matched) == len(labels):
        unseen = f" The corpus has no row for: {_listed(unmatched)}." if unmatched else ""
        return f"The checkpoint keeps all its reactions.{unseen}"
    new = [label for label in labels if label not in matched]
    reactions = list(dict.fromkeys(matched.get(label, label) for label in labels))
    # A kept reaction keeps the words that its prompts use, unless they are now a label themselves.
    taken = set(map(plain_name, new))
    words = {name: text for name, text in tokenizer.label_words.items() if plain_name(text) not in taken}
    model.set_reactions(tokenizer, reactions)
    tokenizer.set_label_words({name: words[name] for name in reactions if name in words})
    lines = [f"Reactions kept: {_listed(list(dict.fromkeys(matched.values())))}.", f"Learned anew: {_listed(new)}."]
    if unmatched:
        lines.append(f"Lost: {_listed(unmatched)}. If a new label means one of these, pass --label_map NEW=OLD.")
    if had_defaults and not model.config.steering:
        lines.append("The checkpoint's own decoding defaults were chosen for its old reactions, and are dropped.")
    return "\n".join(lines)


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(label if label.isprintable() else repr(label) for label in labels) or "none"
