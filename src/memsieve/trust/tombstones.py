"""Remembering deletes, so that a store that still returns a row doesn't bring it back."""

from collections.abc import Sequence

from msgspec.structs import replace

from memsieve.core.records import NO_RECORD, Record, ScopeRecord, Sweep, record_name, scope_name, valued_name
from memsieve.trust.records import MEMORIES, SCOPES, Records
from memsieve.trust.review import ReviewQueue


class Tombstones:
    def __init__(self, records: Records, review: ReviewQueue) -> None:
        self._records = records
        self._review = review

    async def bury(
        self,
        tenant: str,
        upstream: str,
        collection: str,
        memory_ids: Sequence[str],
        at: float,
        *,
        linked: bool,
    ) -> None:
        def lay(record: Record | None) -> Record:
            return replace(record or NO_RECORD, deleted_at=at, deleted_linked=linked)

        names = (record_name(upstream, collection, memory_id) for memory_id in memory_ids)
        await self._records.update(tenant, MEMORIES, dict.fromkeys(names, lay))
        await self._review.erase_deleted(tenant, upstream, collection, memory_ids, linked=linked)

    async def sweep(self, tenant: str, upstream: str, sweep: Sweep) -> None:
        def lay(scope: ScopeRecord | None) -> ScopeRecord:
            scope = scope or ScopeRecord()
            # A later sweep of the same scope covers all that an earlier one did.
            others = (one for one in scope.sweeps if replace(one, at=sweep.at) != sweep or one.at > sweep.at)
            return replace(scope, sweeps=(*others, sweep))

        name = scope_name(upstream, sweep.scope)
        if key := min((key for key in sweep.scope if key.startswith("metadata.")), default=None):
            value, key = sweep.scope[key], key.removeprefix("metadata.")
            name = valued_name(name, key, value)

            def announce(scope: ScopeRecord | None) -> ScopeRecord:
                scope = scope or ScopeRecord()
                return (
                    scope if key in scope.swept_keys else replace(scope, swept_keys=scope.swept_keys | {key})
                )

            await self._records.update(tenant, SCOPES, {scope_name(upstream, {}): announce})
        await self._records.update(tenant, SCOPES, {name: lay})
        await self._review.erase_swept(tenant, upstream, sweep)
