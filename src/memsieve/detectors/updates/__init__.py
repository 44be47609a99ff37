"""Reading an English text into the statements that a later text could outdate."""

from collections.abc import Iterator

from msgspec.structs import replace

from memsieve.core.statements import Statement
from memsieve.detectors.updates.attributes import attributes, by_noun
from memsieve.detectors.updates.choices import is_state
from memsieve.detectors.updates.clauses import clauses_of
from memsieve.detectors.updates.lexicon import ATTRIBUTES, OCCUPATIONS
from memsieve.detectors.updates.life import circumstances
from memsieve.detectors.updates.phrases import after, first_phrase, part_with_old_value, subject_of
from memsieve.detectors.updates.quantities import quantities
from memsieve.detectors.updates.stances import stances
from memsieve.detectors.updates.tokens import Token, at, tokens_of
from memsieve.detectors.updates.verbs import Clause

# A fact is a sentence or a few. Of a longer text, the beginning is read.
LONGEST_TEXT = 1_000
MOST_STATEMENTS = 24
_SALARY = Token("salary", "word", "salary")


def read_statements(text: str) -> list[Statement]:
    found: list[Statement] = []
    for number, clause in enumerate(clauses_of(tokens_of(text[:LONGEST_TEXT]))):
        if not clause.unreal:
            found += [replace(one, clause=number) if number else one for one in _statements(clause)]
        if len(found) >= MOST_STATEMENTS:
            break
    return found[:MOST_STATEMENTS]


def _statements(clause: Clause) -> Iterator[Statement]:
    subject = subject_of(clause.subject)
    if subject is None:
        return
    if clause.verb in ("replace", "succeed") and (role := after(clause.rest, "as")):
        clause.verb, clause.rest = "become", [Token("the", "the"), *role]
    replaced = part_with_old_value(clause)
    yield from stances(clause, subject, replaced)
    yield from circumstances(clause, subject)
    if clause.negated or clause.ended or clause.kind in ("intend", "todo"):
        return
    for reading in (clause, *_rephrased(clause)):
        about = subject if reading is clause else subject_of(reading.subject)
        if about is None:
            continue
        if not reading.past or reading.kind in ("change", "get", "begin") or reading.passive:
            yield from _values(reading)
        if _leaves_a_state(reading):
            yield from attributes(reading, about)
        if (
            not reading.past
            or reading.perfect
            or reading.verb == "celebrate"
            or reading.kind == "change"
            or (reading.passive and reading.verb == "set")
        ):
            yield from quantities(reading, about)


def _values(clause: Clause) -> Iterator[Statement]:
    for tokens, attribute, value in by_noun(clause):
        if value and (owner := subject_of(tokens)) is not None:
            slot = f"{attribute} {owner.marks}"
            yield Statement("is", slot, owner.words, value=value, cue=clause.cue, named=owner.named)


def _leaves_a_state(clause: Clause) -> bool:
    if not clause.past or clause.kind in ("change", "get", "begin", "want", "end"):
        return True
    if clause.verb in ("marry", "take", "land", "go", "engage", "employ", "assign", "mark", "set"):
        return True
    # "The order was shipped", but not "The meeting was held in Oslo".
    if clause.verb == "make":
        return at(clause.rest, len(clause.rest) - 1).text == "home"
    return bool(clause.subject) and (
        is_state(clause.head) or is_state(at(clause.rest, 0)) or clause.verb in ("reject", "succeed")
    )


def _rephrased(clause: Clause) -> Iterator[Clause]:
    """The same thing said the plain way round: attribute, "is", value."""
    rest, subject = clause.rest, clause.subject
    owner = [*subject, Token("'s", "of")] if subject else []
    first = at(rest, 0)
    if clause.kind == "change" or clause.verb == "set":
        # "Changed my bank to Monzo"
        value = after(rest, "to")
        thing = rest[: len(rest) - len(value) - 1]
        if value and first.tag != "prep" and any(token.tag == "word" for token in thing):
            # The landlord's raising "the rent" is news of the rent, and not of the landlord.
            whose = [] if first.tag == "the" and at(subject, 0).tag == "my" else owner
            yield replace(clause, subject=[*whose, *thing], rest=rest[len(thing) :], cue=True)
    if clause.past and not clause.passive and first.tag in ("the", "my") and is_state(clause.head):
        # "Paid the invoice"
        yield replace(clause, subject=first_phrase(rest), rest=[], passive=True)
    if clause.verb == "get" and at(rest, 1).text == "raise":
        yield replace(clause, subject=[*owner, _SALARY], rest=rest[2:], verb="raise", kind="change")
    named = bool(subject) and all(token.name for token in subject)
    if named and clause.verb in ("be", "become", "change"):
        # "Ann is the CFO of Acme"
        role = rest[1:] if first.text == "as" else rest
        role = [token for token in role if token.tag != "adverb"]
        nouns = [token.stem for token in first_phrase(role)]
        if at(role, 0).tag not in ("a", "prep") and (
            not ATTRIBUTES.isdisjoint(nouns) or (first.tag == "the" and not OCCUPATIONS.isdisjoint(nouns))
        ):
            yield replace(clause, subject=role, rest=subject, verb="be", kind="be", past=False)
    elif named and first.tag == "the" and _is_in_charge(clause):
        # "Ann leads the payments team"
        yield replace(clause, subject=rest, rest=[Token("by", "prep"), *subject], passive=True)
    if clause.kind in ("use", "change") and (role := first_phrase(after(rest, "as"))):
        # "Uses npm as its package manager"
        value = [token for token in first_phrase(rest) if token.tag != "prep"]
        role = [*owner, Token("default", "word", "current"), *role]
        yield replace(
            clause, subject=role, rest=[Token("to", "prep"), *value], verb="set", kind="act", past=False
        )


def _is_in_charge(clause: Clause) -> bool:
    if clause.verb == "own":
        return clause.rest[-1].stem in ("service", "project", "account", "module", "pipeline")
    return clause.verb in ("lead", "manage", "head", "handle", "maintain", "run")
