"""Values that are known by their shape: amounts, dates, times, versions and addresses."""

from collections.abc import Iterator
from itertools import pairwise

from memsieve.core.statements import Statement
from memsieve.detectors.updates.grammar import words
from memsieve.detectors.updates.lexicon import CONTRASTS, MULTIPLIERS, NUMBERED, RELATIONS, UNITS
from memsieve.detectors.updates.phrases import Subject, content, root
from memsieve.detectors.updates.tokens import Token, at
from memsieve.detectors.updates.verbs import Clause

_SHAPED = words("email url path ip date version weekday month quarter")
_VALUED = _SHAPED | {"number", "clock", "phone", "ordinal"}
_CALENDAR = words("weekday month day year date quarter")
_ROUGHLY = words("over about around than approximately roughly nearly almost")
_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month", "annual": "year", "annually": "year"}
_SINCE = words("starting effective since as last")
# One may like, own or visit any number of things that have a number.
_MANY = frozenset(("dislike", "avoid", "say"))

_SCHEDULING = words("be renew expire start begin end happen schedule hold close open depart arrive")

Values = dict[str, set[str]]


def quantities(clause: Clause, subject: Subject) -> Iterator[Statement]:
    rest = clause.rest
    if clause.kind in _MANY or (
        clause.kind == "get" and (clause.past or clause.verb not in ("get", "receive"))
    ):
        return
    if _VALUED.isdisjoint([token.tag for token in rest]):
        return
    values, others, marks = _values(rest, clause)
    if clause.kind == "like":
        values = {kind: found for kind, found in values.items() if kind in ("weekday", "clock")}
    changes = clause.kind == "change"
    topic, whose = content(others), subject.words
    if clause.wanted or clause.verb in ("want", "need") or clause.kind == "prefer":
        marks.add("goal")
        topic |= content([clause.head]) if clause.verb == "save" else set()
    elif clause.verb in ("end", "finish", "close") and not clause.past:
        marks.add("end")
    elif clause.kind in ("act", "live", "work", "end"):
        topic |= content([clause.head])
        if whose and not clause.passive:
            # A flight's boarding is another matter than the flight.
            whose |= content([clause.head]) - _LIGHT
    topic -= _LIGHT - content(rest[1:])
    if topic or whose:
        # A limit for a minute is another matter than a limit for a day.
        topic |= {f"/{unit.stem}" for per, unit in pairwise(rest) if per.text == "per" and unit.stem in UNITS}
    marks.update(subject.marks.split())
    # "On Mondays" is the value of a lesson, but only says when an opening time or a habit applies.
    scheduled = (
        changes or clause.cue or (subject.thing and (not subject.person or clause.verb in _SCHEDULING))
    )
    if len(values) > 1 and (not scheduled or any(token.text.endswith("days") for token in rest[-1:])):
        marks |= values.pop("weekday", set())
    if not _CALENDAR.issuperset(values.keys() - {"clock"}):
        dates = [value for kind in _CALENDAR for value in values.pop(kind, ())]
        marks.update(() if changes or clause.cue else dates)
    if clause.past and not changes and clause.perfect:
        values = {kind: found for kind, found in values.items() if kind == "count"}
    for kind, found in values.items():
        words, about = topic, whose
        if kind in _CALENDAR and not (words or about):
            continue
        if kind in ("email", "phone"):
            about, words = about - _CONTACT, words - _CONTACT
        elif kind == "age":
            about, words = about - {"age"}, frozenset()
        if kind in ("mass", "pounds") and not (words or about):
            words = frozenset((root("weight"),))
        if "goal" in marks:
            about, words = about - _GOAL, words - _GOAL
        weak = clause.adds or (clause.kind == "like" and not clause.cue)
        weak = weak or (kind in _CALENDAR and not scheduled and clause.verb != "have")
        slot = " ".join((kind, *sorted(marks)))
        cue = clause.cue or changes or "goal" in marks
        yield Statement("is", slot, about, words - about, frozenset(found), cue, subject.named, weak=weak)
        if clause.verb in ("extend", "shorten") and kind in _CALENDAR:
            ending = " ".join((kind, *sorted(marks | {"end"})))
            yield Statement("is", ending, about, words - about, frozenset(found), cue, subject.named)


_GOAL = frozenset(map(root, words("goal daily weekly monthly spend budget limit fitness walk single")))
_LIGHT = frozenset(map(root, ("pay", "worth", "leave", "fall", "quantity", "count")))
_CONTACT = frozenset(map(root, words("email address phone contact number call")))


def _values(tokens: list[Token], clause: Clause) -> tuple[Values, list[Token], set[str]]:
    """The values by their kind; the other tokens; and words that set this statement apart."""
    values: Values = {}
    others: list[Token] = []
    marks: set[str] = set()
    position = 0
    while position < len(tokens):
        token, previous, following = tokens[position], at(tokens, position - 1), at(tokens, position + 1)
        tag, kind, value = token.tag, "", token.stem
        position += 1
        if values and (token.text in _SINCE or (token.text == "to" and _is_purpose(following))):
            break
        if tag == "phone":
            kind = "phone"
            while at(tokens, position).tag in ("number", "phone"):
                value += tokens[position].text
                position += 1
            value = "".join(filter(str.isdecimal, value))[-7:]
        elif tag == "clock" or (tag == "number" and _is_hour(previous, token, following)):
            half = following.text.replace(".", "") if following.text in ("am", "pm", "a.m", "p.m") else ""
            kind, value = "clock", _time_of_day(token.text + half)
            position += bool(half)
        elif tag in _SHAPED:
            kind = tag
        elif tag == "ordinal" or (tag == "number" and "month" in (previous.tag, following.tag)):
            value = token.text.rstrip("stndrh")
            kind = "year" if len(value) == 4 else "day"
            if following.text == "birthday":
                kind = "age"
            elif tag == "ordinal" and following.tag == "word":
                kind = "rank"
        elif (
            tag == "number"
            and following.text in ("days", "times")
            and at(tokens, position + 1).text in ("a", "per")
        ):
            kind, value, position = "frequency", f"{token.number:g}", position + 3
        elif tag == "number" and (
            (token.text == "one" and following.tag != "word") or _is_whole(tokens, position - 1)
        ):
            continue
        elif tag == "number" and previous.stem in NUMBERED:
            marks.add(token.text)
        elif tag == "number":
            kind, value, position = _amount(tokens, position - 1, clause)
        elif token.stem in CONTRASTS or (token.stem in RELATIONS and previous.tag in ("my", "of")):
            marks.add(token.stem)
        elif token.text not in _PERIODS and not (previous.text in ("per", "a", "an") and token.stem in UNITS):
            others.append(token)
        if kind == "version":
            values.setdefault(kind, set()).update(_prefixes(value.lstrip("v")))
        elif kind:
            values.setdefault(kind, set()).add(value)
    return values, others, marks


def _amount(tokens: list[Token], position: int, clause: Clause) -> tuple[str, str, int]:
    """A number's kind and value, and where its unit ends."""
    token, previous = tokens[position], at(tokens, position - 1)
    number = token.number
    position += 1
    if at(tokens, position).text in MULTIPLIERS:
        number *= MULTIPLIERS[tokens[position].text]
        position += 1
    unit = at(tokens, position)
    is_bound = previous.text in _ROUGHLY or (
        previous.text == "under" and clause.verb == "be" and not clause.wanted
    )
    rough = "~" if is_bound and not any(one.stem == "goal" for one in clause.subject) else ""
    if (at(tokens, position + 1).text == "old" and clause.verb in ("be", "turn")) or (
        unit.tag != "word" and (clause.verb == "turn" or _is_age(clause, previous))
    ):
        return "age", f"{number:g}", position + 2
    if unit.tag == "word" and unit.stem in UNITS:
        dimension, size = UNITS[unit.stem]
        dimension = "interval" if previous.text == "every" else dimension
        return f"{rough}{dimension}{_period(tokens, position, clause)}", f"{number * size:.12g}", position + 1
    if len(token.text) == 4 and 1900 < number < 2100 and previous.text in ("in", ",", "for", "of", "until"):
        return "year", token.text, position
    if previous.tag == "word" and (previous.name or previous.stem == "version") and unit.tag != "word":
        return "version", token.text, position
    if "." in token.text and (previous.name or previous.stem == "version" or unit.tag != "word"):
        return "version", token.text, position
    return f"{rough}count", f"{number:.12g}", position


def _is_purpose(after_to: Token) -> bool:
    return after_to.form == "base" or after_to.text in ("improve", "be", "hit")


def _is_whole(tokens: list[Token], position: int) -> bool:
    """For the 10 of "4 of the 10"."""
    before = [token for token in tokens[max(position - 3, 0) : position] if token.tag != "the"]
    return len(before) > 1 and before[-1].text == "of" and before[-2].tag == "number"


def _is_age(clause: Clause, previous: Token) -> bool:
    if clause.verb != "be" or previous.tag != "end":
        return False
    return not clause.subject or clause.subject[-1].stem == "age" or clause.subject[-1].stem in RELATIONS


def _period(tokens: list[Token], position: int, clause: Clause) -> str:
    """A price for a year is no change from a price for a month."""
    period = at(tokens, position + 2).stem if at(tokens, position + 1).text in ("per", "a") else ""
    period = period or _PERIODS.get(at(tokens, position + 1).text, "")
    is_pay = clause.verb == "make" or any(
        one.stem == "salary" for one in (*clause.subject, clause.head, *tokens)
    )
    return "/year" if period == "year" and not is_pay else ""


def _is_hour(previous: Token, token: Token, following: Token) -> bool:
    if token.number > 24 or not token.text.isdecimal():
        return False
    return following.text in ("am", "pm", "a.m", "p.m", "o'clock") or (
        previous.text == "at" and following.tag != "word"
    )


def _time_of_day(text: str) -> str:
    """On a twelve-hour dial, since many leave out "am" and "pm"."""
    hour, _, minute = text.rstrip("apm.").partition(":")
    return f"{int(hour) % 12}:{minute or '00'}" if hour.isdecimal() else "0:00"


def _prefixes(version: str) -> list[str]:
    """So that 3.12.1 refines 3.12."""
    parts = version.removesuffix(".x").split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
