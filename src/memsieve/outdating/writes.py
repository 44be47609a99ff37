"""Noting facts as they are written, since a search for the older one often misses the newer."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from memsieve.config.settings import Settings
from memsieve.config.terms import terms_of
from memsieve.core.callers import Client, identify
from memsieve.core.claims import Claims
from memsieve.core.judge import Examine, binding_of, judge
from memsieve.core.model import Candidate, Decision, Labels, MemoryFacts
from memsieve.core.policy import Policy
from memsieve.core.records import Known, Record, scope_of
from memsieve.core.succession import Sketch, may_displace
from memsieve.outdating.notes import Notebook, Sighted, Space
from memsieve.outdating.readings import Readings, circle_of, owner_of
from memsieve.trust.attestations import Draft, Kept, Write
from memsieve.trust.records import Records


class WrittenFacts:
    """What `Attestations` tells of each write."""

    def __init__(
        self,
        notebook: Notebook,
        readings: Readings,
        records: Records,
        examine: Examine,
        policy: Callable[[], Policy],
        settings: Settings,
    ) -> None:
        self._notebook = notebook
        self._readings = readings
        self._records = records
        self._examine = examine
        self._policy = policy
        self._terms = {
            name: terms_of(name, upstream)
            for name, upstream in settings.upstreams.items()
            if upstream.memory_kind in (None, "fact")
        }

    def sketch(self, client: Client, write: Write, drafts: Sequence[Draft]) -> Sketch | None:
        """Try the policy on each text now, while its metadata is at hand."""
        terms = self._terms.get(write.upstream)
        if terms is None or drafts[0].candidate.kind != "fact":
            return None
        if not (owner_of(drafts[0].claims) or scope_of(drafts[0].candidate) or terms.shared):
            return None
        caller, rows = identify(client, {}), []
        for draft in drafts:
            digest = self._examine(draft.candidate).digest
            record = Record(binding_of(digest, draft.claims.owner), write.supplied[digest], client.name)
            rows.append((draft.candidate, draft.claims, Known(record)))
        decide = self._policy().bind(terms.mode, caller.context)
        judgements = judge(rows, self._examine, decide, caller, terms, write.started_at, search=False)
        barred = frozenset(one.digest for one in judgements if not may_displace(one))
        candidate, claims = drafts[0].candidate, drafts[0].claims
        return Sketch(
            scope_of(candidate),
            circle_of(candidate, claims),
            self._readings.declared(candidate),
            barred,
            len(barred) == len(write.supplied),
        )

    async def written(self, tenant: str, write: Write, rows: Sequence[Kept]) -> None:
        sketch, terms = write.sketch, self._terms.get(write.upstream)
        if sketch is None or terms is None or not rows:
            return
        now, space = time.time(), Space(tenant, write.upstream)
        found = [_row(write, sketch, row) for row in rows]
        known = await self._records.look_up(tenant, write.upstream, found)
        triples = [(candidate, claims, one) for (candidate, claims), one in zip(found, known, strict=True)]
        caller = identify(Client(write.writer, tenant), {})
        judgements = judge(triples, self._examine, _screened, caller, terms, now, search=False)
        sighted = []
        for row, judgement, (_, claims, one) in zip(rows, judgements, triples, strict=True):
            circle = f"{write.upstream}\0{owner_of(claims)}\0{sketch.circle}"
            reading = self._readings.read(row.text, judgement.digest, circle, sketch.declared)
            barred = judgement.digest in sketch.barred or sketch.all_barred
            note = self._notebook.note_of(
                space, judgement, claims, one, reading, not barred and may_displace(judgement), now
            )
            sighted.append(Sighted(self._notebook.name_of(space, note, circle), note, one))
        await self._notebook.learn(tenant, sighted)


class _OwnedClaims(Claims):
    """Of a row of which only the owner is known."""

    known_owner: str = ""

    @property
    def owner(self) -> str:
        return self.known_owner


def _row(write: Write, sketch: Sketch, row: Kept) -> tuple[Candidate, Claims]:
    provenance = write.derived
    scope = (
        sketch.scope if row.user_id else {key: one for key, one in sketch.scope.items() if key != "user_id"}
    )
    claims = _OwnedClaims(Labels(), row.user_id, scope.get("agent_id"), known_owner=row.owner)
    claims = replace(claims, source=provenance.source, expires_at=provenance.expires_at)
    return Candidate(row.memory_id, row.text, {}, scope, collection=write.collection), claims


_HELD = Decision("do_not_use", ("screened",), "")
_PASSED = Decision("use_now", ("screened",), "")


def _screened(facts: MemoryFacts) -> Decision:
    """In place of the policy, which has had its say and would now miss the metadata."""
    return _HELD if facts.secret or facts.planted_instruction or facts.too_long else _PASSED
