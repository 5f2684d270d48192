"""A YAML file of training options."""

import json
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

import yaml

NULLS = ("", "~", "null")


def options_in(path: Path, known: Collection[str]) -> list[str]:
    """The file as command-line words, so that its values are checked and converted as typed ones are."""
    try:
        # This loader leaves every value as text. The others read `eval_strategy: no` as a boolean.
        loader = yaml.BaseLoader(path.read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise ValueError(f"{path} must hold lines of the form `option: value`.")
        entries = [(key, loader.construct_object(value, deep=True)) for key, value in root.value]
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    words, seen = [], set()
    for key, value in entries:
        name, place = str(key.value).lstrip("-").replace("-", "_").lower(), f"{path}, line {key.start_mark.line + 1}"
        if name not in known:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
            raise ValueError(f"{place}: there is no option {key.value}.{hint}")
        if name in seen:
            raise ValueError(f"{place}: {name} stands twice.")
        seen.add(name)
        if name == "label_map" and isinstance(value, dict):
            value = [f"{label}={reaction}" for label, reaction in value.items()]
        if isinstance(value, list):
            words += [f"--{name}", *map(str, value)] if value else []
        elif value not in NULLS:
            words.append(f"--{name}={value if isinstance(value, str) else json.dumps(value)}")
    return words
