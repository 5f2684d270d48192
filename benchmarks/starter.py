"""The starter's replies and forecasts for docs/results.md, through the pipeline with its default settings.

    python benchmarks/starter.py replies conversations.jsonl > replies.jsonl
    python benchmarks/starter.py pairs recipes/starter/check_pairs.jsonl

A conversation is a line with `context` (its turns) and the wanted `reaction`. A pair also has the replies `more` and
`less`, of which the first is likelier to get that reaction, and a `type`.
"""

import argparse
import json
from collections import defaultdict
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from transformers import set_seed

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation, starter_checkpoint
from modeling_emoelicitor.loading import open_pipeline

Row = dict[str, Any]


def replies(elicit: EmoElicitorPipeline, rows: list[Row]) -> None:
    for reaction, group in groupby(sorted(rows, key=itemgetter("reaction")), itemgetter("reaction")):
        asked = list(group)
        results = elicit((as_conversation(row["context"]) for row in asked), reaction=reaction)
        for row, (result,) in zip(asked, results, strict=True):
            print(json.dumps(row | result), flush=True)


def pairs(elicit: EmoElicitorPipeline, rows: list[Row]) -> None:
    in_order = defaultdict(list)
    for row in rows:
        forecasts = elicit.predict(as_conversation(row["context"]), [row["more"], row["less"]])
        more, less = ({item["label"]: item["score"] for item in scores}[row["reaction"]] for scores in forecasts)
        for name in (row["type"], "all"):
            in_order[name].append(more > less)
    for name, outcomes in sorted(in_order.items()):
        print(f"{name}: {sum(outcomes)} of {len(outcomes)}")


def main() -> None:
    tasks = {"replies": replies, "pairs": pairs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.file.read_text(encoding="utf-8").splitlines()]
    elicit = open_pipeline(starter_checkpoint())
    set_seed(0)
    tasks[arguments.task](elicit, rows)


if __name__ == "__main__":
    main()
