"""A person's circumstances, which are mostly told in passing: a wife means married, a beer means drinking."""

from collections.abc import Iterator

from memsieve.core.statements import Statement
from memsieve.detectors.updates.choices import DWELLINGS
from memsieve.detectors.updates.grammar import table, words
from memsieve.detectors.updates.phrases import Subject, content, first_phrase
from memsieve.detectors.updates.tokens import Token, at
from memsieve.detectors.updates.verbs import Clause

# Each group is named for an attribute and its value. A longer value refines a shorter one.
_BEING = table(
    marital_single="single unmarried divorced widowed widower widow separated divorce separation breakup",
    marital_partnered="relationship together",
    marital_partnered_dating="dating",
    marital_partnered_engaged="engaged",
    marital_partnered_married="married marry newlywed knot",
    pregnancy_yes="pregnant",
    pregnancy_no="newborn birth",
    smoking_yes="smoker smokes",
    smoking_no="non-smoker nonsmoker ex-smoker smoke-free",
    drinking_no="teetotal teetotaller sober",
    children_no="childless child-free",
    employment_unemployed="redundant",
    household_alone="alone",
    tenure_owns="mortgage homeowner",
)
_HAVING = table(
    marital_partnered="partner",
    marital_partnered_dating="girlfriend boyfriend",
    marital_partnered_engaged="fiance fiancee fiancé fiancée",
    marital_partnered_married="wife husband spouse",
    children_yes="child son daughter baby toddler",
    pets_yes="pet dog cat rabbit hamster parrot greyhound spaniel poodle beagle labrador terrier",
    motoring_yes="car",
    drinking_yes="beer wine whisky cocktail alcohol",
    household_shared="roommate flatmate housemate",
)
_TELLING = words(
    "be become get go have marry date engage divorce separate tie give finalize finalise file live"
)
_TELLING |= words("smoke pay make succeed")
_KEEPING = words("have own adopt get buy walk drink enjoy welcome drive live share")
_PARTINGS = words("divorce separate")


def circumstances(clause: Clause, subject: Subject) -> Iterator[Statement]:
    if clause.wanted or clause.kind in ("intend", "todo", "want", "need"):
        return
    for fact in _of_owner(clause):
        yield _statement(fact, Subject(), clause)
    if subject.person:
        for fact in sorted(set(_of_subject(clause))):
            yield _statement(fact, subject, clause)


def _statement(fact: str, subject: Subject, clause: Clause) -> Statement:
    attribute, *value = fact.split("_")
    slot = f"{attribute} {subject.marks}"
    return Statement("is", slot, subject.words, value=frozenset(value), cue=clause.cue, named=subject.named)


def _of_owner(clause: Clause) -> Iterator[str]:
    """What "my wife" or "my ex-wife" says of the memory's owner."""
    first, second = at(clause.subject, 0), at(clause.subject, 1)
    if first.text != "my":
        return
    fact = _HAVING.get(second.stem, "")
    if second.text == "divorce" and not clause.negated:
        yield "marital_single"
    if fact.startswith("marital") and clause.verb in ("die", "divorce") and not clause.negated:
        yield "marital_single"
    elif fact and not clause.past and not clause.ended and not fact.startswith("drinking"):
        yield fact


def _of_subject(clause: Clause) -> Iterator[str]:
    rest, verb = clause.rest, clause.verb
    phrase = first_phrase(rest)
    if verb in _PARTINGS or (verb == "cancel" and any(one.stem == "engagement" for one in phrase)):
        if not clause.negated:
            yield "marital_single"
    elif clause.negated or clause.ended:
        yield from _denied(clause)
    else:
        if verb in _TELLING:
            yield from _said(clause, phrase)
        if verb in _KEEPING and (not clause.past or clause.kind == "get" or _is_birth(phrase)):
            yield from _had(clause, rest if verb in ("live", "share") else phrase)
        if verb == "share" and not DWELLINGS.isdisjoint(content(phrase)):
            yield "household_shared"
        if verb == "date" and not clause.past and any(token.name for token in rest):
            yield "marital_partnered_dating"
        if verb == "drive" and not clause.past and at(rest, 0).tag == "a":
            yield "motoring_yes"
        if (verb == "live" and at(rest, 0).text == "with") or (
            (verb, at(rest, 0).text) == ("move", "in") and at(rest, 1).text == "with"
        ):
            yield "household_shared"


def _said(clause: Clause, phrase: list[Token]) -> Iterator[str]:
    if clause.past and clause.verb == "be":
        return
    last = at(phrase, len(phrase) - 1)
    for token in (clause.head, last, at(clause.rest, 0)):
        fact = _BEING.get(token.text)
        # "A single room" and "a divorce lawyer" say nothing of the person.
        is_modifier = token is not last and token is not clause.head and at(clause.rest, 1).tag == "word"
        if fact and not is_modifier and (fact != "household_alone" or clause.verb == "live"):
            yield fact
    if clause.verb == "live" and last.text == "own":
        yield "household_alone"
    if any(token.text == "newborn" for token in clause.rest):
        yield "pregnancy_no"


def _had(clause: Clause, tokens: list[Token]) -> Iterator[str]:
    for position, token in enumerate(tokens):
        following = at(tokens, position + 1)
        is_modifier = following.tag in ("word", "of") and not following.name
        fact = _HAVING.get(token.stem)
        if fact and (not is_modifier or following.text in ("named", "called", "boy", "girl", "twice")):
            if fact == "drinking_yes" and clause.verb not in ("drink", "enjoy", "have"):
                continue
            if at(tokens, position - 1).text not in ("business", "training", "study", "tennis", "climbing"):
                yield fact
    if _is_birth(tokens) and clause.past:
        yield "pregnancy_no"


def _is_birth(tokens: list[Token]) -> bool:
    return any(token.stem == "baby" for token in tokens)


def _denied(clause: Clause) -> Iterator[str]:
    nouns = [token.stem for token in clause.rest if token.tag == "word"]
    if clause.verb in ("have", "own") and len(nouns) == 1 and nouns[0] in ("child", "pet", "car"):
        yield _HAVING[nouns[0]].replace("_yes", "_no")
    elif clause.verb == "drink" and nouns in ([], ["alcohol"]):
        yield "drinking_no"
    elif clause.negated and (
        nouns == ["together"] or (clause.verb in ("see", "date") and nouns == ["anyone"])
    ):
        yield "marital_single"
