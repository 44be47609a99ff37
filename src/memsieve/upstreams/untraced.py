"""For a store that draws facts from a write, and never says which.

An untrusted write leaves its owner's undated rows in quarantine until an operator lifts it.
"""

import hashlib
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from memsieve.core.labels import UNTRUSTED
from memsieve.core.records import Quarantine, Scope, ScopeRecord, scope_name
from memsieve.trust.attestations import Write
from memsieve.trust.records import SCOPES, Records

_ID_CHARS = 24


async def quarantine_facts(records: Records, tenant: str, write: Write, scopes: Sequence[Scope]) -> None:
    """An empty name in a scope stands for rows that have no such owner."""
    if write.derived.labels.source_trust != "untrusted":
        return
    changes = {}
    for scope in scopes:
        name = scope_name(write.upstream, {column: owner for column, owner in scope.items() if owner})
        # One for each owner, however many writes. Its window is an instant, so no dated row is in it.
        own_id = hashlib.sha256(name.encode()).hexdigest()[:_ID_CHARS]
        changes[name] = partial(
            _impose, Quarantine(own_id, UNTRUSTED, write.started_at, write.started_at, scope)
        )
    await records.update(tenant, SCOPES, changes)


def _impose(quarantine: Quarantine, scope: ScopeRecord | None) -> ScopeRecord:
    scope = scope or ScopeRecord()
    if any(one.write_id == quarantine.write_id for one in scope.quarantines):
        return scope
    return replace(scope, quarantines=(*scope.quarantines, quarantine))
