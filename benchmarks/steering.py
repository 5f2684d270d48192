"""What each lever of the pipeline adds, under the judges of a comparison run; and `predict` against the judge.

python benchmarks/steering.py --data CORPUS --judges DIR --output DIR [--model M]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from emoelicitor_cli.loading import quieten
from tqdm.auto import tqdm
from transformers import set_seed

from modeling_emoelicitor import as_conversation, starter_checkpoint
from modeling_emoelicitor.evaluation import judges, report, scoring, systems
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import FIT_WEIGHT, LIKELIHOOD_WEIGHT, PAPER_DECODING, make_request
from modeling_emoelicitor.training import load_corpus

GREEDY: dict[str, Any] = {"Greedy (the paper's decoding)": PAPER_DECODING, "+ guidance": {"do_sample": False}}
# One set of candidates, ranked with these weights of likelihood and fit.
RANKINGS = {
    "+ candidates, ranked by reaction": (0, 0),
    "+ likelihood and fit (the default)": (LIKELIHOOD_WEIGHT, FIT_WEIGHT),
    "Ten times their weights": (10 * LIKELIHOOD_WEIGHT, 10 * FIT_WEIGHT),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--judges", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--contexts", type=int, default=200)
    options = parser.parse_args()
    quieten()
    corpus = load_corpus(options.data)
    quality = judges.train_judges(corpus, options.judges)
    questions = systems.Questions.draw(corpus["test"], options.contexts)
    score, elicit = scoring.Scoring(questions, options.judges), open_pipeline(options.model or starter_checkpoint())

    def figures(settings: dict[str, Any]) -> dict[str, Any]:
        return score(systems.model_replies(questions, elicit, **settings))

    def ranked() -> dict[str, Any]:
        set_seed(0)
        request = make_request(elicit.model, elicit.tokenizer, questions.reactions)
        contexts = [elicit.preprocess(as_conversation(row["context"])) for row in questions.rows]
        candidates = [elicit._forward([context], request) for context in tqdm(contexts, "Candidates")]

        def best(weights: tuple[float, float]) -> systems.Replies:
            return [[max(group, key=lambda c: c.merit(*weights)).reply for group in groups] for groups in candidates]

        return {name: score(best(weights)) for name, weights in RANKINGS.items()}

    def prediction() -> dict[str, Any]:
        rows = judges.reported_rows(corpus["test"], "reaction").to_list()
        predicted = elicit.predict([as_conversation(row["context"]) for row in rows], [row["response"] for row in rows])
        scores = [{item["label"]: item["score"] for item in items} for items in predicted]
        probabilities = np.array([[row[name] for name in questions.reactions] for row in scores])
        return judges.quality(probabilities, [row["reaction"] for row in rows])

    print("predict:", report.kept(options.output / "predict.json", prediction), "\njudge:", quality["reaction"])
    results = {
        name: report.kept(options.output / f"greedy-{index}.json", figures, settings)
        for index, (name, settings) in enumerate(GREEDY.items())
    } | report.kept(options.output / "ranked.json", ranked)
    print(report.write_report(results, quality, len(questions.rows), options.output))
    report.plot_pro_against_relevance(results, options.output / "pro_against_relevance.png", joined=True)


if __name__ == "__main__":
    main()
