"""Indexed look-ups: one trace, and everyone who was given one memory."""

import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from msgspec import json

from memsieve.core.chain import START, Stored, rank
from memsieve.core.entries import Entry, Prompt, Retrieval
from memsieve.core.errors import NotFoundError, StoreError
from memsieve.ledger.reading import is_intact, read_entry
from memsieve.ledger.reports import Explanation, Exposure, Exposures
from memsieve.stores import index
from memsieve.stores.base import Store
from memsieve.stores.rows import encode_names, linker_for
from memsieve.stores.state import Book

_SEGMENTS_AT_ONCE = 256
_FETCHED_AT_ONCE = 64


async def explain(store: Store, tenant: str, trace_id: str) -> Explanation:
    [term] = encode_names([trace_id])
    best = None
    async with aclosing(_search(store, tenant, term, None, 1000)) as found:
        async for stored in found:
            if stored.trace_id == term:
                best = stored
                # A forged copy must not stand in for the real entry.
                if _is_intact(store, tenant, stored):
                    break
    if best is None:
        raise NotFoundError(
            f"tenant {tenant!r} has no trace {trace_id[:64]!r}; "
            "it may be another tenant's, or older than `retention` keeps",
            code="unknown_trace",
        )
    if (entry := read_entry(best)) is None:
        raise StoreError(
            f"the entry at {best.position} can't be read; run `memsieve ledger verify`", code="ledger_damaged"
        )
    return Explanation(entry, _is_intact(store, tenant, best), await _prompt(store, tenant, best))


async def _prompt(store: Store, tenant: str, stored: Stored) -> str | None:
    found = await store.prompt(tenant, stored)
    try:
        prompt = json.decode(found or b"", type=Prompt)
    except ValueError:
        return None
    # With no server running, it may be waiting to be erased.
    return prompt.prompt_text if time.time() - prompt.at < store.retention.prompt_seconds else None


async def exposures(
    store: Store, tenant: str, memory_id: str, limit: int = 100, cursor: str | None = None
) -> Exposures:
    [term] = encode_names([memory_id])
    page: list[Exposure] = []
    last, more, unreadable = None, False, 0
    async with aclosing(_search(store, tenant, term, cursor, limit + 2)) as found:
        async for stored in found:
            if (entry := read_entry(stored)) is None:
                unreadable += 1
            elif exposure := _exposure(entry, memory_id, _is_intact(store, tenant, stored)):
                if more := len(page) == limit:
                    break
                page.append(exposure)
                last = stored.position
    floor = (await Book(store, tenant).load()).state.floor
    dropped_until = min(floor.last_ms, floor.signed_ms) / 1000 if floor.entries else None
    return Exposures(memory_id, page, last if more else None, dropped_until, unreadable)


def _exposure(entry: Entry, memory_id: str, intact: bool) -> Exposure | None:
    if not isinstance(entry, Retrieval):
        return None
    for one in entry.admissions:
        if one.memory_id == memory_id and index.was_given(one):
            return Exposure(
                entry.trace_id,
                entry.at,
                entry.client,
                entry.upstream,
                entry.route,
                entry.run_id,
                entry.agent_id,
                entry.user_id,
                entry.enforcement,
                one.verdict,
                one.delivered,
                one.in_prompt,
                one.digest,
                intact,
            )
    return None


def _is_intact(store: Store, tenant: str, stored: Stored) -> bool:
    return is_intact(linker_for(store.keys, tenant), stored)


async def _search(
    store: Store, tenant: str, term: bytes, before: str | None, most: int
) -> AsyncGenerator[Stored, None]:
    """Yield the entries that may have a term, newest first. The caller stops before it has had `most`."""
    waiting: list[str] = []
    async for positions in _positions(store, tenant, term, before, most):
        waiting += positions
        while len(waiting) >= _FETCHED_AT_ONCE or (waiting and not positions):
            for stored in await store.fetch(tenant, waiting[:_FETCHED_AT_ONCE]):
                yield stored
            del waiting[:_FETCHED_AT_ONCE]


async def _positions(
    store: Store, tenant: str, term: bytes, before: str | None, most: int
) -> AsyncIterator[list[str]]:
    """An empty list marks a good time to look at what was found so far."""
    book = await Book(store, tenant).load()
    state = book.state
    bound: tuple[float, ...] = (float("inf"),) if before is None else rank(before)
    # What is not indexed yet is read, so the answer is never behind the ledger.
    yield await _scan(store, tenant, term, state.indexed, None, bound, most)
    yield []
    for end in range(state.next_segment, state.first_segment, -_SEGMENTS_AT_ONCE):
        numbers = range(end - 1, max(end - _SEGMENTS_AT_ONCE, state.first_segment) - 1, -1)
        buckets = await book.read([index.bucket_name(number, index.bucket_of(term)) for number in numbers])
        for number, bucket in zip(numbers, buckets, strict=True):
            if bucket is None:
                # Either it was just trimmed, or the index is damaged and only the ledger can answer.
                if number >= (await book.load()).state.first_segment:
                    yield await _scan(store, tenant, term, START, state.indexed, bound, most)
                yield []
                return
            oldest = next(index.positions_in(bucket, term), None)
            if oldest is not None and rank(oldest) < bound:
                yield [found for found in index.positions_in(bucket, term) if rank(found) < bound][::-1]
                bound = rank(oldest)
        yield []


async def _scan(
    store: Store,
    tenant: str,
    term: bytes,
    after: str,
    through: str | None,
    bound: tuple[float, ...],
    most: int,
) -> list[str]:
    quoted = json.encode(term.decode())
    found: deque[str] = deque(maxlen=most)
    async for page in store.pages(tenant, after, through):
        for stored in page:
            if quoted in stored.entry and rank(stored.position) < bound and term in index.terms(stored):
                found.append(stored.position)
    return list(reversed(found))
