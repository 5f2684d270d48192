"""What each lever of the pipeline adds, under the judges of a comparison run; and `predict` against the judge.

python benchmarks/steering.py --data CORPUS --judges DIR --output DIR [--model M]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from emoelicitor_cli.loading import quieten
from modeling_emoelicitor import as_conversation, starter_checkpoint
from modeling_emoelicitor.evaluation import judges, report, scoring, systems
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.request import PAPER_DECODING
from modeling_emoelicitor.training import load_corpus

LEVERS: dict[str, dict[str, Any]] = {
    "Greedy (the paper's decoding)": PAPER_DECODING,
    "Greedy, guidance 2": {"do_sample": False, "guidance_scale": 2},
    "Ranked candidates (the default)": {},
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

    def prediction() -> dict[str, Any]:
        rows = judges.reported_rows(corpus["test"], "reaction").to_list()
        predicted = elicit.predict([as_conversation(row["context"]) for row in rows], [row["response"] for row in rows])
        scores = [{item["label"]: item["score"] for item in items} for items in predicted]
        probabilities = np.array([[row[name] for name in questions.reactions] for row in scores])
        return judges.quality(probabilities, [row["reaction"] for row in rows])

    print("predict:", report.kept(options.output / "predict.json", prediction), "\njudge:", quality["reaction"])
    results = {
        name: report.kept(options.output / f"lever-{index}.json", figures, settings)
        for index, (name, settings) in enumerate(LEVERS.items())
    }
    print(report.write_report(results, quality, len(questions.rows), options.output))
    report.plot_pro_against_relevance(results, options.output / "pro_against_relevance.png", joined=True)


if __name__ == "__main__":
    main()
