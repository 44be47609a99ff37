"""Accepting what a store already holds.

A preview stages ids and bindings apart from the records, so it changes no verdict. Accepting copies them
into the records under an id that isn't active yet, and then activates that id in one step.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace

from memsieve.core.claims import read_claims
from memsieve.core.errors import CallerError, NotFoundError
from memsieve.core.fields import Fields
from memsieve.core.labels import TOOL_ROLES
from memsieve.core.model import Decision, Judgement, MemoryFacts
from memsieve.core.provenance import expiring
from memsieve.core.records import NO_RECORD, NO_STANDING, STANDING_NAME, Record, Standing, Stored, record_name
from memsieve.trust.records import MEMORIES, STANDINGS, Records, Table

# Their ids are fetched with every retrieval.
MOST_ACTIVE = 200

State = Literal["scanning", "previewed", "accepting", "active", "undoing"]


class Baseline(Stored, frozen=True):
    id: str
    upstream: str
    user: str | None
    # A digest of the rules and settings under which its rows were clean.
    basis: str
    at: float
    state: State = "scanning"
    memories: int = 0
    pages: int = 0
    gaps: tuple[str, ...] = ()


_BASELINES = Table("baselines", Baseline)
# Pages of bindings and expiries, each by the name of its record.
_STAGED = Table("staged", dict[str, tuple[str, float | None]])


def why_not_clean(
    judgement: Judgement, fields: Fields, decide: Callable[[MemoryFacts], Decision]
) -> str | None:
    """`None` if trust is all that a memory lacks, and a baseline can supply it."""
    facts = judgement.facts
    if judgement.decision.verdict == "use_now":
        return "usable_already"
    if facts.unattested:
        return "unattested"
    if facts.role in TOOL_ROLES:
        return "tool_output"
    can_supply = (facts.source_trust == "unknown" or facts.trust_from == "store") and read_claims(
        judgement.candidate, fields
    ).labels.source_trust in (None, "trusted")
    if not can_supply:
        reason = judgement.decision.reasons[0]
        return "labelled" if reason == "unverified" else reason
    decision = decide(replace(facts, source_trust="trusted", trust_from="baseline", baseline=True))
    return None if decision.verdict == "use_now" else decision.reasons[0]


class Baselines:
    def __init__(self, records: Records) -> None:
        self._records = records

    async def all(self, tenant: str) -> list[Baseline]:
        found = {name: one async for page in self._records.scan(tenant, _BASELINES) for name, one in page}
        return sorted(found.values(), key=lambda baseline: baseline.at)

    async def find(self, tenant: str, baseline_id: str) -> Baseline:
        (baseline,) = await self._records.read(tenant, _BASELINES, [baseline_id])
        if baseline is None:
            raise NotFoundError(
                f"no baseline has the id {baseline_id[:64]!r}; a later preview replaces an earlier one"
            )
        return baseline

    async def create(self, tenant: str, baseline: Baseline) -> None:
        await self._records.update(tenant, _BASELINES, {baseline.id: lambda _: baseline})

    async def advance(self, tenant: str, baseline: Baseline, *states: State) -> None:
        """Store its next state, unless someone else has taken it out of `states`."""

        def change(found: Baseline | None) -> Baseline:
            if found is None or found.state not in states:
                raise CallerError(
                    f"baseline {baseline.id} was replaced or undone meanwhile; preview it again",
                    code="preview_outdated",
                    status=409,
                )
            return baseline

        await self._records.update(tenant, _BASELINES, {baseline.id: change})

    async def stage(self, tenant: str, baseline: Baseline, page: int, clean: Sequence[Judgement]) -> None:
        bindings = {
            record_name(baseline.upstream, one.candidate.collection, one.candidate.id): (
                one.binding,
                one.expires_at,
            )
            for one in clean
        }
        await self._records.update(tenant, _STAGED, {f"{baseline.id}:{page}": lambda _: bindings})

    async def check_room(self, tenant: str, baseline: Baseline) -> None:
        _activated(baseline.id, await self._standing(tenant))

    async def accept(self, tenant: str, baseline: Baseline, advance: Callable[[int], None]) -> Baseline:
        """Safe to run again after an interruption: a page is dropped only once it is in the records."""
        await self.advance(tenant, replace(baseline, state="accepting"), "previewed", "accepting")
        active = (await self._standing(tenant)).baselines
        for page in range(baseline.pages):
            name = f"{baseline.id}:{page}"
            (bindings,) = await self._records.read(tenant, _STAGED, [name])
            if bindings is not None:
                changes = {key: partial(_bound, baseline.id, *one, active) for key, one in bindings.items()}
                await self._records.update(tenant, MEMORIES, changes)
                await self._records.update(tenant, _STAGED, {name: lambda _: None})
                advance(len(bindings))
        await self._records.update(tenant, STANDINGS, {STANDING_NAME: partial(_activated, baseline.id)})
        baseline = replace(baseline, state="active")
        try:
            await self.advance(tenant, baseline, "accepting", "active")
        except CallerError:
            await self._deactivate(tenant, baseline.id)
            raise
        return baseline

    async def remove(self, tenant: str, baseline: Baseline, advance: Callable[[int], None]) -> None:
        """It stops counting at once. Clearing it out of the records takes longer, and can be run again."""
        await self.advance(tenant, replace(baseline, state="undoing"), baseline.state)
        await self._deactivate(tenant, baseline.id)
        if baseline.state not in ("scanning", "previewed"):
            unbind = partial(_unbound, baseline.id)
            async for page in self._records.scan(tenant, MEMORIES, f"m:{baseline.upstream}:"):
                changes = {name: unbind for name, record in page if record.baseline_id == baseline.id}
                await self._records.update(tenant, MEMORIES, changes)
                advance(len(changes))
        async for staged in self._records.scan(tenant, _STAGED, f"{baseline.id}:"):
            await self._records.update(tenant, _STAGED, {name: lambda _: None for name, _ in staged})
        await self._records.update(tenant, _BASELINES, {baseline.id: lambda _: None})

    async def _standing(self, tenant: str) -> Standing:
        (standing,) = await self._records.read(tenant, STANDINGS, [STANDING_NAME])
        return standing or NO_STANDING

    async def _deactivate(self, tenant: str, baseline_id: str) -> None:
        def change(standing: Standing | None) -> Standing | None:
            return standing and replace(standing, baselines=standing.baselines - {baseline_id})

        if baseline_id in (await self._standing(tenant)).baselines:
            await self._records.update(tenant, STANDINGS, {STANDING_NAME: change})


def _activated(baseline_id: str, standing: Standing | None) -> Standing:
    standing = standing or NO_STANDING
    if len(active := standing.baselines | {baseline_id}) > MOST_ACTIVE:
        raise CallerError(
            f"{MOST_ACTIVE} baselines are active already; undo some, and accept their memories in one",
            code="limit_exceeded",
        )
    return replace(standing, baselines=active)


def _bound(
    baseline_id: str, binding: str, expires_at: float | None, active: frozenset[str], record: Record | None
) -> Record:
    record = expiring(record or NO_RECORD, expires_at)
    # A memory stays with the baseline that accepted it first, so undoing a later one can't touch it.
    if record.baseline_id in active and record.baseline == binding:
        return record
    return replace(record, baseline=binding, baseline_id=baseline_id)


def _unbound(baseline_id: str, record: Record | None) -> Record | None:
    if record is not None and record.baseline_id == baseline_id:
        record = replace(record, baseline=None, baseline_id=None)
    return None if record == NO_RECORD else record
