"""The account of a build, as printed and as it stands in the dataset card."""

from collections.abc import Iterable
from dataclasses import dataclass

from .cleaning import printable

_BAR_WIDTH = 30
_NAMES_SHOWN = 10


@dataclass(frozen=True)
class Report:
    conversations: int  # read without fault
    too_short: int  # of those, with fewer than three turns
    malformed: int
    problems: list[str]  # file, line and cause of the first few malformed records
    rows: dict[str, int]  # by split
    dropped: dict[str, int]  # by reason
    labels: dict[str, int]  # rows by reaction, in the order of the ClassLabel
    replaced: dict[str, int]  # personal data in the turns that were cleaned for a row, by kind
    notes: list[str]
    files: list[str]  # notes that name input files

    def __str__(self) -> str:
        problems = [f"Skipped {problem}" for problem in self.problems[:_NAMES_SHOWN]]
        return "\n".join([self.summary(), *map(printable, self.files + problems)])

    def summary(self) -> str:
        """The part for the card. It names no file, since exported chats are often named after people."""
        lines = [f"Conversations read: {self.conversations:,}"]
        lines += _counts({"with fewer than three turns": self.too_short} if self.too_short else {})
        if self.malformed:
            lines.append(f"Malformed records skipped: {self.malformed:,}")
        lines += [f"Rows kept: {sum(self.rows.values()):,}", *_counts(self.rows)]
        lines += [f"Rows dropped: {sum(self.dropped.values()):,}", *_counts(self.dropped)]
        if self.replaced:
            lines += [f"Personal data replaced: {sum(self.replaced.values()):,}", *_counts(self.replaced)]
        ranked = sorted(self.labels.items(), key=lambda item: -item[1])
        most = ranked[0][1]
        bars = {f"{'█' * round(_BAR_WIDTH * n / most):{_BAR_WIDTH}} {label}": n for label, n in ranked}
        lines += [f"Labels: {len(self.labels)}", *_counts(bars)]
        return "\n".join(lines + [printable(note) for note in self.notes])


def some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _counts(counts: dict[str, int]) -> list[str]:
    return [f"{count:>11,}  {name}" for name, count in counts.items()]
