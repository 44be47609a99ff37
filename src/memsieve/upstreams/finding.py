"""Making many small calls to a store, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import Calls, Find, Row

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8


async def each(items: Sequence[T], call: Callable[[T], Awaitable[R]]) -> list[R]:
    """The results, in the order of the items. After a failure, no further call is begun."""
    if len(items) <= 1:
        return [await call(item) for item in items]
    results: dict[int, R] = {}
    waiting = list(enumerate(items))

    async def work() -> None:
        while waiting:
            position, item = waiting.pop()
            results[position] = await call(item)

    try:
        await asyncio.gather(*(work() for _ in range(min(_AT_ONCE, len(items)))))
    finally:
        waiting.clear()
    return [results[position] for position in range(len(items))]


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def one_by_one(path_of: Callable[[str], str], row_in: Callable[[bytes], Row | None]) -> Find:
    """For a store that has an address for each row."""

    async def find(calls: Calls, collection: str, memory_ids: Sequence[str]) -> dict[str, Row]:
        async def get(memory_id: str) -> Row | None:
            reply = await calls.get(Request("GET", path_of(memory_id)), tolerating=(404,))
            return row_in(reply.body) if reply.ok else None

        rows = zip(memory_ids, await each(memory_ids, get), strict=True)
        return {memory_id: row for memory_id, row in rows if row is not None}

    return find
