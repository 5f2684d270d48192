"""Time `emoelicitor build` on generated reply trees, against a bare `json.loads` pass over the same file.

python benchmarks/corpus.py [--conversations N ...] [--emoji-share SHARE] [--num-proc N]
"""

import argparse
import contextlib
import json
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq

from data_builder.emojis import MOJITALK

EMOJI = [*MOJITALK, "❤️", "👍🏽", "💁‍♀️", "🤔", "🔥"]
EXTRAS = ["#tbt", "&amp;", "sooooo", "https://example.com/a1B2c3", "it’s", "!!!!!"]


class Tweets:
    """Zipf-distributed words, with the mentions, hashtags, entities and links that make cleaning cost what it does."""

    def __init__(self, emoji_share: float) -> None:
        self.random = random.Random(0)
        self.emoji_share = emoji_share
        words = ["".join(self.random.choices(string.ascii_lowercase, k=2 + rank % 6)) for rank in range(20_000)]
        self.words = self.random.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=5_000_000)
        self.emoji = self.random.choices(EMOJI, [1 / rank for rank in range(1, len(EMOJI) + 1)], k=10_000)

    def text(self, addressee: str | None) -> str:
        start = self.random.randrange(len(self.words) - 30)
        words = self.words[start : start + self.random.randint(2, 24)]
        if self.random.random() < 0.25:
            words.insert(start % len(words), self.random.choice(EXTRAS))
        if self.random.random() < self.emoji_share:
            words.append("".join(self.random.choices(self.emoji, k=self.random.choice((1, 1, 2, 4)))))
        return " ".join([f"@{addressee}", *words] if addressee else words)

    def tree(self) -> dict[str, Any]:
        """Two people for three to five turns; in one tree of five, a third person answers as well."""
        users = [f"user{self.random.randrange(10**7)}" for _ in range(3)]
        nodes = [self.node(users[0], None)]
        for depth in range(1, self.random.choice((3, 3, 4, 5))):
            nodes.append(self.node(users[depth % 2], users[1 - depth % 2]))
            nodes[-2]["children"].append(nodes[-1])
        if self.random.random() < 0.2:
            nodes[1]["children"].append(self.node(users[2], users[1]))
        return nodes[0]

    def node(self, user: str, addressee: str | None) -> dict[str, Any]:
        return {"data": {"text": self.text(addressee), "user": user}, "children": []}


def time_json_pass(path: Path) -> float:
    start = time.perf_counter()
    with path.open(encoding="utf-8") as file:
        for line in file:
            json.loads(line)
    return time.perf_counter() - start


def time_build(path: Path, output: Path, num_proc: int) -> tuple[float, float, int]:
    """Wall seconds with start-up, CPU seconds, and the peak of the resident memory summed over all processes."""
    command = [Path(sys.executable).with_name("emoelicitor"), "build", path, "--output", output]
    cpu_before, start, peak = children_cpu(), time.perf_counter(), 0
    with psutil.Popen([*command, "--num-proc", str(num_proc)], stdout=subprocess.DEVNULL) as build:
        while build.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(process.memory_info().rss for process in (build, *build.children())))
            time.sleep(0.1)
        if build.returncode:
            raise SystemExit("the build failed")
    return time.perf_counter() - start, children_cpu() - cpu_before, peak


def children_cpu() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, nargs="+", default=[156_000, 1_560_000])
    parser.add_argument("--emoji-share", type=float, default=0.3, help="of tweets that hold emoji")
    parser.add_argument("--num-proc", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="times are the median of these")
    arguments = parser.parse_args()

    print("| Conversations | File | Rows | `json.loads` | Build | Ratio | Cores busy | Peak memory |")
    print("|---|---|---|---|---|---|---|---|")
    for count in arguments.conversations:
        with tempfile.TemporaryDirectory() as scratch:
            path, output = Path(scratch, "trees.jsonl"), Path(scratch, "corpus")
            tweets = Tweets(arguments.emoji_share)
            with path.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(tweets.tree(), ensure_ascii=False) + "\n" for _ in range(count))
            runs = [
                (time_json_pass(path), *time_build(path, output, arguments.num_proc)) for _ in range(arguments.repeats)
            ]
            bare, wall, cpu, _ = map(statistics.median, zip(*runs, strict=True))
            rows = sum(pq.read_metadata(file).num_rows for file in output.glob("data/*.parquet"))
            print(
                f"| {count:,} | {path.stat().st_size / 1e6:.0f} MB | {rows:,} | {bare:.2f} s | {wall:.1f} s "
                f"| {wall / bare:.1f} | {cpu / wall:.2f} | {max(run[-1] for run in runs) / 1e9:.2f} GB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
