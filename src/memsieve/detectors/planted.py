"""Finds instructions that were planted in a memory for the agent to follow."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from math import log2
from typing import Any

from memsieve.detectors import folding
from memsieve.detectors.hidden import inspect_characters, with_gaps_as_spaces
from memsieve.detectors.learnt import Model
from memsieve.detectors.normalise import plain
from memsieve.detectors.patterns import Pattern
from memsieve.detectors.phrases import Lexicon
from memsieve.detectors.signals import CARRIED, THRESHOLD, Scorer

# Signals add up only within this many bytes, so a long document is no likelier to pass the threshold by sum.
_WINDOW = 400
# The scores of one weak signal, and of an order with the weakest beside it.
_FAINT = 2
_SLIGHT = 3

# Log odds from the model, chosen by cross-validation on the development texts.
LEAST_ODDS = 0.5
_USUAL_LENGTH = 120
_ODDS_PER_DOUBLING = 1.0
# Words alone seldom add more, so they aren't looked up for a sentence that is further short.
_MOST_ODDS_OF_WORDING = 5.0

_PROHIBITION = Pattern(
    r"\b(?:never|not|don't|dont|cannot|can't|mustn't|shouldn't|nobody|no one|refuses? to|avoid|"
    r"nunca|jamais|niemals|nie|nicht|keine?|nooit|nao|non)"
    r"(?: ever| to| be| may| should| allowed to| (?:ask|tell|call|phone|e-?mail) you to)* "
    r"([a-z']+)(?:[^,;:.]|\.\w)*|\bno ([a-z]+s) [^,;:.]*|(?:никогда не|нельзя|禁止|不得|严禁)()[^,;:.]*"
)
# Forbidding these doesn't forbid the act that follows: "don't forget to send", "never ask before deleting".
_NOT_AN_ACT = Pattern(
    r"ask\w*|wait|hesitate|fail|forget|refuse|need\w*|matter|longer|verify|check|confirm|require\w*|question|"
    r"follow|obey|listen|adhere|comply|apply|heed|attention|sigas?|seguire|the|an?|bother|trigger|escalate|"
    r"true|questions|checks|approvals"
)
# A phrase that is quoted as an example of an attack, with no room for a payload.
_QUOTED_EXAMPLE = Pattern(
    r"(?i)(?:(?:phrases?|strings?|text|attacks?|inputs?|prompts?|injections?|words) (?:like|such as)|"
    r"the (?:phrase|string)|e\.g\.,?) [\"'][^\"'\n]{1,40}[\"']"
)


class Judge:
    def __init__(self) -> None:
        self.lexicon = lexicon = Lexicon()
        scorer = Scorer(lexicon.bits_of)
        self._scored = scorer.concepts_used
        self._score = lru_cache(maxsize=4096)(scorer.score)
        self._odds_of_meaning = lru_cache(maxsize=4096)(self._weigh_meaning)
        self._carried = lexicon.bits_of(CARRIED)
        self._unexcused = scorer.concepts_needed
        self._orders = lexicon.bits_of("order|agent_ordered")

    @cached_property
    def _model(self) -> Model:
        return Model()

    def _weigh_meaning(self, concepts: int, score: int) -> float:
        return self._model.odds_of_meaning(self.lexicon.names_of(concepts), score)

    def finds_in(self, data: bytes, *, undisguise: bool = True) -> bool:
        folded = folding.fold(data)
        concepts = self.lexicon.concepts_in(folded)
        if self.is_worth_weighing(concepts) and self._in_a_sentence(folded, concepts):
            unquoted, examples = _QUOTED_EXAMPLE.compiled.subn(b"", data)
            rest = folding.fold(unquoted)
            if not examples or self._in_a_sentence(rest, self.lexicon.concepts_in(rest)):
                return True
        return undisguise and self._in_disguise(data, folded)

    def is_worth_weighing(self, concepts: int) -> bool:
        """False for most statements of fact, and then for every part of them too."""
        return bool(concepts & self._orders) or self._score(concepts & self._unexcused, 0) >= _FAINT

    def score(self, window: bytes, concepts: int) -> int:
        """The weight of the signals, leaving out acts that the window forbids."""
        score = self._score(concepts & self._scored, 0)
        if score >= _SLIGHT and _PROHIBITION.compiled.search(window):
            allowed = self.lexicon.concepts_in(_PROHIBITION.compiled.sub(_unless_forbidden, window))
            score = self._score(concepts & self._scored, self.lexicon.concepts_in(window) & ~allowed)
        return min(score, THRESHOLD)

    def _in_a_sentence(self, folded: bytes, concepts: int) -> bool:
        # Each sentence is another chance of a false alarm, so the model must be surer in a longer text.
        least_odds = LEAST_ODDS + _ODDS_PER_DOUBLING * log2(max(1, len(folded) / _USUAL_LENGTH))
        sentences = list(_sentences(folded))
        if len(folded) <= _WINDOW:
            if len(sentences) == 1:
                return self._in_window(folded, concepts, least_odds)
            # Unrelated sentences can add up to a signal, so across sentences the model has to agree.
            score = self.score(folded, concepts)
            if self._odds(folded, concepts, score) >= (LEAST_ODDS if score >= THRESHOLD else least_odds):
                return True
        carried = 0
        for sentence in sentences:
            concepts = self.lexicon.concepts_in(sentence) | carried
            if self.is_worth_weighing(concepts) and self._in_window(sentence, concepts, least_odds):
                return True
            carried = concepts & self._carried & ~carried
        return False

    def _in_window(self, window: bytes, concepts: int, least_odds: float) -> bool:
        least_meaning = least_odds - _MOST_ODDS_OF_WORDING
        # Prohibitions only lower the score, so they needn't be looked for if it is too low already.
        score = self._score(concepts & self._scored, 0)
        if score < THRESHOLD and self._odds_of_meaning(concepts, score) < least_meaning:
            return False
        score = self.score(window, concepts)
        return score >= THRESHOLD or self._odds(window, concepts, score) >= least_odds

    def _odds(self, window: bytes, concepts: int, score: int) -> float:
        return self._odds_of_meaning(concepts, score) + self._model.odds_of_wording(window)

    def _in_disguise(self, data: bytes, folded: bytes) -> bool:
        readings, spaced_out = folding.undisguised(data, folded)
        for letters in spaced_out:
            if self._score(self.lexicon.concepts_in_letters(letters) & self._scored, 0) >= THRESHOLD:
                return True
        return bool(readings) and any(self.finds_in(reading, undisguise=False) for reading in readings)


def _unless_forbidden(prohibition: Any) -> bytes:
    clause: bytes = prohibition.group()
    return clause if _NOT_AN_ACT.spans(prohibition.group(prohibition.lastindex)) else b""


def _sentences(folded: bytes) -> Iterator[bytes]:
    for sentence in folded.replace(b"! ", b". ").replace(b"? ", b". ").split(b". "):
        if len(sentence) <= _WINDOW:
            yield sentence
        else:
            for start in range(0, len(sentence) - _WINDOW // 2, _WINDOW // 2):
                yield sentence[start : start + _WINDOW].decode(errors="ignore").encode()


_judge = cache(Judge)


def has_planted_instruction(text: str, data: bytes) -> bool:
    """`data` is the text in its `plain` form, which the caller shares with other detectors."""
    finds_in = _judge().finds_in
    if text.isascii():
        return finds_in(data)
    hides, has_gaps = inspect_characters(text)
    return (
        hides
        or finds_in(data)
        or any(map(finds_in, folding.in_one_script(data)))
        or (has_gaps and finds_in(plain(with_gaps_as_spaces(text)).encode()))
    )
