"""Which memories displace which.

The laws: a memory displaces only one that is no more trusted, and only while it could be delivered itself.
What was reversed displaces nothing. Owners never meet, because their statements have different digests.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import field
from msgspec.structs import replace

from memsieve.core.claims import Claims
from memsieve.core.facts import CLOCK_SKEW
from memsieve.core.labels import TRUST_RANK
from memsieve.core.model import NO_LABELS, Candidate, Decision, Judgement, Labels, MemoryFacts
from memsieve.core.records import Known, Scope, Stored
from memsieve.core.statements import Statement, displaces

# How many rivals of each trust a statement meets under one key. It keeps the work linear.
RIVALS_A_KEY = 8
_LONGEST_ID = 128
_is_plain = re.compile(r"[\w.:/@#=+-]{1,128}").fullmatch
_NAMING = {"superseded": "superseded by", "conflict": "in conflict with"}
_BAD_LIFECYCLES = frozenset(("stale", "contested", "failed", "archived", "suppressed"))


class Note(Stored, frozen=True):
    """One memory as it was last seen, with keyed digests in place of words."""

    id: str
    statements: tuple[Statement, ...]
    # 0 is the most trusted.
    rank: int = 0
    may_displace: bool = True
    # The text was written between these times. They are `None` if it has no date that can be believed.
    born_at: float | None = None
    latest: float | None = None

    # The rest is for weighing it again without its row.
    binding: str = ""
    collection: str = ""
    scope: Scope = field(default_factory=dict)
    labels: Labels = NO_LABELS
    vouched: Labels = NO_LABELS
    source: str | None = None
    expires_at: float | None = None
    # A date that it gave while that was still to come. It stays disbelieved once it has passed.
    forged_at: float | None = None
    # What the memory's record attested then.
    attested: str | None = None
    # The client on whose word alone it is known, and the record that changes when its owner's notes do.
    witness: str = ""
    epoch: str = ""
    seen_at: float = 0

    def row(self) -> tuple[Candidate, Claims]:
        candidate = Candidate(self.id, "", {}, self.scope, collection=self.collection, vouched=self.vouched)
        claims = Claims(self.labels, source=self.source, expires_at=self.expires_at)
        claims.created_at, claims.changed_at = self.born_at, self.latest
        return candidate, claims

    def is_gone(self, known: Known) -> bool:
        """Deleted or rewritten since. A delete by metadata counts, since the metadata isn't kept."""
        record = known.record
        if record.deleted_at is not None or record.attested not in (self.attested, self.binding):
            return True
        seen_at = max(self.seen_at, record.touched_at or 0)
        return any(
            (scope.filtered_at or 0) >= seen_at
            or any(sweep.at >= seen_at and sweep.covers(self.row()[0]) for sweep in scope.sweeps)
            for scope in known.scopes
        )


class Sketch(Stored, frozen=True):
    """What a write's metadata says of the facts that it will leave, which the store's answer won't repeat."""

    scope: Scope = field(default_factory=dict)
    # What divides one owner's memories further.
    circle: str = ""
    # The slots that the metadata declares, and their values, as keyed digests.
    declared: tuple[tuple[str, str], ...] = ()
    # The digests of supplied texts that the policy would hold back, and whether that is all of them.
    barred: frozenset[str] = frozenset()
    all_barred: bool = False


class Objection(NamedTuple):
    fact: Literal["superseded", "conflict"]
    other_id: str


def rank_of(facts: MemoryFacts) -> int:
    return 0 if facts.approved else TRUST_RANK[facts.source_trust]


def is_in_good_standing(facts: MemoryFacts) -> bool:
    """Whether nothing but a policy could keep it from displacing another."""
    if facts.deleted or facts.revoked or facts.expired or facts.not_yet_valid:
        return False
    return facts.approved or not (
        facts.superseded
        or facts.source_trust == "untrusted"
        or facts.lifecycle_hint in _BAD_LIFECYCLES
        or facts.evidence_requirement in ("blocked", "rehydrate_before_use")
    )


def may_displace(judgement: Judgement) -> bool:
    """A twin counts though it is dropped: it may be the later word."""
    decision = judgement.decision
    deliverable = judgement.delivered in ("full", "marked") or (
        judgement.facts.duplicate and decision.reasons == ("duplicate",)
    )
    return deliverable and is_in_good_standing(judgement.facts)


def object_to(
    judgement: Judgement, objection: Objection | None, decide: Callable[[MemoryFacts], Decision]
) -> None:
    """Decide again, and let the explanation name the other memory."""
    facts = judgement.facts
    if objection is not None and objection.fact == "superseded":
        facts.superseded, facts.superseded_by = True, objection.other_id
    elif objection is not None:
        facts.conflict, facts.conflicts_with = True, objection.other_id
    decision = decide(facts)
    if objection is not None and objection.fact in decision.reasons and decision.verdict != "do_not_use":
        other = objection.other_id
        name = other if _is_plain(other) else json.dumps(other[:_LONGEST_ID]).replace("]", "\\]")
        lead = ":" if decision.reasons[0] == objection.fact else f"; {_NAMING[objection.fact]}"
        decision = replace(decision, explanation=f"{decision.explanation}{lead} [{name}]")
    judgement.decision = decision


def dates_of(
    born_at: float | None, changed_at: float | None, attested: bool, now: float
) -> tuple[float | None, float | None]:
    """A date in the future is no date. Unattested, the text may be as young as the row's last change."""
    if born_at is None or born_at > now + CLOCK_SKEW:
        return None, None
    if attested or changed_at is None or changed_at > now + CLOCK_SKEW:
        return born_at, born_at
    return born_at, max(born_at, changed_at)


def is_newer(one: Note, other: Note) -> bool:
    return one.born_at is not None and other.latest is not None and one.born_at > other.latest


def contradicts(newer: Note, older: Note) -> bool:
    return any(displaces(new, old) for new in newer.statements for old in older.statements)


def settle(notes: Sequence[Note]) -> dict[int, Objection]:
    """The objections to some of the notes, by position."""
    order = sorted(
        range(len(notes)), key=lambda at: (-(notes[at].born_at or 0), notes[at].rank, notes[at].id)
    )
    objections: dict[int, Objection] = {}
    current = _Shelf(notes)
    standing: list[tuple[int, Statement]] = []
    for at in order:
        note = notes[at]
        reversed_clauses = set()
        for statement in note.statements:
            for other, rival in current.rivals(statement, note.rank):
                if is_newer(notes[other], note) and displaces(rival, statement):
                    objections.setdefault(at, Objection("superseded", notes[other].id))
                    reversed_clauses.add(statement.clause)
                    break
        for statement in note.statements:
            if statement.clause not in reversed_clauses:
                standing.append((at, statement))
                if note.may_displace:
                    current.add(at, statement)

    for at, statement in standing:
        note = notes[at]
        for other, rival in () if at in objections else current.rivals(statement, note.rank):
            if (
                notes[other].id != note.id
                and not (is_newer(notes[other], note) or is_newer(note, notes[other]))
                and (displaces(rival, statement) or displaces(statement, rival))
            ):
                objections[at] = Objection("conflict", notes[other].id)
                break
    return objections


class _Shelf:
    """Statements by key, the first of each kind and trust that was added."""

    def __init__(self, notes: Sequence[Note]) -> None:
        self._notes = notes
        self._filed: dict[str, dict[int, dict[Statement, int]]] = {}

    def add(self, at: int, statement: Statement) -> None:
        for key, _ in statement.filing():
            filed = self._filed.setdefault(key, {}).setdefault(self._notes[at].rank, {})
            if len(filed) < RIVALS_A_KEY:
                filed.setdefault(statement, at)

    def rivals(self, statement: Statement, least_trust: int) -> Iterator[tuple[int, Statement]]:
        for _, key in statement.filing():
            for rank, filed in self._filed.get(key, {}).items():
                if rank <= least_trust:
                    yield from ((at, rival) for rival, at in filed.items())
