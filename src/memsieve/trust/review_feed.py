"""From retrievals to the review queue: counted in memory, and written in the background."""

import asyncio
import heapq
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from memsieve.core.callers import Caller
from memsieve.core.entries import Enforcement
from memsieve.core.errors import StoreError
from memsieve.core.facts import Terms
from memsieve.core.model import Judgement
from memsieve.core.policy import Policy
from memsieve.trust.review import LONGEST_TEXT, ReviewQueue, Row, if_approved, row_of

log = logging.getLogger(__name__)

# Past this many, a new memory waits for room. One that is retrieved often soon finds some.
MOST_PENDING = 4096
FLUSH_ITEMS = 256
_FLUSH_SECONDS = 1
_TIDY_SECONDS = 3600


class Inquiry(Protocol):
    caller: Caller
    terms: Terms
    policy: Policy
    enforcement: Enforcement


class _Tally(Struct, gc=False):
    inquiry: Inquiry
    judgement: Judgement
    at: float
    count: int = 1


class ReviewFeed:
    def __init__(self, queue: ReviewQueue) -> None:
        self._queue = queue
        self._pending: dict[tuple[str, str, str, str], _Tally] = {}
        self._flushing = asyncio.Lock()

    def observe(self, inquiry: Inquiry, judgements: Sequence[Judgement]) -> None:
        upstream = inquiry.terms.upstream
        # With no upstream, memsieve would never learn of the delete that must erase the text.
        if not upstream or inquiry.enforcement == "unfiltered":
            return
        tenant, pending, now = inquiry.caller.client.tenant, self._pending, time.time()
        for judgement in judgements:
            if judgement.decision.verdict == "use_now":
                continue
            candidate = judgement.candidate
            if candidate.earlier or judgement.facts.wrong_owner:
                continue
            key = tenant, upstream, candidate.collection, candidate.id
            if (tally := pending.get(key)) is not None:
                tally.count += 1
                tally.inquiry, tally.judgement, tally.at = inquiry, judgement, now
            elif len(pending) < MOST_PENDING:
                pending[key] = _Tally(inquiry, judgement, now)

    async def maintain(self, tenants: Sequence[str]) -> None:
        tidy_at = time.monotonic()
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            # Cut off between its write and its check, a flush could leave a deleted text behind.
            await asyncio.shield(self.flush())
            if time.monotonic() > tidy_at:
                tidy_at = time.monotonic() + _TIDY_SECONDS
                for tenant in tenants:
                    await self._queue.waiting(tenant)

    async def flush(self) -> bool:
        """Write the most retrieved of what is pending, and say whether the store took it."""
        async with self._flushing:
            pending = self._pending
            by_tenant: dict[str, list[Row]] = defaultdict(list)
            for key in heapq.nlargest(FLUSH_ITEMS, pending, key=lambda key: pending[key].count):
                if row := _row_to_review(pending.pop(key)):
                    by_tenant[key[0]].append(row)
            try:
                for tenant, rows in by_tenant.items():
                    await self._queue.add(tenant, rows)
            except StoreError as error:
                log.warning("some retrievals were not counted for review: %s", error.message)
                return False
            return True

    async def close(self) -> None:
        while await self.flush() and self._pending:
            pass


def _row_to_review(tally: _Tally) -> Row | None:
    facts, terms = tally.judgement.facts, tally.inquiry.terms
    decide = tally.inquiry.policy.bind(terms.mode, tally.inquiry.caller.context)
    if facts.duplicate and decide(replace(facts, duplicate=False)).verdict == "use_now":
        return None
    if if_approved(facts, decide).verdict != "use_now":
        return None
    return row_of(tally.judgement, terms.upstream, terms.fields, tally.count, tally.at, LONGEST_TEXT)
