"""From retrievals to the review queue: counted in memory, and written in the background."""

import asyncio
import heapq
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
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
_FLUSH_CHARS = 1_000_000
# Retrievals wait while a slice is masked and sealed.
_SLICE_ITEMS = 64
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
        # By tenant and upstream, and then by memory.
        self._pending: dict[tuple[str, str], dict[object, _Tally]] = defaultdict(dict)
        self._room = MOST_PENDING
        self._flushing = asyncio.Lock()

    def observe(self, inquiry: Inquiry, judgements: Sequence[Judgement]) -> None:
        upstream = inquiry.terms.upstream
        # With no upstream, memsieve would never learn of the delete that must erase the text.
        if not upstream or inquiry.enforcement == "unfiltered":
            return
        pending, now = self._pending[inquiry.caller.client.tenant, upstream], time.time()
        for judgement in judgements:
            if judgement.decision.verdict == "use_now":
                continue
            candidate = judgement.candidate
            if candidate.earlier or judgement.facts.wrong_owner:
                continue
            key = (candidate.collection, candidate.id) if candidate.collection else candidate.id
            if (tally := pending.get(key)) is not None:
                tally.count += 1
                tally.inquiry, tally.judgement, tally.at = inquiry, judgement, now
            elif self._room:
                self._room -= 1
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
            try:
                for tenant, tallies in self._take().items():
                    for start in range(0, len(tallies), _SLICE_ITEMS):
                        if rows := list(
                            filter(None, map(_row_to_review, tallies[start : start + _SLICE_ITEMS]))
                        ):
                            await self._queue.add(tenant, rows)
            except StoreError as error:
                log.warning("some retrievals were not counted for review: %s", error.message)
                return False
            return True

    async def close(self) -> None:
        while await self.flush() and self._room < MOST_PENDING:
            pass

    def _take(self) -> dict[str, list[_Tally]]:
        waiting = (
            (tally.count, place, key) for place, some in self._pending.items() for key, tally in some.items()
        )
        by_tenant: dict[str, list[_Tally]] = defaultdict(list)
        chars = 0
        for _, place, key in heapq.nlargest(FLUSH_ITEMS, waiting, key=itemgetter(0)):
            tally = self._pending[place].pop(key)
            self._room += 1
            by_tenant[place[0]].append(tally)
            chars += len(tally.judgement.candidate.text)
            if chars > _FLUSH_CHARS:
                break
        return by_tenant


def _row_to_review(tally: _Tally) -> Row | None:
    facts, terms = tally.judgement.facts, tally.inquiry.terms
    decide = tally.inquiry.policy.bind(terms.mode, tally.inquiry.caller.context)
    if facts.duplicate and decide(replace(facts, duplicate=False)).verdict == "use_now":
        return None
    if if_approved(facts, decide).verdict != "use_now":
        return None
    return row_of(tally.judgement, terms.upstream, terms.fields, tally.count, tally.at, LONGEST_TEXT)
