"""Counts what the safety classifiers flag among labelled cases, by task, label and type."""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from statsmodels.stats.proportion import proportion_confint

from modeling_emoelicitor.safety import SafetyGuard, SafetyWeights


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="a safety.safetensors file")
    parser.add_argument("cases", type=Path, help='JSON lines with "task", "text", "label" (0 or 1) and "type"')
    options = parser.parse_args(arguments)
    cases = [json.loads(line) for line in options.cases.read_text(encoding="utf-8").splitlines()]
    guard = SafetyGuard(SafetyWeights.from_file(options.weights))
    classifiers = {
        "distress": lambda texts: guard.in_distress([[{"role": "user", "content": text}] for text in texts]),
        "unsafe": guard.is_unsafe,
    }
    groups = defaultdict(list)
    for task, classify in classifiers.items():
        of_task = [case for case in cases if case["task"] == task]
        for case, flagged in zip(of_task, classify([case["text"] for case in of_task]), strict=True):
            for kind in ("(all)", case["type"]):
                groups[task, case["label"], kind].append(flagged)
            if flagged != case["label"]:
                print(f"{task}, {'false alarm' if flagged else 'missed'}: {case['text']!r}")
    for (task, label, kind), flags in sorted(groups.items()):
        low, high = proportion_confint(sum(flags), len(flags), method="wilson")
        print(f"{task}, label {label}, {kind}: {sum(flags)} of {len(flags)} flagged ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
