"""Each metric on values worked out on paper."""

import math

import numpy as np
import pytest
import sacrebleu
from pytest import approx

from modeling_emoelicitor.evaluation import metrics
from modeling_emoelicitor.evaluation.intervals import paired_difference, with_interval
from modeling_emoelicitor.evaluation.judges import auc_by_label
from modeling_emoelicitor.evaluation.scorers import word_vectors


def test_embedding_similarity(tmp_path):
    (tmp_path / "vectors.txt").write_text("3 2\nEast 1 0\nnorth 0 1\nwest -1 0\n")
    predictions, references = ["east north", "unknown"], ["East!", "east"]
    vectors = word_vectors(str(tmp_path / "vectors.txt"), predictions + references)
    figures = metrics.EmbeddingSimilarity().compute(predictions=predictions, references=references, vectors=vectors)
    assert figures["average"] == approx((math.sqrt(0.5) + 0) / 2)
    assert figures["greedy"] == approx(((1 + 0) / 2 + 1) / 2 / 2)


def test_diversity():
    figures = metrics.Diversity().compute(predictions=[["a b a b", "A b, a b!"], ["it's c", "c"]])
    assert (figures["dist1"], figures["dist2"]) == approx((4 / 11, 3 / 7))
    assert (figures["most_repeated"], figures["length"]) == approx((2 / 4, 11 / 4))


def test_bleu():
    predictions, references = ["a b c d e", "x y z"], ["a b c d f", "x q z w v"]
    figures = metrics.Bleu().compute(predictions=predictions, references=references)
    brevity = math.exp(1 - 10 / 8)
    assert figures["b1"] == approx(100 * brevity * 6 / 8)
    assert figures["b2"] == approx(100 * brevity * math.sqrt(6 / 8 * 3 / 6))
    assert figures["bleu"] == approx(100 * brevity * (6 / 8 * 3 / 6 * 2 / 4 * 1 / 2) ** 0.25)
    assert figures["bleu"] == approx(sacrebleu.corpus_bleu(predictions, [references]).score)
    assert "smooth:exp" in figures["bleu_signature"]


@pytest.mark.parametrize(("k", "expected"), [(1, 0.0), (2, 0.5), (3, 1.0)])
def test_top_k_accuracy(k, expected):
    figures = metrics.TopKAccuracy().compute(predictions=[[0.5, 0.3, 0.2]] * 2, references=[1, 2], k=k)
    assert figures["accuracy"] == expected


def test_k_follows_the_label_count():
    assert [metrics.top_k(k, labels) for labels in (58, 29, 7) for k in (5, 10)] == [5, 10, 2, 5, 1, 1]


def test_elicitation():
    judged = [[[0.9, 0.1], [0.4, 0.6]], [[0.7, 0.3], [0.8, 0.2]]]
    figures = metrics.Elicitation().compute(
        predictions=judged, references=[[0.6, 0.4], [0.1, 0.9]], accuracy_k=1, pro_k=1
    )
    assert (figures["pro"], figures["pro_at_k"], figures["reaction_accuracy"]) == approx((1.2, (0.9 + 0.2) / 2, 3 / 4))
    assert [figures["per_reaction"][0][name] for name in ("asked", "not_asked", "gain")] == approx([0.8, 0.6, 0.2])


def test_a_system_that_ignores_the_label_has_a_pro_of_one():
    distributions = np.random.default_rng(0).dirichlet(np.ones(7), 20)
    judged = distributions[:, None].repeat(7, 1).tolist()
    figures = metrics.Elicitation().compute(predictions=judged, references=distributions, accuracy_k=1, pro_k=1)
    assert [figures["pro"], *figures["pro_interval"]] == approx([1, 1, 1], abs=1e-12)


def test_relevance():
    def relevance(replies):
        points = {"east": [1, 0], "north": [0, 1], "west": [-1, 0], "near east": [2, 1]}
        embed = lambda texts: np.array([points[text] for text in texts], dtype=float)  # noqa: E731
        return metrics.Relevance().compute(predictions=replies, references=["east", "north", "west"], embed=embed)

    assert relevance([["near east"], ["near east"], ["west"]])["relevance"] == approx((1 + 0.5 + 1) / 3)
    assert relevance([["near east", "north"]] * 3)["relevance"] == approx(0.5)  # canned lines


def test_perplexity_weighs_tokens_not_replies():
    figures = metrics.Perplexity().compute(predictions=[3 * math.log(2), math.log(32)], references=[3, 1])
    assert figures["perplexity"] == approx(4)


def test_the_interval_of_a_mean_is_two_standard_errors():
    assert with_interval("x", [0, 1] * 200)["x_interval"] == approx([0.5 - 0.049, 0.5 + 0.049], abs=0.006)


def test_a_paired_interval_cancels_what_two_systems_share():
    shared = np.random.default_rng(0).normal(0, 100, (1, 400))
    paired = paired_difference(shared + np.tile([0, 1], 200), shared)
    assert paired["difference_interval"] == approx([0.5 - 0.049, 0.5 + 0.049], abs=0.006)


def test_a_paired_interval_covers_seeds_that_disagree():
    paired = paired_difference(np.repeat([[-1], [2], [2]], 400, 1), np.zeros((3, 400)))
    assert (paired["difference"], paired["by_seed"], paired["difference_interval"]) == (1, [-1, 2, 2], [-1, 2])


def test_each_labels_auc_counts_a_tie_as_half():
    probabilities = np.array([[0.9, 0.1, 0], [0.4, 0.6, 0], [0.4, 0.5, 0.1], [0.2, 0.8, 0]])
    assert auc_by_label(probabilities, [0, 0, 1, 1], "abc") == {
        "a": {"rows": 2, "auc": 3.5 / 4},
        "b": {"rows": 2, "auc": 3 / 4},
        "c": {"rows": 0},
    }
