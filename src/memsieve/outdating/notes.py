"""Turning what was judged or written into notes, and keeping the index in step with them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from memsieve.core.claims import Claims
from memsieve.core.model import Judgement
from memsieve.core.records import Known, scope_of
from memsieve.core.succession import Note, dates_of, rank_of
from memsieve.outdating.readings import Reading
from memsieve.trust.fact_index import FactIndex

# Owners share this many hexadecimal digits' worth of epochs, so their number is bounded.
_EPOCH_DIGITS = 4


class Space(NamedTuple):
    """Where facts can meet."""

    tenant: str
    upstream: str
    # For `govern`, whose candidates are only what its caller says: the client, and whom it asks for.
    witness: str = ""
    user_id: str | None = None
    namespace: str | None = None


class Sighted(NamedTuple):
    name: str
    note: Note
    known: Known


class Notebook:
    def __init__(self, index: FactIndex, digest: Callable[[str], str]) -> None:
        self._index = index
        self._digest = digest
        self._epoch = lru_cache(maxsize=10_000)(lambda owner: f"e:{digest(owner)[:_EPOCH_DIGITS]}")

    def epoch_of(self, space: Space, owner: str | None) -> str:
        """Empty for facts of no upstream and no owner, which nothing ties to those of another call."""
        owner = owner or space.user_id
        return self._epoch(f"{space.upstream}\0{owner or ''}") if owner or space.upstream else ""

    def name_of(self, space: Space, note: Note, circle: str) -> str:
        # Outside an upstream, an id means something only to its owner.
        place = note.collection if space.upstream else circle
        return self._digest(f"{(space.upstream, space.witness, place, note.id)!a}")[:16]

    def note_of(
        self,
        space: Space,
        judgement: Judgement,
        claims: Claims,
        known: Known,
        reading: Reading,
        may_displace: bool,
        now: float,
    ) -> Note:
        candidate, attested = judgement.candidate, known.record.attested
        born_at, latest = dates_of(judgement.born_at, claims.changed_at, attested == judgement.binding, now)
        scope = scope_of(candidate)
        if claims.user_id is not None:
            scope.setdefault("user_id", claims.user_id)
        return Note(
            candidate.id,
            reading.statements,
            rank_of(judgement.facts),
            may_displace,
            born_at,
            latest,
            judgement.binding,
            candidate.collection,
            scope,
            claims.labels,
            candidate.vouched,
            claims.source,
            claims.expires_at,
            judgement.born_at if born_at is None else None,
            attested,
            space.witness,
            self.epoch_of(space, claims.user_id or claims.agent_id),
            now,
        )

    async def learn(self, tenant: str, sighted: Sequence[Sighted]) -> dict[str, tuple[Note, list[Note]]]:
        """By name: each note as it is to be believed, and the stored notes that bear on it."""
        stored = await self._index.notes(tenant, {one.name for one in sighted})
        seen: dict[str, Note] = {}
        changed: dict[str, Note | None] = {}
        for name, note, known in sighted:
            old = stored.get(name)
            if old is not None and old.forged_at is not None and old.forged_at == note.born_at:
                note = replace(note, born_at=None, latest=None, forged_at=old.forged_at)
            seen[name] = note
            if old is None:
                if note.statements:
                    changed[name] = None
            elif _substance(old) != _substance(note) or (note.may_displace and old.is_gone(known)):
                changed[name] = old
        found = await self._index.learn(tenant, seen, changed)
        return {name: (note, list(found[name].values())) for name, note in seen.items()}


def _substance(note: Note) -> tuple[object, ...]:
    """A write and a retrieval see one memory in ways that differ only beyond this."""
    return (
        note.binding,
        note.statements,
        note.rank,
        note.may_displace,
        note.born_at,
        note.latest,
        note.expires_at,
        note.source,
        note.scope,
    )
