"""Run another policy over a tenant's ledger, and count what would change."""

import asyncio
from collections.abc import Mapping

from memsieve.core.entries import Retrieval
from memsieve.core.model import Verdict
from memsieve.core.policy import Policy
from memsieve.core.replay import Replayer
from memsieve.core.veil import Veil
from memsieve.ledger.reading import is_intact, read_entry
from memsieve.ledger.reports import Change, Example, Replays
from memsieve.ledger.verify import Advance, quietly
from memsieve.stores.base import Store
from memsieve.stores.rows import linker_for

_EXAMPLES = 3
# A server that replays has retrievals to answer meanwhile.
_VERDICTS_IN_A_TURN = 200

_Changes = dict[tuple[Verdict, Verdict | None, str], Change]


async def replay(
    store: Store, tenant: str, policy: Policy, current: Policy, advance: Advance = quietly
) -> Replays:
    replayer, linker = Replayer(policy, Veil(store.keys.digest)), linker_for(store.keys, tenant)
    digests: dict[str, Mapping[str, str]] = {one.digest: one.rule_digests for one in (current, policy)}
    result, turn_ends = Replays(), _VERDICTS_IN_A_TURN
    changes: _Changes = {}
    async for page in store.pages(tenant):
        for stored in page:
            entry = read_entry(stored) if is_intact(linker, stored) else None
            if entry is None:
                result.damaged += 1
            elif isinstance(entry, Retrieval):
                result.retrievals += 1
                result.verdicts += len(entry.admissions)
                _tally(entry, replayer, digests.get(entry.policy), changes)
                if result.verdicts >= turn_ends:
                    turn_ends = result.verdicts + _VERDICTS_IN_A_TURN
                    await asyncio.sleep(0)
            elif entry.action == "policy_loaded":
                digests[entry.details["policy"]] = entry.details["rules"]
        advance(len(page))
    result.changes = sorted(changes.values(), key=lambda change: (change.becomes is None, -change.count))
    result.flipped = sum(change.count for change in result.changes if change.becomes)
    result.not_replayable = sum(change.count for change in result.changes if not change.becomes)
    return result


def _tally(
    entry: Retrieval, replayer: Replayer, old_digests: Mapping[str, str] | None, changes: _Changes
) -> None:
    for replayed in replayer.replay(entry, old_digests):
        if replayed.verdict != replayed.admission.verdict:
            kind = (replayed.admission.verdict, replayed.verdict, replayed.rules[0])
            change = changes.get(kind) or changes.setdefault(kind, Change(*kind))
            change.count += 1
            if len(change.examples) < _EXAMPLES:
                change.examples.append(Example(entry.trace_id, replayed.admission.memory_id))
