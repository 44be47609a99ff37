"""What follows the appends, off their path: checkpoints, the index and retention.

Each step is one conditional commit, so any number of processes may try it and may die at any point.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import json, structs

from memsieve.core.chain import START, rank
from memsieve.core.errors import StoreError
from memsieve.stores.checkpoints import Checkpoint, Purpose, Signer, Tally
from memsieve.stores.index import BUCKETS, Segment, bucket_name, checkpoint_name
from memsieve.stores.rows import linker_for
from memsieve.stores.state import Book, Conflict, State

if TYPE_CHECKING:
    from memsieve.stores.base import Store

log = logging.getLogger("memsieve.ledger")

_TICK_SECONDS = 1
_LEASE_SECONDS = 3
_LEAVE_SECONDS = 2
# A server's bound holds for all who share the store, until it has not been renewed for this long.
_BOUND_SECONDS = 60
_BOUNDS = ("ledger_days", "ledger_entries")
_DAY_MS = 24 * 3600 * 1000
_ATTEMPTS = 50


class Keeper:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._name = secrets.token_hex(8)
        # Each tenant's unfinished segment. Whoever lacks it reads those entries again.
        self._segments: dict[str, Segment] = {}
        self._running_since: float | None = None

    async def run(self) -> None:
        self._running_since = time.time()
        trouble = None
        while True:
            try:
                await self.tend()
                trouble = None
            except Exception as error:
                if str(error) != trouble:
                    trouble = str(error)
                    log.warning("ledger upkeep waits: %s", error, exc_info=not isinstance(error, StoreError))
            await asyncio.sleep(_TICK_SECONDS)

    async def tend(self) -> None:
        """Do all that is due, once. One tenant's failure doesn't keep the others waiting."""
        failure = None
        for tenant in await self._store.tenants():
            try:
                await self._tend(tenant)
            except StoreError as error:
                failure = error
        if failure:
            raise failure

    async def take_leave(self, tenants: Iterable[str]) -> None:
        """A short-lived writer tends what it wrote to, so that retention holds with no server too."""
        if self._running_since is None:
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(_LEAVE_SECONDS):
                    for tenant in tenants:
                        await self._tend(tenant)

    async def checkpoint(self, tenant: str, *, rotate: bool = False) -> State:
        """Sign all that is stored now, with the next key if asked."""
        for _ in range(_ATTEMPTS):
            with suppress(Conflict):
                book = await self._open(tenant)
                await self._follow(book, trim=False)
                state = book.state
                if rotate or not state.head.signature:
                    state.key_number += rotate
                    state.head = self._sign(state, state.head, "head")
                    state.floor = self._sign(state, state.floor, "trim")
                    await book.save()
                return state
        raise StoreError("another process is catching up on the ledger's checkpoints; try again shortly")

    async def _tend(self, tenant: str) -> None:
        await self._store.expire(tenant)
        book = await self._open(tenant)
        state, now = book.state, time.time()
        if self._claim_bounds(state, now):
            try:
                await book.save()
            except Conflict:
                return
        if state.keeper not in ("", self._name) and abs(now - state.kept_at) < _LEASE_SECONDS:
            self._segments.pop(tenant, None)
            return
        state.keeper, state.kept_at = self._name, now
        with suppress(Conflict):
            await self._follow(book, trim=True)
            await self._trim_segments(book)
            await self._trim_entries(book)

    def _claim_bounds(self, state: State, now: float) -> bool:
        """Keep a process with other settings, such as the defaults, from dropping what a server keeps."""
        if self._running_since is None:
            return False
        before = dict(state.bounds)
        for name in _BOUNDS:
            ours, (widest, at) = getattr(self._store.retention, name), state.bounds.get(name, (0, 0))
            if ours < widest:
                due = now - max(at, self._running_since) > _BOUND_SECONDS
            else:
                due = ours > widest or abs(now - at) > _BOUND_SECONDS / 4
            if due:
                state.bounds[name] = ours, now
        return state.bounds != before

    def _bound(self, state: State, name: str) -> float:
        ours: float = getattr(self._store.retention, name)
        return max(ours, state.bounds.get(name, (0, 0))[0])

    async def _open(self, tenant: str) -> Book:
        book = await Book(self._store, tenant).load()
        if book.forged:
            log.error("the checkpoints of tenant %s were forged; run `memsieve ledger verify`", tenant)
            book.state.forged_at = time.time()
            await book.save()
        return book

    def _sign(self, state: State, checkpoint: Checkpoint, purpose: Purpose) -> Checkpoint:
        return Signer(self._store.keys, state.key_number).sign(checkpoint, purpose, time.time())

    async def _follow(self, book: Book, *, trim: bool) -> None:
        """Count and index the entries after the head. Forged ones are never signed."""
        store, tenant, state = self._store, book.tenant, book.state
        segment = self._segments.pop(tenant, None)
        if segment is None or (segment.after, segment.through) != (state.indexed, state.head.position):
            segment = Segment(state.indexed)
            async for page in store.pages(tenant, state.indexed, state.head.position):
                for stored in page:
                    segment.add(stored)
            segment.through = state.head.position
        tally, linker = Tally(state.head), linker_for(store.keys, tenant)
        async for page in store.pages(tenant, state.head.position):
            for stored in page:
                link = linker.read(stored)
                tally.add(link, stored.trace_id)
                ms = link.ms if link and link.authentic else state.indexed_ms
                state.indexed_ms = state.indexed_ms or ms
                segment.add(stored)
                # A quiet ledger ends a segment each day, so that damage ages out with its entries.
                if segment.full or ms - state.indexed_ms > _DAY_MS:
                    state.indexed_ms = ms
                    await self._end_segment(book, tally, segment)
                    segment = Segment(state.indexed)
                    if trim:
                        await self._trim_segments(book)
        if segment.through != state.head.position:
            state.head = self._sign(state, tally.checkpoint(segment.through, time.time()), "head")
            await book.save()
        self._segments[tenant] = segment

    async def _end_segment(self, book: Book, tally: Tally, segment: Segment) -> None:
        state, number = book.state, book.state.next_segment
        state.kept_at = time.time()
        state.head = self._sign(state, tally.checkpoint(segment.through, state.kept_at), "head")
        state.next_segment, state.indexed = number + 1, segment.through
        await book.save({**segment.values(number), checkpoint_name(number): json.encode(state.head)})

    def _is_due(self, state: State, number: int, ms: int, *, by_count: bool = True) -> bool:
        """Judged by authentic entries alone: a flood of forged ones can't push real ones out."""
        too_old = ms < time.time() * 1000 - self._bound(state, "ledger_days") * _DAY_MS
        too_many = by_count and state.head.entries - number >= self._bound(state, "ledger_entries")
        return number > 0 and (too_old or too_many)

    async def _trim_segments(self, book: Book) -> None:
        state = book.state
        for number in range(state.first_segment, state.next_segment):
            end = await book.segment_end(number)
            if end is None:
                continue
            if not self._is_due(state, end.entries, _latest_ms(end)):
                return
            dropped: dict[str, None] = {}
            for old in range(state.first_segment, number + 1):
                dropped[checkpoint_name(old)] = None
                dropped.update(dict.fromkeys(bucket_name(old, bucket) for bucket in range(BUCKETS)))
            state.first_segment = number + 1
            await self._trim(book, end, dropped)

    async def _trim_entries(self, book: Book) -> None:
        """Trim within the oldest segment, which takes reading it again."""
        store, state = self._store, book.state
        floor, head = state.floor, state.head
        if floor.position != head.position and self._is_due(state, head.entries, _latest_ms(head)):
            await self._trim(book, head, {})
            return
        # A large ledger at its bound waits for a whole segment to be due.
        by_count = head.entries - floor.entries > self._bound(state, "ledger_entries") * 1.01
        tally, linker, due = Tally(floor), linker_for(store.keys, book.tenant), START
        async for page in store.pages(book.tenant, floor.position, head.position):
            for stored in page:
                link = linker.read(stored)
                if link is None or not link.authentic or (step := tally.step(link)) < 1:
                    continue
                if not self._is_due(state, tally.entries + step, link.ms, by_count=by_count):
                    break
                tally.add(link, stored.trace_id)
                due = stored.position
            else:
                continue
            break
        if due != START:
            await self._trim(book, tally.checkpoint(due, time.time()), {})

    async def _trim(self, book: Book, end: Checkpoint, dropped: dict[str, None]) -> None:
        state = book.state
        if rank(end.position) >= rank(state.floor.position):
            state.floor = self._sign(state, structs.replace(end, marks=b""), "trim")
        state.kept_at = time.time()
        await book.save(dropped, state.floor.position)


def _latest_ms(checkpoint: Checkpoint) -> int:
    """One entry from a clock that was ahead must not stop retention until its day comes."""
    return checkpoint.last_ms if checkpoint.last_ms <= time.time() * 1000 else checkpoint.signed_ms
