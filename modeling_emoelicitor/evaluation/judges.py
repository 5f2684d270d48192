"""The paper's three classifiers, trained on conversations that the compared generators do not see."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset, DatasetDict, Features
from scipy.stats import mannwhitneyu
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed
from transformers.trainer_callback import PrinterCallback

from ..hardware import best_device, has_fast_bfloat16
from ..sharing.identity import corpus_checksum, differences
from ..training.corpus import reaction_names, sample_rows, split_for_judges, thin_dominant_labels
from .scorers import Scorer, each_distinct, token_limit

DEFAULT_ENCODER = "distilbert/distilbert-base-uncased"
EPOCHS, LEARNING_RATE = 2, 5e-5
CONTEXT_TURNS = 2
MAX_REPORTED_ROWS = 2000
REPORT, UNFINISHED = "judge.json", "judge.part"
# What each judge reads, and the column that it predicts.
JUDGES = {
    "reaction": (("context", "response"), "reaction"),
    "context": (("context",), "reaction"),
    "emotion": (("response",), "response_emotion"),
}


def recent_turns(context: Sequence[str]) -> str:
    return " ".join(context[-CONTEXT_TURNS:])


def texts_for(kind: str, row: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(recent_turns(row[name]) if name == "context" else row[name] for name in JUDGES[kind][0])


def labelled(rows: Dataset, column: str) -> Dataset:
    """The rows where `column` is one of the reactions, with it as a ClassLabel."""
    if isinstance(rows.features.get(column), ClassLabel):
        return rows
    names = reaction_names(rows)
    known = [row for row in rows.to_list() if row.get(column) in names]
    return (
        Dataset.from_list(known, Features({**rows.features, column: ClassLabel(names=names)}))
        if known
        else rows.take(0)
    )


class Judge(Scorer):
    model_class = AutoModelForSequenceClassification

    def __init__(self, folder: Path, kind: str) -> None:
        super().__init__(folder / kind)
        self.kind = kind
        self.labels = [label for _, label in sorted(self.model.config.id2label.items())]

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
        def probabilities(batch: list[tuple[str, ...]]) -> Any:
            return self.model(**self.encode(*zip(*batch, strict=True))).logits.cpu().double().softmax(-1)

        return each_distinct([texts_for(self.kind, row) for row in rows], probabilities, f"Judge ({self.kind})")

    def count_cut(self, rows: Sequence[Mapping[str, Any]]) -> int:
        """How many rows have more tokens than the judge holds. The longer text of such a row loses its start."""
        texts = zip(*(texts_for(self.kind, row) for row in rows), strict=True)
        encoded = self.tokenizer(*map(list, texts), verbose=False)["input_ids"]
        return sum(len(ids) > token_limit(self.model.config) for ids in encoded)


def quality(probabilities: np.ndarray, labels: Sequence[int]) -> dict[str, float]:
    """Accuracy and log-loss, beside those of a guess that knows only how often each label occurs in these rows."""
    shares = np.bincount(labels) / len(labels)
    return {
        "rows": len(labels),
        "accuracy": float((probabilities.argmax(1) == labels).mean()),
        "log_loss": float(-np.log(probabilities[np.arange(len(labels)), labels].clip(1e-300)).mean()),
        "majority_accuracy": float(shares.max()),
        "majority_log_loss": float(-np.log(shares[labels]).mean()),
    }


def auc_by_label(probabilities: np.ndarray, labels: Sequence[int], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each label's rows, and its AUC against the rest. A label with no rows, or with all of them, has no AUC."""
    figures = {}
    for index, name in enumerate(names):
        scores, has_label = probabilities[:, index], np.equal(labels, index)
        own, others = scores[has_label], scores[~has_label]
        figures[name] = {"rows": len(own)}
        if len(own) and len(others):
            figures[name]["auc"] = mannwhitneyu(own, others).statistic.item() / (len(own) * len(others))
    return figures


def _held_out_quality(folder: Path, kind: str, rows: Dataset) -> dict[str, Any]:
    judge, labels = Judge(folder, kind), rows[JUDGES[kind][1]][:]
    probabilities = judge(rows.to_list())
    return quality(probabilities, labels) | {"by_label": auc_by_label(probabilities, labels, judge.labels)}


def reported_rows(rows: Dataset, column: str) -> Dataset:
    """Held-out rows, thinned as the judges' training rows are."""
    return sample_rows(thin_dominant_labels(labelled(rows, column), column), MAX_REPORTED_ROWS, balanced=False, seed=0)


def check_judges(corpus: DatasetDict, folder: Path, **settings: Any) -> dict[str, Any]:
    """What the judges in `folder` are made from, or will be. Refuses those of another corpus or `settings`.

    A setting that is None follows the judges that are there.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    origin = {"corpus": corpus_checksum(corpus), "reactions": reaction_names(corpus["train"]), **given}
    for report in folder.glob(f"*/{REPORT}"):
        recorded = json.loads(report.read_bytes()).get("origin")
        if recorded is None:
            raise ValueError(
                f"The judges in {folder} have no record of their corpus. Delete them, or use another folder."
            )
        if changed := differences(recorded, origin):
            cause = "were trained on another corpus" if recorded["corpus"] != origin["corpus"] else "are other judges"
            raise ValueError(f"The judges in {folder} {cause}: they differ in {changed}. Use another folder.")
        origin = recorded
    return {"encoder": DEFAULT_ENCODER, "epochs": EPOCHS, "learning_rate": LEARNING_RATE} | origin


def train_judges(
    corpus: DatasetDict,
    folder: Path,
    encoder: str | None = None,
    epochs: float | None = None,
    split: str = "test",
    learning_rate: float | None = None,
) -> dict[str, Any]:
    """Trains the judges that `folder` lacks and the corpus has labels for. Returns their quality on `split`."""
    training_rows, reports = split_for_judges(corpus["train"])[1], {}
    if not training_rows:
        raise ValueError("The corpus has too few conversations to set a third of them aside for the judges.")
    origin = check_judges(corpus, folder, encoder=encoder, epochs=epochs, learning_rate=learning_rate)
    for kind, (_, column) in JUDGES.items():
        path, rows = folder / kind / REPORT, thin_dominant_labels(labelled(training_rows, column), column)
        if not rows:
            continue
        if path.exists():
            report = json.loads(path.read_bytes())
        else:
            _check_ours(folder / kind)
            train_judge(kind, rows, folder, origin["encoder"], origin["epochs"], origin["learning_rate"])
            report = {
                "origin": origin,
                "license": training_rows.info.license or None,
                "training_rows": len(rows),
                "splits": {},
            }
        if split not in report["splits"]:
            held_out = reported_rows(corpus[split], column)
            report["splits"][split] = _held_out_quality(folder, kind, held_out) if held_out else {}
            # Written last and whole: it marks the judge as finished.
            (folder / kind / UNFINISHED).write_text(json.dumps(report), encoding="utf-8")
            (folder / kind / UNFINISHED).replace(path)
        reports[kind] = {**origin, "training_rows": report["training_rows"], "split": split, **report["splits"][split]}
    return reports


def _check_ours(folder: Path) -> None:
    """A judge is written only over nothing, or over one that was interrupted."""
    if any(folder.glob("*")) and not (folder / UNFINISHED).exists():
        raise FileExistsError(f"{folder} is not empty, and holds no judge. Use another folder for the judges.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / UNFINISHED).touch()


def train_judge(
    kind: str,
    rows: Dataset,
    folder: Path,
    encoder: str = DEFAULT_ENCODER,
    epochs: float = EPOCHS,
    learning_rate: float = LEARNING_RATE,
) -> None:
    column, device = JUDGES[kind][1], best_device()
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(encoder, split_special_tokens=True, truncation_side="left")
    model = AutoModelForSequenceClassification.from_pretrained(
        encoder,
        id2label=dict(enumerate(rows.features[column].names)),
        attn_implementation="eager" if device.type == "cpu" else None,  # there, the faster one to differentiate
    )
    examples = [
        {
            **tokenizer(*texts_for(kind, row), truncation=True, max_length=token_limit(model.config)),
            "labels": row[column],
        }
        for row in rows.to_list()
    ]
    arguments = TrainingArguments(
        str(folder / kind),
        num_train_epochs=epochs,
        learning_rate=learning_rate,
        warmup_steps=0.1,
        per_device_train_batch_size=24,
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=False,
        use_cpu=device.type == "cpu",
        bf16=has_fast_bfloat16(device),
    )
    trainer = Trainer(model, arguments, train_dataset=examples, processing_class=tokenizer)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
