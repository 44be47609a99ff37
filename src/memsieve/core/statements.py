"""What a text states, and when two statements can't both be true.

Words are only ever compared for equality, so all of this works as well on their keyed digests.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Words = frozenset[str]
NO_WORDS: Words = frozenset()
# "is" and "exactly" give a slot its one value. "yes" and "no" affirm and deny something.
Sense = Literal["is", "exactly", "yes", "no"]
_OPPOSITE: dict[Sense, Sense] = {"is": "is", "exactly": "exactly", "yes": "no", "no": "yes"}
_KEYS_A_STATEMENT = 16


class Statement(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """This is a stored format: add fields, never change them."""

    sense: Sense
    # What must be the same in both: the attribute, and words such as "sister" or "staging".
    slot: str
    # Whom or what it is about; the owner is no words. Then whatever else narrows it.
    subject: Words = NO_WORDS
    topic: Words = NO_WORDS
    # For "yes" and "no", the relations in question, such as liking or owning. None is all of them.
    value: Words = NO_WORDS
    # It speaks of a change: "now", "moved to", "no longer".
    cue: bool = False
    # The subject is a name, so a sentence without a subject isn't about it.
    named: bool = False
    # It speaks only of what is over, so nothing later can outdate it.
    past: bool = False
    # The subject itself is gone.
    total: bool = False
    # It may be one of several, so it displaces nothing. A plain change displaces it.
    weak: bool = False
    # The topic's main words: "running shoes" aren't running.
    core: Words = NO_WORDS
    clause: int = 0

    def filing(self) -> list[tuple[str, str]]:
        """Pairs of a key to file it under, and the key under which its rivals are filed."""
        about = self.topic if self.sense == "no" and self.topic else self.subject | self.topic
        words = sorted(about)[:_KEYS_A_STATEMENT] or [""]
        own, other = self.sense[0] + self.slot, _OPPOSITE[self.sense][0] + self.slot
        return [(own + word, other + word) for word in words]

    def veiled(self, digest: Callable[[str], str]) -> "Statement":
        return replace(
            self,
            slot=digest(self.slot),
            core=frozenset(map(digest, self.core)) or NO_WORDS,
            subject=frozenset(map(digest, self.subject)) or NO_WORDS,
            topic=frozenset(map(digest, self.topic)) or NO_WORDS,
            value=frozenset(map(digest, self.value)) or NO_WORDS,
        )


def displaces(newer: Statement, older: Statement) -> bool:
    if older.past or newer.weak or newer.slot != older.slot or newer.sense != _OPPOSITE[older.sense]:
        return False
    if newer.sense == "exactly":
        return newer.value != older.value
    if newer.sense == "is":
        # One value within the other is a refinement.
        if older.weak and not newer.cue:
            return False
        return not _nested(newer.value, older.value) and _same_matter(newer, older)
    if newer.sense == "no":
        return _denies(newer, older, newer.cue)
    # Any later mention of what was given up is not yet a return to it.
    return (newer.cue or bool(older.value)) and _denies(older, newer, newer.cue)


def _same_matter(newer: Statement, older: Statement) -> bool:
    new, old = newer.subject | newer.topic, older.subject | older.topic
    if new == old:
        return True
    if (newer.named and newer.subject.isdisjoint(old)) or (older.named and older.subject.isdisjoint(new)):
        return False
    if newer.cue:
        if newer.subject and newer.subject == older.subject and not newer.named:
            return True
        shared = len(new & old)
        if shared and _nested(new, old):
            return True
        return shared >= 2 and newer.subject <= old and older.subject <= new and _nested_but_one(new, old)
    fewer = min(len(new), len(old))
    if not _nested(new, old) or not (newer.subject <= old and older.subject <= new):
        return fewer >= 3 and _nested(new, old)
    return fewer >= 2 or (bool(newer.subject) and not newer.named)


def _denies(denial: Statement, claim: Statement, cue: bool) -> bool:
    if denial.value and denial.value.isdisjoint(claim.value):
        return False
    if denial.total and len(denial.subject) == 1:
        return denial.subject == claim.subject or denial.subject <= (claim.core or claim.topic)
    if denial.total:
        return denial.subject <= claim.subject | claim.topic or (
            len(claim.topic) > 1 and not claim.subject and claim.topic <= denial.subject
        )
    if denial.subject and claim.subject:
        if not _nested(denial.subject, claim.subject):
            return False
    elif denial.named or claim.named or (not cue and denial.subject != claim.subject):
        return False
    denied, claimed = denial.topic, claim.topic
    shared = denied & claimed
    if not shared or (len(shared) == 1 and claim.core and shared.isdisjoint(claim.core)):
        return False
    if denied <= claimed | claim.subject:
        return True
    if not (cue and denial.cue):
        return False
    if denial.core and shared.isdisjoint(denial.core):
        return len(shared) >= 2 and claimed <= denied
    return claimed <= denied or (len(shared) >= 2 and len(denied - claimed) == 1)


def _nested(one: Words, other: Words) -> bool:
    return one <= other or other <= one


def _nested_but_one(one: Words, other: Words) -> bool:
    return min(len(one - other), len(other - one)) <= 1
