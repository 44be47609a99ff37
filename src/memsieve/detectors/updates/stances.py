"""What a clause affirms or denies: tastes, habits, belongings, tasks and their endings."""

from collections.abc import Iterator

from memsieve.core.statements import NO_WORDS, Sense, Statement, Words
from memsieve.detectors.updates.grammar import ENDED_RELATIONS, VERBS, words
from memsieve.detectors.updates.lexicon import GENERIC
from memsieve.detectors.updates.phrases import (
    Subject,
    content,
    first_phrase,
    names,
    root,
    undated,
    with_values,
)
from memsieve.detectors.updates.tokens import Token, at
from memsieve.detectors.updates.verbs import Clause

_GENERIC = frozenset(map(root, GENERIC))
# Alone, these point back at something else: "his work", "that genre".
_POINTERS = frozenset(map(root, words("genre style stuff thing sound type task lot")))
_FONDNESS = frozenset(("like", "want"))
_RELATIONS: dict[str, Words] = {
    "like": frozenset(("like",)),
    "prefer": frozenset(("like", "prefer", "want")),
    "get": frozenset(("have", "use")),
    "change": frozenset(("have", "use", "be")),
    "begin": frozenset(("have", "use", "be", "do")),
    "todo": frozenset(("need",)),
}
_HABITS = words("have use consume like want need be do")
_ACTIVITIES = frozenset(("act", "consume", "work", "live"))
# In the past tense, these still say how things are.
_LASTING = words("get change begin want avoid")
_LIMITS = frozenset(("after", "before", "during", "without"))
_POSTS = frozenset(("job", "position", "role"))
_GROUPS = _POSTS | {"team", "company", "band", "club", "firm", "board", "school", "startup", "gym", "choir"}


def stances(clause: Clause, subject: Subject, replaced: list[Token]) -> Iterator[Statement]:
    if replaced and not clause.negated:
        yield from _replacement(clause, subject, replaced)
    rest = undated(clause.rest)
    if clause.kind == "end" or (clause.verb == "drop" and not any(token.tag == "number" for token in rest)):
        if not clause.negated and not clause.wanted and clause.head.form in ("past", "ing"):
            yield from _ending(clause, subject, rest)
        return
    if (
        clause.verb in ("submit", "publish", "receive", "defend")
        and clause.past
        and (thing := content(first_phrase(rest)))
    ):
        yield Statement("no", subject.marks, subject.words, thing, frozenset(("doing",)), True, subject.named)
    if clause.past and not clause.ended:
        if (
            not clause.negated
            and clause.head.stem
            and not clause.passive
            and (thing := content(first_phrase(rest)))
        ):
            done = frozenset((f"to {root(clause.head.stem)}",))
            yield Statement("no", subject.marks, subject.words, thing, done, True, subject.named, past=True)
        asked = clause.wanted or clause.kind in _LASTING
        if not asked or (clause.negated and clause.kind != "want"):
            return
    yield from _state(clause, subject, rest)


def _state(clause: Clause, subject: Subject, rest: list[Token]) -> Iterator[Statement]:
    kind = clause.kind
    denied = (kind in ("dislike", "avoid")) ^ clause.negated ^ clause.ended
    cue = clause.cue or clause.ended
    if denied and not _LIMITS.isdisjoint([token.text for token in rest]):
        topic, cue = with_values(rest), False
    else:
        # After "is", what follows an adjective belongs to it: "allergic to nuts".
        whole = not (denied and cue) or (
            kind == "be" and at(rest, 0).tag == "word" and at(rest, 1).tag == "prep"
        )
        topic = with_values(rest if whole else first_phrase(rest))
    if not topic and not _is_pronoun(rest):
        topic = content([clause.head]) if kind in _ACTIVITIES else NO_WORDS
    elif kind in _ACTIVITIES and (not denied or clause.passive):
        topic |= content([clause.head])
    if topic := _pointed(topic, rest) if denied or len(topic) < 3 else topic:
        relations = _denied(clause, cue) if denied else _affirmed(clause)
        weak = kind in ("intend", "todo") and not denied
        sense: Sense = "no" if denied else "yes"
        core = NO_WORDS if clause.verb == "find" else _core(first_phrase(rest))
        if core and not denied:
            core |= names(rest) | content(
                [clause.head, *(one for one in rest[:2] if one.verb and rest[0].tag != "my")]
            )
        yield Statement(
            sense, subject.marks, subject.words, topic, relations, cue, subject.named, weak=weak, core=core
        )


def _replacement(clause: Clause, subject: Subject, replaced: list[Token]) -> Iterator[Statement]:
    changed = clause.cue or clause.kind == "change"
    if clause.kind in ("intend", "todo"):
        return
    if replaced is clause.subject:
        yield Statement("no", subject.marks, subject.words, cue=True, past=True, total=True)
    elif topic := _pointed(with_values(first_phrase(replaced)), replaced) - with_values(clause.rest):
        relations = NO_WORDS if changed else frozenset(("prefer", "use"))
        if clause.kind in ("prefer", "like"):
            relations = frozenset(("prefer",))
        yield Statement(
            "no", subject.marks, subject.words, topic, relations, changed, subject.named, past=True
        )


def _ending(clause: Clause, subject: Subject, rest: list[Token]) -> Iterator[Statement]:
    verb, first = clause.verb, at(rest, 0)
    if (verb, first.text) in (("return", "to"), ("return", "from"), ("leave", "for")):
        return
    thing = first_phrase(rest)
    relations = ENDED_RELATIONS.get(verb, NO_WORDS)
    has_object = bool(content(thing)) and (first.tag != "prep" or (subject.person and verb != "die"))
    if subject.words and not has_object:
        yield Statement("no", subject.marks, subject.words, NO_WORDS, relations, True, total=True)
        if verb == "die" and subject.marks in ("dog", "cat"):
            yield Statement("no", "", NO_WORDS, subject.words, frozenset(("have",)), True)
        return
    stems = {token.stem for token in thing}
    if verb == "leave" and not any(token.name for token in thing) and stems.isdisjoint(_GROUPS):
        return
    topics = {_pointed(with_values(thing), thing)}
    if verb in ("leave", "quit", "resign", "lose") and not stems.isdisjoint(_POSTS):
        topics = {
            content(first_phrase(rest[len(thing) :])) or with_values(thing) - _POSTS or frozenset(("work",))
        }
        relations = ENDED_RELATIONS["leave"]
    elif verb in ("retire", "graduate", "divorce") and not content(thing):
        topics = {frozenset((root({"retire": "work", "graduate": "student", "divorce": "married"}[verb]),))}
    elif at(rest, len(thing)).tag == "comma" and at(rest, len(thing) + 1).name:
        topics.add(content(first_phrase(rest[len(thing) + 1 :])))
    for topic in filter(None, topics):
        core = _core(thing) if len(topics) == 1 else NO_WORDS
        past = verb in ("finish", "complete")
        yield Statement(
            "no", subject.marks, subject.words, topic, relations, True, subject.named, past, core=core
        )


def _core(phrase: list[Token]) -> Words:
    """A phrase's last noun. No words where any of them may be the main one."""
    if any(token.text in ("of", "and", "named", "called") for token in phrase):
        return NO_WORDS
    for token in reversed(phrase):
        if words := content([token]) - _GENERIC:
            is_noun = not (token.name or token.stem in _POSTS or token.text.endswith("ly"))
            return words if is_noun else NO_WORDS
    return NO_WORDS


def _affirmed(clause: Clause) -> Words:
    kind, rest = clause.kind, clause.rest
    if kind in ("dislike", "avoid"):
        return _FONDNESS
    relations = _RELATIONS.get(kind) or frozenset((clause.verb, "do") if kind == "act" else (kind,))
    following = at(rest, at(rest, 0).text == "to")
    if kind in ("like", "prefer") and following.verb:
        relations |= {following.verb if VERBS[following.verb] == "act" else VERBS[following.verb]}
    elif kind in ("todo", "intend"):
        relations |= {f"to {root(following.stem)}"}
    elif clause.wanted:
        relations |= {"want", f"to {root(clause.head.stem)}"}
    if clause.ongoing or (kind == "be" and following.form == "ing"):
        relations |= {"doing"}
    return relations


def _denied(clause: Clause, cue: bool) -> Words:
    kind = clause.kind
    if clause.ending:
        return ENDED_RELATIONS.get(clause.ending, NO_WORDS)
    if kind == "avoid" or clause.wanted:
        return _HABITS
    if kind in ("like", "dislike", "want", "prefer"):
        relations = _FONDNESS
    else:
        relations = frozenset(
            one for one in _affirmed(clause) if one not in ("do", "doing") and " " not in one
        )
    if kind in ("work", "live") and cue:
        return relations | {"be"}
    if not cue or kind in ("intend", "todo"):
        return relations
    return relations | _HABITS if kind != "be" else relations | {"have", "work", "do"}


def _is_pronoun(rest: list[Token]) -> bool:
    return at(rest, at(rest, 0).tag == "prep").tag == "it"


def _pointed(topic: Words, tokens: list[Token]) -> Words:
    """Without the words that add nothing, unless they are all there is."""
    if specific := topic - _GENERIC:
        return specific
    points_back = any(token.text in ("his", "her", "their", "that") for token in tokens[:2])
    return NO_WORDS if points_back else topic - _POINTERS
