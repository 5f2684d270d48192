"""The dataset card: a corpus's account for people, and its identity, labels, options and terms for programs."""

import hashlib
import json
import textwrap
from dataclasses import replace
from pathlib import Path

from huggingface_hub import DatasetCardData

from .labels import given_labels
from .options import Options
from .report import Report
from .storage import CARD, FORMAT_VERSION, RECORD_KEY, VERSION_KEY

_PRIVATE_OPTIONS = ("ignore_turns", "replier")  # they may spell out a name, or the very text that is to be left out
_TEXT = """---
{metadata}
---

# A corpus for emotion elicitation

Built with `emoelicitor build`. In each row, `response` answers the last turn of `context`, and the person who wrote
that turn shows `reaction`, in `next_utterance` or by putting an emoji on the reply. `response_emotion` is the reply's
own label and `system` the conversation's system message, where known. The text and its labels stay under the terms of
their source.

## Contents

{report}

## Options

{options}
"""


def write_card(folder: Path, files: dict[str, str], report: Report, options: Options, labeller: str | None) -> None:
    shown = replace(options, labels=given_labels(options) or None, license=None).in_effect()
    shown = json.loads(json.dumps({name: "(given)" if name in _PRIVATE_OPTIONS else v for name, v in shown.items()}))
    configs = [{"config_name": "default", "data_files": [{"split": s, "path": path} for s, path in files.items()]}]
    metadata = DatasetCardData(
        license=options.license,
        annotations_creators=["machine-generated"] if labeller else None,
        task_categories=["text-generation"],
        tags=["emoelicitor"],
        configs=configs,
    )
    metadata[VERSION_KEY] = FORMAT_VERSION
    metadata[RECORD_KEY] = {
        "id": hashlib.sha256(" ".join(files.values()).encode()).hexdigest()[:16],  # the names hold the files' hashes
        "labels": list(report.labels),
        "labels_from": "model" if labeller else options.labels_from,
        **({"labeller": labeller} if labeller else {}),
        "options": shown,
    }
    text = _TEXT.format(
        metadata=metadata.to_yaml(),
        report=_code_block(report.summary()),
        options=_code_block("\n".join(f"{name}: {value!r}" for name, value in shown.items())),
    )
    (folder / CARD).write_text(text, encoding="utf-8")


def _code_block(text: str) -> str:
    return textwrap.indent(text, "    ")  # unlike a fence, no label or file name can end it
