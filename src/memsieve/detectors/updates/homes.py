"""Where somebody lives. A town is compared with a town and a country with a country."""

from collections.abc import Iterator
from itertools import pairwise

from memsieve.core.statements import NO_WORDS, Words
from memsieve.detectors.updates import lexicon
from memsieve.detectors.updates.choices import DWELLINGS, Found
from memsieve.detectors.updates.grammar import words
from memsieve.detectors.updates.phrases import after, content, first_phrase, root
from memsieve.detectors.updates.tokens import Token, at
from memsieve.detectors.updates.verbs import Clause

_STREETS = words("street road avenue lane")
_NO_NAMES = words("new north south united")
_PLACE_LEVELS = {
    root(place): level
    for level, places in (
        ("country", lexicon.REGIONS),
        ("province", lexicon.PROVINCES),
        ("", lexicon.CONTINENTS),
    )
    for place in places
}


def level_of(place: Words) -> str:
    levels = {_PLACE_LEVELS.get(word, "town") for word in place}
    return "town" if "town" in levels else min(levels)


def home(tokens: list[Token], moved: bool) -> Iterator[Found]:
    end = next((index for index, token in enumerate(tokens) if token.text in ("with", "for", "near")), None)
    tokens = tokens[:end]
    if any(token.stem in lexicon.PLAN_NOUNS or token.stem in ("team", "department") for token in tokens):
        return
    yield "dwelling", content(tokens) & DWELLINGS, NO_WORDS
    numbered = any(
        token.tag == "number" and token.number < 1900 for token in tokens[:2] if at(tokens, 0).tag != "a"
    )
    if numbered or any(token.stem in _STREETS for token in tokens):
        street = first_phrase(after(tokens, "on") or tokens)
        yield "street", _levels(street).get("town", NO_WORDS), NO_WORDS
        tokens = after(tokens, ",", "in")
    elif any(token.text in lexicon.QUARTERS for token in tokens):
        tokens = after(tokens, ",", "of") or [
            token for token, following in pairwise(tokens) if following.tag == "of"
        ]
    elif any(token.text in ("greater", "outside") for token in tokens):
        return
    levels = _levels(tokens)
    yield from ((f"home {level}", places, NO_WORDS) for level, places in levels.items() if level)
    if moved and levels and "town" not in levels:
        yield "home town", frozenset().union(*levels.values()), NO_WORDS


def new_home(clause: Clause) -> Iterator[Found]:
    """Where no verb of living or moving says so: "rents a room in", "is a resident of"."""
    rest, verb = clause.rest, clause.verb
    thing = first_phrase(rest)
    if verb == "make" and at(rest, len(rest) - 1).text == "home":
        yield from home(rest, True)
    elif any(token.text == "resident" for token in thing):
        yield from home(thing, False)
    elif verb == "rent" and any(token.text == "room" for token in thing):
        yield from home(after(rest, "in"), False)
    elif verb == "buy" and clause.past and not DWELLINGS.isdisjoint(content(thing)):
        yield "tenure", frozenset(("owns",)), NO_WORDS
        if not any(token.stem in ("holiday", "vacation", "rental", "investment") for token in rest):
            yield from home(after(rest, "in"), False)


def _levels(tokens: list[Token]) -> dict[str, Words]:
    levels: dict[str, Words] = {}
    for token in tokens:
        if token.name and token.text not in _NO_NAMES and token.text not in lexicon.CHOICES:
            level = _PLACE_LEVELS.get(root(token.stem), "town")
            found = {root(token.stem), lexicon.BOROUGHS.get(token.text, root(token.stem))}
            levels[level] = levels.get(level, NO_WORDS) | found
    return levels
