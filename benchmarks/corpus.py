"""Time `emoelicitor build` on generated reply trees, against a bare `json.loads` pass over the same file.

python benchmarks/corpus.py [--conversations N ...] [--emoji-share SHARE] [--num-proc N]
python benchmarks/corpus.py --large-files MEGABYTES    # the peak memory for a table and a JSON document of this size
"""

import argparse
import contextlib
import csv
import itertools
import json
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq

from data_builder.emojis import MOJITALK

EMOJI = [*MOJITALK, "❤️", "👍🏽", "💁‍♀️", "🤔", "🔥"]
EXTRAS = ["#tbt", "&amp;", "sooooo", "https://example.com/a1B2c3", "it’s", "!!!!!"]
PERSONAL_SHARE = 0.04  # of tweets, with a phone number, an order number, a price or a speaker's name


class Tweets:
    """Zipf-distributed words, with the mentions, links, names and numbers that make cleaning cost what it does."""

    def __init__(self, emoji_share: float) -> None:
        self.random = random.Random(0)
        self.emoji_share = emoji_share
        words = ["".join(self.random.choices(string.ascii_lowercase, k=2 + rank % 6)) for rank in range(20_000)]
        self.vocabulary = words
        self.words = self.random.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=5_000_000)
        self.emoji = self.random.choices(EMOJI, [1 / rank for rank in range(1, len(EMOJI) + 1)], k=10_000)

    def text(self, addressee: str | None) -> str:
        start = self.random.randrange(len(self.words) - 30)
        words = self.words[start : start + self.random.randint(2, 24)]
        if self.random.random() < 0.25:
            words.insert(start % len(words), self.random.choice(EXTRAS))
        if self.random.random() < PERSONAL_SHARE:
            digits = self.random.randrange(10**4)
            extras = [f"415-555-{digits:04}", f"order 204{digits:05}", f"${digits}.99", addressee or "nobody"]
            words.append(self.random.choice(extras))
        if self.random.random() < self.emoji_share:
            words.append("".join(self.random.choices(self.emoji, k=self.random.choice((1, 1, 2, 4)))))
        return " ".join([f"@{addressee}", *words] if addressee else words)

    def tree(self) -> dict[str, Any]:
        """Two people for three to five turns; in one tree of five, a third person answers as well."""
        users = [f"{self.random.choice(self.vocabulary)}x{self.random.randrange(10**4)}" for _ in range(3)]
        nodes = [self.node(users[0], None)]
        for depth in range(1, self.random.choice((3, 3, 4, 5))):
            nodes.append(self.node(users[depth % 2], users[1 - depth % 2]))
            nodes[-2]["children"].append(nodes[-1])
        if self.random.random() < 0.2:
            nodes[1]["children"].append(self.node(users[2], users[1]))
        return nodes[0]

    def node(self, user: str, addressee: str | None) -> dict[str, Any]:
        return {"data": {"text": self.text(addressee), "user": user}, "children": []}

    def turns(self) -> Iterator[dict[str, Any]]:
        """A helpdesk's rows, in which a hundred tickets are open at a time."""
        for number in itertools.count():
            ticket, turn = number // 600 * 100 + number % 100, number // 100 % 6
            yield {
                "ticket_id": ticket,
                "created_at": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(1_700_000_000 + number)),
                "speaker": ("customer", "agent")[turn % 2],
                "text": self.text(None),
                "emotion": self.random.choice(("pleased", "annoyed", "neutral")),
            }


def write_large_file(path: Path, megabytes: int) -> None:
    turns = Tweets(0.3).turns()
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        if path.suffix == ".csv":
            table.writerow(next(turns))
        else:
            file.write('{"messages": [' + json.dumps(next(turns)))
        while file.tell() < megabytes * 10**6:
            batch = list(itertools.islice(turns, 1_000))
            if path.suffix == ".csv":
                table.writerows(turn.values() for turn in batch)
            else:
                file.write("," + json.dumps(batch)[1:-1])
        file.write("" if path.suffix == ".csv" else "]}")


def time_json_pass(path: Path) -> float:
    """CPU seconds."""
    start = time.process_time()
    with path.open(encoding="utf-8") as file:
        for line in file:
            json.loads(line)
    return time.process_time() - start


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


def count_rows(corpus: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in corpus.glob("data/*.parquet"))


def measure_trees(counts: list[int], emoji_share: float, num_proc: int, repeats: int) -> None:
    print("| Conversations | File | Rows | `json.loads` | Build, CPU | Ratio | Build, wall | Peak memory |")
    print("|---|---|---|---|---|---|---|---|")
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            path, output = Path(scratch, "trees.jsonl"), Path(scratch, "corpus")
            tweets = Tweets(emoji_share)
            with path.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(tweets.tree(), ensure_ascii=False) + "\n" for _ in range(count))
            runs = [(time_json_pass(path), *time_build(path, output, num_proc)) for _ in range(repeats)]
            bare, wall, cpu, _ = map(statistics.median, zip(*runs, strict=True))
            print(
                f"| {count:,} | {path.stat().st_size / 1e6:.0f} MB | {count_rows(output):,} | {bare:.2f} s "
                f"| {cpu:.1f} s | {cpu / bare:.1f} | {wall:.1f} s | {max(run[-1] for run in runs) / 1e9:.2f} GB |",
                flush=True,
            )


def measure_large_files(megabytes: int, num_proc: int) -> None:
    print("| File | Rows | Build, CPU | Peak memory |\n|---|---|---|---|")
    for name in ("turns.csv", "turns.json"):
        with tempfile.TemporaryDirectory() as scratch:
            path, output = Path(scratch, name), Path(scratch, "corpus")
            write_large_file(path, megabytes)
            _, cpu, peak = time_build(path, output, num_proc)
            print(
                f"| {name}, {megabytes} MB | {count_rows(output):,} | {cpu:.0f} s | {peak / 1e9:.2f} GB |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, nargs="+", default=[156_000, 1_560_000])
    parser.add_argument("--emoji-share", type=float, default=0.3, help="of tweets that hold emoji")
    parser.add_argument("--num-proc", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="times are the median of these")
    parser.add_argument("--large-files", type=int, metavar="MEGABYTES")
    arguments = parser.parse_args()
    if arguments.large_files:
        measure_large_files(arguments.large_files, arguments.num_proc)
    else:
        measure_trees(arguments.conversations, arguments.emoji_share, arguments.num_proc, arguments.repeats)


if __name__ == "__main__":
    main()
