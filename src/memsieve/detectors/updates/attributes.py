"""What a person or a thing has only one of at a time: a home, an employer, a status, a default."""

from collections.abc import Iterator

from memsieve.core.statements import NO_WORDS, Statement, Words
from memsieve.detectors.updates import lexicon
from memsieve.detectors.updates.choices import DWELLINGS, ONE_OF_SEVERAL, Found, choices, unsaid_by
from memsieve.detectors.updates.frames import by_frame
from memsieve.detectors.updates.grammar import table, words
from memsieve.detectors.updates.homes import home, level_of, new_home
from memsieve.detectors.updates.lexicon import ATTRIBUTES, OCCUPATIONS
from memsieve.detectors.updates.phrases import Subject, after, content, first_phrase, names, root, with_values
from memsieve.detectors.updates.tokens import Token, at, stem_of
from memsieve.detectors.updates.verbs import Clause

# By verb and preposition.
_OF_PEOPLE = table(
    home="reside_in reside_at live_in live_at live_on base_in base_out locate_in move_to move_into "
    "move_back relocate_to settle_in settle_into emigrate_to immigrate_to rent_ rent_in transfer_to",
    employer="work_at work_for employ_by employ_at hire_by hire_at join_ teach_at start_at",
    job="work_as employ_as hire_as promote_to become_ demote_to",
    school="study_at enroll_at enrol_at",
    major="major_in",
    partner="marry_to marry_ date_ engage_to",
    manager="report_to",
    nickname="go_by call_ address_as know_as",
    name="name_",
    car="drive_",
    bank="bank_with bank_at",
)
_OF_THINGS = table(
    place="be_in be_at be_under locate_in locate_at base_in headquarter_in store_in store_on store_at "
    "keep_in keep_at hold_in hold_at happen_in happen_at live_in park_in park_at meet_in meet_at move_to "
    "relocate_to move_into",
    host="host_on host_in host_by host_at host_with run_on run_in deploy_to deploy_on deploy_in migrate_to",
    language="write_in rewrite_in port_to build_in",
    basis="rebuild_with rebuild_on do_with build_on build_with base_on power_by",
    keeper="own_by assign_to manage_by lead_by handle_by maintain_by run_by head_by reassign_to transfer_to "
    "belong_to hand_to report_to teach_by escalate_to",
    target="go_to send_to point_to point_at",
    carrier="ship_with ship_via ship_by deliver_by process_by process_through provide_by",
    name="call_ name_ rename_to rename_ rebrand_as rebrand_to",
)
_BY_NOUN = table(
    home="address city location residence home apartment house",
    employer="employer company workplace",
    job="job title role position occupation profession",
    name="name",
    nickname="nickname",
    car="car vehicle",
    manager="manager",
    partner="partner girlfriend boyfriend wife husband spouse",
    major="major",
    bank="bank",
)


def attributes(clause: Clause, subject: Subject) -> Iterator[Statement]:
    cue = clause.cue or clause.kind == "change"
    found = list(choices(clause, subject))
    if not clause.wanted or clause.verb in ("call", "address"):
        found += _of_person(clause) if subject.person else ()
        found += _of_thing(clause, subject) if subject.words else ()
    found += by_frame(clause, subject)
    for attribute, value, topic in found:
        if value:
            weak = attribute.endswith(ONE_OF_SEVERAL) and not cue
            attribute = attribute.removesuffix(ONE_OF_SEVERAL)
            about = subject.words - unsaid_by(attribute)
            slot = f"{attribute} {subject.marks}"
            yield Statement("is", slot, about, topic - about, value, cue, subject.named, weak=weak)


def by_noun(clause: Clause) -> Iterator[tuple[list[Token], str, Words]]:
    """For "Ann's employer is Acme": whose attribute it is, which, and its value."""
    tokens = clause.subject
    cut = max((index + 1 for index, token in enumerate(tokens) if token.tag in ("of", "my")), default=0)
    nouns = [
        token.stem
        for token in tokens[cut:]
        if token.text not in ("new", "current", "preferred", "the", "primary", "base")
    ]
    owner = tokens[: max(cut - 1, 0)]
    if (
        not nouns
        or clause.verb not in ("be", "change", "update")
        or not all(one in _BY_NOUN for one in nouns)
    ):
        return
    if not cut and tokens[0].text == "the":
        return
    attribute, phrase = _BY_NOUN[nouns[-1]], first_phrase(clause.rest)
    if attribute == "name" and any(token.text == "preferred" for token in tokens):
        attribute = "nickname"
    if attribute == "home":
        yield from ((owner, kind, value) for kind, value, _ in home(clause.rest, False))
    elif clause.verb != "be" or at(phrase, 0).tag != "prep":
        yield owner, attribute, _job(phrase) if attribute == "job" else names(phrase)


_FOR_A_WHILE = words("this today tonight tomorrow weekend temporarily")
_MAKES = frozenset(root(stem_of(make)) for make in lexicon.CAR_MAKES)
_SIDELINES = words("also too part-time volunteer amateur aspiring weekends side")


def _of_person(clause: Clause) -> Iterator[Found]:
    rest, verb = clause.rest, clause.verb
    if (clause.adds and not clause.cue) or any(token.text in _SIDELINES for token in rest):
        return
    if clause.ongoing and any(token.text in _FOR_A_WHILE for token in rest):
        return
    yield from new_home(clause)
    attribute, value = _governed(clause, _OF_PEOPLE)
    phrase = first_phrase(value)
    if attribute == "home" and verb != "transfer":
        if verb == "move" and any(
            token.text in lexicon.COMPANY_WORDS - {"university", "group"} for token in phrase
        ):
            yield "employer", names(phrase), NO_WORDS
        elif verb != "rent" or at(rest, 0).text == "in" or not DWELLINGS.isdisjoint(content(phrase)):
            yield from home(value, clause.kind == "change")
    elif attribute == "job":
        if verb == "become" and not any(token.stem in OCCUPATIONS for token in phrase):
            return
        yield "job", _job(phrase), NO_WORDS
    elif attribute == "employer":
        is_company = after(rest, "as") or any(token.text in lexicon.COMPANY_WORDS for token in phrase)
        if verb == "join" and not (is_company and at(phrase, 0).name):
            return
        yield "employer", names(phrase), NO_WORDS
        if verb in ("work", "employ") and at(phrase, 0).tag == "a" and not names(value):
            yield "workplace", content(phrase), NO_WORDS
    elif attribute == "car" and at(phrase, 0).tag == "a":
        yield "car" if names(phrase) & _MAKES else "car model", names(phrase), NO_WORDS
    elif attribute not in ("", "car") and (
        verb not in ("call", "name") or clause.passive or at(rest, 0).tag == "prep"
    ):
        yield attribute, names(phrase), NO_WORDS
    if verb == "work" and at(rest, 0).text == "in" and at(rest, 1).tag == "word" and not at(rest, 1).name:
        yield "field" + ONE_OF_SEVERAL, content(first_phrase(rest)), NO_WORDS
    role = first_phrase(rest)
    is_role = verb == "be" and at(role, 0).tag != "prep" and any(token.stem in OCCUPATIONS for token in role)
    has_job = any(token.stem in ("job", "position", "role", "offer") for token in role)
    has_job = has_job and verb in ("start", "get", "take", "accept", "have", "begin", "land", "switch")
    if is_role and at(role, 0).tag != "my" and at(after(role, "of"), 0).tag != "a":
        is_vague = at(role, len(role) - 1).stem in ("manager", "executive") and len(content(role)) == 1
        is_vague = is_vague or (any(token.stem == "specialist" for token in role) and not after(rest, "at"))
        yield "job" + ONE_OF_SEVERAL * is_vague, _job(role), NO_WORDS
    if (
        is_role
        or has_job
        or attribute in ("job", "employer")
        or verb == "work"
        or (verb == "start" and after(rest, "as"))
    ):
        if attribute != "employer" and (is_role or has_job or after(rest, "as")):
            yield "employer", names(first_phrase(after(rest, "at", "with", "for"))), NO_WORDS
        if attribute != "job" and not is_role:
            yield "job", _job(first_phrase(after(rest, "as"))), NO_WORDS
        if has_job or attribute in ("job", "employer") or (verb == "work" and not clause.past):
            yield (
                "employment" + ONE_OF_SEVERAL * (not has_job and not attribute),
                frozenset(("employed",)),
                NO_WORDS,
            )


def _job(phrase: list[Token]) -> Words:
    """With the wider occupation, so that "surgeon" refines "doctor"."""
    return content(phrase) | {root(lexicon.WIDER[one.stem]) for one in phrase if one.stem in lexicon.WIDER}


def _of_thing(clause: Clause, subject: Subject) -> Iterator[Found]:
    rest, verb = clause.rest, clause.verb
    if clause.adds:
        return
    attribute, value = _governed(clause, _OF_THINGS)
    phrase = first_phrase(value)
    if attribute and not any(token.tag in ("clock", "weekday", "month") for token in phrase):
        named = names(phrase)
        if named and attribute == "place":
            attribute += "" if level_of(named) == "town" else f" {level_of(named)}"
            named = with_values(phrase)
        elif any(token.name and "-" in token.text for token in phrase):
            attribute += " by identifier"
        topic = NO_WORDS if clause.kind == "change" else content(value[len(phrase) :]) - names(value)
        if named and not (subject.person and verb in ("be", "go")):
            yield attribute, named, topic
            if clause.kind == "change":
                yield from (
                    (other, named, topic) for other in ("place", "host", "basis") if other != attribute
                )
        elif (
            not subject.person
            and at(phrase, 0).tag in ("the", "my")
            and "number" not in (t.tag for t in phrase)
        ):
            yield f"{attribute} described", content(phrase), topic
    linked = verb == "be" and at(rest, 0).tag != "prep"
    if verb in ("move", "relocate") and clause.subject[-1].stem in OCCUPATIONS:
        return
    if linked or ((clause.kind == "change" or verb == "set") and at(rest, 0).text in ("to", "as")):
        phrase = first_phrase(rest)
        first = next(
            (token for token in phrase if token.tag not in ("a", "the", "my", "prep", "adverb")), None
        )
        if first is None:
            return
        known = any(token.stem in ATTRIBUTES or token.text == "preferred" for token in clause.subject)
        if clause.subject[-1].stem == "address":
            yield "address", names(rest) and with_values(rest), NO_WORDS
        elif first.tag != "word":
            return
        elif names(phrase) and (known or (first.name and phrase[-1].name and not subject.person)):
            yield "named", with_values(phrase), NO_WORDS
        elif known and not subject.person and _is_choice(clause):
            yield "named", content(phrase), NO_WORDS


def _is_choice(clause: Clause) -> bool:
    """Whether a plain word after "is" is the attribute's value, and no remark on it."""
    return clause.kind == "change" or any(
        token.stem in _CHOSEN or token.text == "preferred" for token in clause.subject
    )


_CHOSEN = words(
    "favorite main primary default go-to usual status stage level mode method format color theme branch "
    "major title role username size pronoun plan tier shell strategy focus occupation linter framework"
)


def _governed(clause: Clause, attributes: dict[str, str]) -> tuple[str, list[Token]]:
    rest = clause.rest
    for position, token in enumerate(rest[:3]):
        if token.tag == "prep":
            if attribute := attributes.get(f"{clause.verb}_{token.text}"):
                return attribute, rest[position + 1 :]
            if token.text not in ("back", "over"):
                return ("", []) if not position else (attributes.get(f"{clause.verb}_", ""), rest)
        elif token.tag != "adverb" and not token.text.endswith(("ly", "full", "time", "alone")):
            break
    return attributes.get(f"{clause.verb}_", ""), rest
