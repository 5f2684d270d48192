"""Results as JSON, Markdown tables and plots."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..card import as_markdown_text
from ..reactions import short_names

Results = dict[str, dict[str, Any]]

# Each table's columns: the figure, its heading, the factor that it is shown with, and its decimals.
ELICITATION = [
    ("pro", "Pro", 1, 2),
    ("reaction_accuracy", "Acc@{accuracy_k} %", 100, 1),
    ("pro_at_k", "Pro@{pro_k} %", 100, 1),
    ("relevance", "Relevance", 1, 2),
    ("fluency", "Fluency (perplexity)", 1, 0),
    ("dist2_all", "Dist-2 %", 100, 1),
    ("most_repeated", "Most repeated %", 100, 1),
]
LIKENESS = [
    ("y_avg", "Y-avg %", 100, 1),
    ("ue_avg", "Ue-avg %", 100, 1),
    ("ue_greedy", "Ue-greedy %", 100, 1),
    ("dist1", "Dist-1 %", 100, 1),
    ("dist2", "Dist-2 %", 100, 1),
    ("bleu", "BLEU", 1, 1),
    ("b1", "B1", 1, 1),
    ("b2", "B2", 1, 1),
    ("length", "Words", 1, 1),
    ("emotion_accuracy", "Emotion Acc@{emotion_k} %", 100, 1),
    ("perplexity", "Perplexity", 1, 1),
]
MAX_PANELS_ACROSS = 4
MAX_TICKS = 64


def kept(path: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """What `compute` gives, from `path` if an earlier run finished it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps(compute(*arguments)), encoding="utf-8")
        unfinished.replace(path)
    return json.loads(path.read_text(encoding="utf-8"))


def markdown_table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(figures: dict[str, Any], name: str, factor: float, decimals: int) -> str:
    if name not in figures:
        return ""
    value, *bounds = (
        f"{factor * number:.{decimals}f}" for number in (figures[name], *figures.get(f"{name}_interval", ()))
    )
    return f"{value} [{', '.join(bounds)}]" if bounds else value


def results_table(results: Results, columns: list[tuple[str, str, int, int]]) -> str:
    first = next(iter(results.values()))
    shown = [column for column in columns if any(column[0] in figures for figures in results.values())]
    rows = [
        [as_markdown_text(system), *(cell(figures, name, *form) for name, _, *form in shown)]
        for system, figures in results.items()
    ]
    return markdown_table(["System", *(heading.format(**first) for _, heading, *_ in shown)], rows)


def judges_table(judges: Results) -> str:
    names = ("accuracy", "majority_accuracy", "log_loss", "majority_log_loss")
    rows = [
        [kind, str(report["training_rows"]), str(report.get("rows", 0)), *(cell(report, name, 1, 3) for name in names)]
        for kind, report in judges.items()
    ]
    table = markdown_table(["Judge", "Trained on", "Tested on", "Accuracy", "Majority", "Log-loss", "Majority"], rows)
    by_label = [
        [as_markdown_text(label), str(figures["rows"]), cell(figures, "auc", 1, 2)]
        for label, figures in judges.get("reaction", {}).get("by_label", {}).items()
    ]
    return (
        f"{table}\n{markdown_table(['Reaction', 'Tested on', 'AUC of the reaction judge'], by_label)}"
        if by_label
        else table
    )


def _per_reaction_table(results: Results) -> str:
    columns = [figures["per_reaction"] for figures in results.values()]
    rows = [
        [as_markdown_text(name), *(f"{c[name]['asked']:.3f} / {c[name]['not_asked']:.3f}" for c in columns)]
        for name in columns[0]
    ]
    return markdown_table(["Reaction", *map(as_markdown_text, results)], rows)


def plot_pro_against_relevance(results: Results, path: Path, joined: bool = False) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Relevance (0.5 is chance)", "ylabel": "Pro (1 ignores the label)"})
    for index, (system, figures) in enumerate(results.items()):
        x, y = (
            [[abs(bound - figures[name])] for bound in figures[f"{name}_interval"]] for name in ("relevance", "pro")
        )
        marker = "os^"[index // 10 % 3]
        axes.errorbar(figures["relevance"], figures["pro"], y, x, marker, elinewidth=0.6, label=_plain(system))
    if joined:
        axes.plot(
            *([figures[name] for figures in results.values()] for name in ("relevance", "pro")), color="grey", zorder=0
        )
    figure.legend(loc="outside right upper", fontsize=8)
    figure.savefig(path, dpi=110)


def _plot_wanted_against_predicted(results: Results, path: Path) -> None:
    reactions = list(next(iter(results.values()))["per_reaction"])
    names = [_plain(next(iter(short_names([reaction])), reaction)) for reaction in reactions]  # the font has no emoji
    across, side = min(len(results), MAX_PANELS_ACROSS), max(3.2, min(len(names), MAX_TICKS) / 7)
    step = -(-len(names) // MAX_TICKS)
    down = -(-len(results) // across)
    figure = Figure(figsize=(side * across + 1, side * down), layout="constrained")
    for index, (system, figures) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(down, across, index, xlabel="Predicted", ylabel="Wanted")
        image = axes.imshow(figures["wanted_against_predicted"], vmin=0, vmax=1, cmap="Blues")
        axes.set_title(_plain(system), fontsize=9)
        axes.set_xticks(range(0, len(names), step), names[::step], rotation=90, fontsize=7)
        axes.set_yticks(range(0, len(names), step), names[::step], fontsize=7)
    figure.colorbar(image, ax=figure.axes, label="The judge's mean probability", shrink=0.6)
    figure.savefig(path, dpi=90)


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # matplotlib reads what stands between dollars as a formula


def write_report(results: Results, judges: Results, contexts: int, folder: Path, notes: Sequence[str] = ()) -> str:
    """Writes results.json, results.md and two plots. Returns the Markdown. `notes` say what weakens the figures."""
    notes = [*notes] + [
        f"{system}: {cut} replies with their contexts were too long for the judge, which read their ends."
        for system, figures in results.items()
        if (cut := figures.get("cut_for_the_judge"))
    ]
    warnings = "".join(f"\n**Note:** {as_markdown_text(note)}\n" for note in notes)
    text = f"""# Results

{contexts} contexts. Brackets hold 95% bootstrap intervals over contexts.
{warnings}
## The replies for all reactions

{results_table(results, ELICITATION)}
## The reply for the reaction that really followed

{results_table(results, LIKENESS)}
BLEU: `{next(iter(results.values()))["bleu_signature"]}`. Perplexity compares only models with the same vocabulary.

## Each reaction's probability, when asked for / when not

{_per_reaction_table(results)}
## The judges

{judges_table(judges)}"""
    record = {"contexts": contexts, "notes": notes, "systems": results, "judges": judges}
    (folder / "results.json").write_text(json.dumps(record, indent=1, ensure_ascii=False), encoding="utf-8")
    (folder / "results.md").write_text(text, encoding="utf-8")
    plot_pro_against_relevance(results, folder / "pro_against_relevance.png")
    _plot_wanted_against_predicted(results, folder / "wanted_against_predicted.png")
    return text
