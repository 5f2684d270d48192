"""How far a labeller agrees with a corpus's own labels, and how much of a forecaster's AUC its labels keep.

python benchmarks/labeller.py CORPUS MODEL --rows N [--test-rows N]

The labeller is given the corpus's label names, and labels a random sample of training rows. The forecaster is a ridge
regression on sentence embeddings of the last turn and the reply. It is fitted once to the sample's own labels and once
to the labeller's, and both are scored against the own labels of the test split.
"""

import argparse
import time

import numpy as np
import torch
from datasets import Dataset, load_dataset
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa
from transformers import AutoModel, AutoTokenizer

from data_builder.labelling import MIN_CONFIDENCE
from emoelicitor_cli.labeller import load_labeller
from modeling_emoelicitor.hardware import fastest_dtype

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RIDGE = 10.0
MIN_TEST_ROWS = 10  # of a label, for its AUC to count


@torch.inference_mode()
def embed(rows: Dataset) -> np.ndarray:
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    model = AutoModel.from_pretrained(ENCODER, dtype=fastest_dtype(torch.device("cpu")))
    texts = [text for row in rows for text in (row["context"][-1], row["response"])]
    order = np.argsort([len(text) for text in texts])
    vectors = torch.empty(len(texts), model.config.hidden_size)
    for chosen in np.array_split(order, len(texts) // 64 + 1):
        batch = tokenizer([texts[index] for index in chosen], padding=True, truncation=True, return_tensors="pt")
        vectors[chosen] = (model(**batch).last_hidden_state.float() * batch["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(vectors, dim=1).view(len(rows), -1).numpy()


def forecast(train: np.ndarray, labels: np.ndarray, test: np.ndarray, num_labels: int) -> np.ndarray:
    features, targets = train - train.mean(0), np.eye(num_labels)[labels]
    return test @ np.linalg.solve(features.T @ features + RIDGE * np.eye(features.shape[1]), features.T @ targets)


def mean_auc(scores: np.ndarray, truth: np.ndarray, labels: np.ndarray) -> float:
    """The AUC of each label against the rest, averaged."""
    groups = [(scores[truth == label, label], scores[truth != label, label]) for label in labels]
    return float(np.mean([stats.mannwhitneyu(a, b).statistic / max(1, len(a) * len(b)) for a, b in groups]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--test-rows", type=int, default=0, help="for the forecaster (default: no forecaster)")
    arguments = parser.parse_args()
    corpus = load_dataset(arguments.corpus).shuffle(seed=0)
    names = corpus["train"].features["reaction"].names
    rows = corpus["train"].take(arguments.rows)
    truth = np.array(rows["reaction"])

    labeller = load_labeller(arguments.model, names)
    start = time.process_time()
    answers = labeller.classify(list(rows["next_utterance"]))
    seconds = time.process_time() - start
    ours = np.array([names.index(a[0]) if isinstance(a, tuple) and a[1] >= MIN_CONFIDENCE else -1 for a in answers])
    kept = ours >= 0
    table = np.zeros((len(names), len(names)))
    np.add.at(table, (truth[kept], ours[kept]), 1)
    kappa = cohens_kappa(table)
    print(f"{len(rows)} turns, {seconds / len(rows):.2f} CPU seconds each, {kept.mean():.0%} labelled")
    interval = f"{kappa.kappa_low:.2f} to {kappa.kappa_upp:.2f}"
    print(f"Agreement {table.trace() / table.sum():.0%}, kappa {kappa.kappa:.2f} ({interval})")
    print(
        f"The commonest label alone would agree {table.sum(1).max() / table.sum():.0%}\n{names}\n{table.astype(int)}",
        flush=True,
    )

    if arguments.test_rows:
        test = corpus["test"].take(arguments.test_rows)
        features, test_features, test_truth = embed(rows), embed(test), np.array(test["reaction"])
        labels = np.flatnonzero(np.bincount(test_truth) >= MIN_TEST_ROWS)
        forecasts = [
            forecast(features, truth, test_features, len(names)),
            forecast(features[kept], ours[kept], test_features, len(names)),
        ]
        own, labelled = (mean_auc(scores, test_truth, labels) for scores in forecasts)
        print(f"AUC over {[names[label] for label in labels]}: {own:.3f} with own labels, {labelled:.3f} with ours")
        print(f"Kept of the gain over chance: {(labelled - 0.5) / (own - 0.5):.0%}")


if __name__ == "__main__":
    main()
