"""Words from a set whose members exclude each other: open or closed, aisle or window, npm or pnpm."""

from collections.abc import Iterator

from msgspec.structs import replace

from memsieve.core.statements import NO_WORDS, Words
from memsieve.detectors.updates import lexicon
from memsieve.detectors.updates.grammar import words
from memsieve.detectors.updates.lexicon import CHOICES, PLAN_NOUNS
from memsieve.detectors.updates.phrases import Subject, after, content, first_phrase, root
from memsieve.detectors.updates.tokens import Token, at
from memsieve.detectors.updates.verbs import Clause

# An attribute, a value, and what else narrows the matter.
Found = tuple[str, Words, Words]
# After an attribute's name: only a plain change rules out another value.
ONE_OF_SEVERAL = "?"
DWELLINGS = frozenset(map(root, ("apartment", "house", "dorm")))
_PLAN_WORDS = frozenset(map(root, PLAN_NOUNS | {"paying", "paid", "level"}))
_VAGUE = frozenset(
    map(
        root,
        words(
            "contact response send receive mode theme seat unit method preferred preference flight message "
            "bill pay payment cycle work way tone style channel indent temperature distance"
        ),
    )
)


def is_state(token: Token) -> bool:
    return not lexicon.STATES.isdisjoint(CHOICES.get(token.text, ()))


def unsaid_by(attribute: str) -> Words:
    """The words of a subject that only name this attribute."""
    if attribute in ("tier", "rank"):
        return _PLAN_WORDS
    return _VAGUE if attribute in lexicon.TASTES else frozenset(("status",))


def choices(clause: Clause, subject: Subject) -> Iterator[Found]:
    """Words from a set whose members exclude each other."""
    if state := _PHRASAL_STATES.get(clause.verb):
        clause = replace(clause, head=Token(state, "word"), rest=[] if clause.passive else clause.rest)
    tokens = [clause.head, *clause.rest]
    groups: dict[str, list[Token]] = {}
    for token in tokens:
        for group in CHOICES.get(token.text, ()):
            groups.setdefault(group, []).append(token)
    for group, members in groups.items():
        others = [token for token in clause.rest if token not in members]
        topic = _topic_of_choice(group, members[0], others, clause, subject)
        if topic is not None:
            several = group in lexicon.PRODUCTS and _may_have_several(group, clause, subject)
            members = members[:1] if group in lexicon.STATES else members
            value = frozenset(CHOICES[token.text][group] for token in members)
            yield group + ONE_OF_SEVERAL * several, value, topic
    eats = clause.verb == "eat" or (clause.verb == "have" and after(clause.rest, "for"))
    if (
        eats
        and subject.person
        and any(token.stem in lexicon.MEATS for token in first_phrase(clause.rest)[:1])
    ):
        yield "diet", frozenset(("omnivore",)), NO_WORDS


def _may_have_several(group: str, clause: Clause, subject: Subject) -> bool:
    return subject.person and group != "handset" and clause.kind != "prefer"


def _topic_of_choice(
    group: str, word: Token, others: list[Token], clause: Clause, subject: Subject
) -> Words | None:
    """What the choice is about, or `None` if the word isn't meant as one."""
    kind, rest = clause.kind, clause.rest
    leads = word is clause.head or (kind in ("be", "change") and word in rest[:4])
    leads = leads or (clause.verb in ("mark", "go", "set", "get") and word in rest[:3])
    if group in lexicon.STATES:
        if word.tag == "prep" and (word is not rest[-1] or len(rest) > 1):
            return None
        is_state = (
            leads
            and clause.verb != "get"
            and not (word is clause.head and at(rest, 0).tag in ("a", "the", "my", "number"))
        )
        timed = kind == "be" and any(token.tag in ("weekday", "clock") for token in rest)
        return (
            NO_WORDS
            if is_state and subject.words and not timed and (at(rest, 0).tag != "a" or word.text == "draft")
            else None
        )
    if group in lexicon.PERSONAL:
        leads = (
            leads
            or clause.verb in ("go", "follow", "work")
            or (clause.verb, word.text) == ("enjoy", "retirement")
        )
        if word is not clause.head and at(rest, rest.index(word) + 1).stem in _NOT_PERSONAL:
            return None
        return NO_WORDS if subject.person and leads and not clause.wanted else None
    if clause.adds or kind in ("dislike", "avoid", "end") or (clause.past and kind not in ("change", "get")):
        return None
    if group in ("tier", "rank"):
        planned = any(
            token.stem in PLAN_NOUNS or token.text == "user"
            for token in (*clause.subject, *rest, clause.head)
        )
        planned = planned or (
            word.name and kind in ("have", "use") and at(rest, 0).name and word is not rest[0]
        )
        if clause.verb in ("upgrade", "downgrade") or (planned and kind in _HOLDING) or (
            word.name and kind in ("be", "change") and at(rest, 0).text in ("on", "to")
        ):  # fmt: skip
            return content(first_phrase(others)) - _PLAN_WORDS
        return None
    if group in lexicon.PRODUCTS:
        fits = kind in ("use", "change", "be", "have", "get", "prefer") or clause.verb in _RUNNING
        purpose = content(after(others, "for")) if kind != "change" else NO_WORDS
        return purpose if fits else None
    if group == "commute":
        return NO_WORDS if clause.verb == "commute" or at(after(rest, "to"), 0).text == "work" else None
    if group == "tenure":
        return (
            NO_WORDS
            if not DWELLINGS.isdisjoint(content(first_phrase(rest))) and word.text != "owns"
            else None
        )
    if group in ("cabin", "coffee"):
        noun = "class" if group == "cabin" else "coffee"
        fits = kind in ("like", "prefer", "consume") and any(token.text == noun for token in others)
        return NO_WORDS if fits else None
    if group == "setting":
        return NO_WORDS if subject.person and clause.verb in ("live", "move", "relocate") else None
    if group == "level":
        return content(others) if kind == "be" else None
    chosen = kind in ("prefer", "want", "change") or clause.wanted or (kind == "like" and clause.cue)
    chosen = chosen or any(token.text in ("preferred", "preference") for token in clause.subject)
    chosen = chosen or (clause.cue and any(token.text == "only" for token in rest))
    if chosen or group in ("period", "theme", "indent", "units") or clause.verb in _SETTLED_BY.get(group, ()):
        verb = content([clause.head]) if kind == "act" and word is not clause.head else NO_WORDS
        if group != "period" or (
            kind not in ("like", "have", "get") and (word.text.endswith("ly") or chosen)
        ):
            if group == "currency":
                others = [token for token in others if not token.name]
            elif group in ("length", "tone"):
                others = first_phrase(others)
            days = {token.stem for token in others if token.tag == "weekday"}
            return (content(others) | verb | days) - _VAGUE
    return None


_PHRASAL_STATES = {"reject": "rejected", "succeed": "settled", "disable": "disabled", "enable": "enabled"}
_RUNNING = ("run", "host", "build", "take", "store", "deploy", "write", "track", "listen", "code")
_NOT_PERSONAL = ("player", "food", "recipe", "option", "restaurant", "coach", "manager", "app", "plan")
_HOLDING = words("be have use change get act begin")
_SETTLED_BY = {
    "hours": ("work", "be"),
    "place": ("work",),
    "payment": ("pay",),
    "daypart": ("work", "run", "exercise", "train", "be"),
}
