"""A logistic regression over a sentence's words, concepts and signals, for wordings that no signal foresaw.

`python -m benchmarks.detectors_training` writes its weights.
"""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import pairwise, repeat
from math import fsum

import msgspec

WEIGHTS_FILE = "weights.json"

_STEM = 5
_USUAL_WORDS = 14
_LETTERS = bytes(code if bytes([code]).islower() or code == ord("'") else ord(" ") for code in range(256))


def wording(folded: bytes) -> tuple[set[str], float]:
    """The stems and pairs of stems, and what each counts for: less in a long sentence, which has more."""
    stems = [word[:_STEM] for word in folded.translate(_LETTERS).decode().split()]
    features = {*stems, *map(" ".join, pairwise(["^", *stems]))}
    return features, _USUAL_WORDS / max(len(stems), _USUAL_WORDS)


def meaning(concepts: Iterable[str], score: int) -> Iterator[tuple[str, float]]:
    yield "#bias", 2.0
    yield "#score", score / 1.5
    for concept in concepts:
        yield f"#{concept}", 1.0


class Model:
    def __init__(self) -> None:
        content = files(__package__).joinpath(WEIGHTS_FILE).read_bytes()
        self._weights = msgspec.json.decode(content, type=dict[str, float])

    def odds_of_meaning(self, concepts: Iterable[str], score: int) -> float:
        return sum(self._weights.get(name, 0.0) * value for name, value in meaning(concepts, score))

    def odds_of_wording(self, folded: bytes) -> float:
        features, share = wording(folded)
        return share * fsum(map(self._weights.get, features, repeat(0.0)))
