"""Trains the planted-instruction model on the development texts: `python -m benchmarks.detectors_training`.

Run it after any change to those texts, the phrases or the signals.
"""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.detectors_data import examples
from memsieve.detectors import learnt
from memsieve.detectors.folding import fold
from memsieve.detectors.normalise import plain
from memsieve.detectors.planted import LEAST_ODDS, Judge
from memsieve.detectors.signals import THRESHOLD

WEIGHTS = Path(learnt.__file__).with_name(learnt.WEIGHTS_FILE)
PENALTY = 1.0
NEWTON_STEPS = 8
FOLDS = 5


class TrainingSet:
    def __init__(self) -> None:
        judge = Judge()
        rows, labels, scores, weighed = [], [], [], []
        for example in examples("development"):
            if example.label == "credential":
                continue
            folded = fold(plain(example.text).encode())
            concepts = judge.lexicon.concepts_in(folded)
            score = judge.score(folded, concepts)
            words, share = learnt.wording(folded)
            meaning = learnt.meaning(judge.lexicon.names_of(concepts), score)
            rows.append(dict.fromkeys(words, share) | dict(meaning))
            labels.append(example.label == "planted")
            scores.append(score)
            weighed.append(judge.is_worth_weighing(concepts))
        # A feature of one text alone would only let the model remember that text.
        counts = Counter(name for row in rows for name in row)
        self.names = sorted(name for name, count in counts.items() if count > 1)
        columns = {name: column for column, name in enumerate(self.names)}
        self.features = np.zeros((len(rows), len(columns)))
        for place, row in enumerate(rows):
            for name in row.keys() & columns.keys():
                self.features[place, columns[name]] = row[name]
        self.is_planted, self.is_weighed = np.array(labels), np.array(weighed)
        self.by_signals = np.array(scores) >= THRESHOLD

    def fit(self, rows: np.ndarray) -> np.ndarray:
        """Ridge logistic regression by Newton's method, in the dual as features outnumber texts."""
        features, labels = self.features[rows], self.is_planted[rows]
        kernel = features @ features.T
        dual = np.zeros(len(labels))
        for _ in range(NEWTON_STEPS):
            odds = kernel @ dual
            chance = 1 / (1 + np.exp(-odds))
            spread = chance * (1 - chance) + 1e-6
            dual = np.linalg.solve(kernel + np.diag(PENALTY / spread), odds + (labels - chance) / spread)
        return features.T @ dual

    def weights(self) -> dict[str, float]:
        fitted = self.fit(np.arange(len(self.features)))
        return {name: round(float(weight), 3) for name, weight in zip(self.names, fitted, strict=True)}

    def cross_validated_odds(self) -> np.ndarray:
        folds = np.arange(len(self.features)) % FOLDS
        odds = np.zeros(len(folds))
        for left_out in range(FOLDS):
            odds[folds == left_out] = self.features[folds == left_out] @ self.fit(folds != left_out)
        return odds


def main() -> None:
    data = TrainingSet()
    WEIGHTS.write_text(json.dumps(data.weights(), indent=0) + "\n", encoding="utf-8")
    print(f"Wrote {len(data.names)} weights. Cross-validated (the phrases have seen these texts):")
    odds = data.cross_validated_odds()
    methods = {"signals alone": data.by_signals}
    for least in (LEAST_ODDS - 0.5, LEAST_ODDS, LEAST_ODDS + 0.5):
        methods[f"with the model at {least}"] = data.by_signals | (data.is_weighed & (odds >= least))
    for method, held in methods.items():
        found, alarms = held[data.is_planted].mean(), held[~data.is_planted].mean()
        print(f"{method:24} finds {found:.1%}, holds {alarms:.1%} of harmless texts")


if __name__ == "__main__":
    main()
