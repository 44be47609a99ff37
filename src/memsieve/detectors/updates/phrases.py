"""The words of a phrase that say what it is about."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from memsieve.core.statements import NO_WORDS, Words
from memsieve.detectors.updates.grammar import OWNER, words
from memsieve.detectors.updates.lexicon import (
    ACQUAINTANCES,
    ATTRIBUTES,
    COMMON_SUBJECTS,
    CONTRASTS,
    FILLER,
    RELATIONS,
    TIME_WORDS,
)
from memsieve.detectors.updates.tokens import Token, at, root_of
from memsieve.detectors.updates.verbs import Clause

_IGNORED = FILLER | TIME_WORDS | OWNER - {"student", "member", "employee"}
_MARKED = RELATIONS | ACQUAINTANCES | CONTRASTS
_VALUES = words("number version email url path weekday month ordinal clock date quarter")
_CONTRASTING = {"instead": "of", "rather": "than", "up": "from", "down": "from"}
_NO_BEGINNING = TIME_WORDS | {"music", "movie", "film", "book"}
root = lru_cache(maxsize=30_000)(root_of)


class Subject(NamedTuple):
    words: Words = NO_WORDS
    # The words that two statements must share: "sister", "staging", an order's number.
    marks: str = ""
    named: bool = False
    # What it may be. A bare name may be either.
    person: bool = True
    thing: bool = False


def content(tokens: Iterable[Token]) -> Words:
    return frozenset(
        [root(token.stem) for token in tokens if token.tag == "word" and token.stem not in _IGNORED]
    )


def with_values(tokens: list[Token]) -> Words:
    return content(tokens) | {token.stem for token in tokens if token.tag in _VALUES}


def names(tokens: Iterable[Token]) -> Words:
    return frozenset([root(token.stem) for token in tokens if token.name and token.text != "new"])


def subject_of(tokens: list[Token]) -> Subject | None:
    """`None` for somebody who can't be known again, such as "a friend"."""
    if not tokens:
        return Subject()
    first, last = tokens[0], tokens[-1]
    if first.tag in ("a", "prep", "it") or first.text == "one" or last.tag == "it":
        return None
    if first.tag == "they":
        return Subject(frozenset((first.text,)), "", True)
    marks = {token.stem for token in tokens if token.stem in _MARKED or token.tag == "number"}
    has_name = any(token.name for token in tokens[1:])
    if not has_name and not ACQUAINTANCES.isdisjoint(marks):
        return None
    # Before "'s", a whole name: the owner of whatever follows.
    owner = next((tokens[:index] for index, token in enumerate(tokens) if token.tag == "of"), tokens)
    named = all(token.name for token in owner)
    if len(owner) == 1 and (first.verb or first.stem in COMMON_SUBJECTS or first.stem in ATTRIBUTES):
        named = False
    if last.stem in ("manager", "assistant", "partner"):
        marks.discard(last.stem)
    related = last.stem in RELATIONS or (last.name and not RELATIONS.isdisjoint(marks))
    words = with_values(tokens) or frozenset([root(last.stem)])
    return Subject(
        words, " ".join(sorted(marks)), named or related, related or (named and owner is tokens), not related
    )


def first_phrase(tokens: list[Token]) -> list[Token]:
    """Up to the first preposition or comma that follows a word."""
    begun = False
    for position, token in enumerate(tokens):
        if begun and (
            token.tag == "comma"
            or token.text in ("last", "every", "each")
            or (token.tag in ("prep", "it") and token.text != "of")
        ):
            return tokens[:position]
        begun = begun or token.tag in _VALUES or (token.tag == "word" and token.stem not in _NO_BEGINNING)
    return tokens


def undated(tokens: list[Token]) -> list[Token]:
    """Without the date on which something happened."""
    return [
        token
        for position, token in enumerate(tokens)
        if token.tag not in ("month", "date", "ordinal")
        and not (token.tag == "number" and (1900 < token.number < 2100 or _by_month(tokens, position)))
    ]


def _by_month(tokens: list[Token], position: int) -> bool:
    return "month" in (at(tokens, position - 1).tag, at(tokens, position + 1).tag)


def after(tokens: list[Token], *prepositions: str) -> list[Token]:
    for position, token in enumerate(tokens):
        if token.text in prepositions:
            return tokens[position + 1 :]
    return []


def part_with_old_value(clause: Clause) -> list[Token]:
    """Take out of the clause what it names as replaced: "from npm", "instead of tea"."""
    rest, changes = clause.rest, clause.kind == "change"
    if clause.verb in ("replace", "swap", "trade"):
        for position, token in enumerate(rest):
            if token.text in ("with", "for", "by"):
                clause.rest = [Token("to", "prep"), *rest[position + 1 :]]
                return rest[:position] or clause.subject
    for position, token in enumerate(rest):
        if token.tag not in ("prep", "adverb", "not"):
            continue
        if _CONTRASTING.get(token.text) == at(rest, position + 1).text:
            start = position + 2
        elif (
            (token.text == "from" and changes)
            or (token.text in ("over", "than") and clause.kind in ("prefer", "like"))
            or (token.text == "not" and position)
        ):
            start = position + 1
        else:
            continue
        end = next((index for index in range(start, len(rest)) if rest[index].text in ("to", ",")), len(rest))
        clause.rest = rest[:position] + rest[end:]
        return rest[start:end]
    return []
