"""The terms in which a route table says how to list everything that its store holds."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple, Protocol

from msgspec import Raw

from memsieve.upstreams.messages import Reply, Request


class Batch(NamedTuple):
    # Each as an id and a row. A row may come more than once, and is counted once.
    rows: Sequence[tuple[str, Raw]]
    # JSON that lets the walk go on after this batch, in another process too.
    cursor: bytes
    total: int | None = None
    # In plain words, what could not be listed.
    gaps: Sequence[str] = ()
    collection: str = ""


class Source(Protocol):
    @property
    def seen(self) -> int:
        """How many different rows the batches so far held."""

    def has_seen(self, memory_id: str, collection: str = "") -> bool: ...

    async def get(self, request: Request, *, tolerating: Sequence[int] = ()) -> Reply:
        """Waits out rate limits. Raises unless the status is a success, or one of `tolerating`."""


# From a source, the one user to list if any, and a cursor if it resumes. It may raise `ShapeError`.
Walk = Callable[[Source, str | None, bytes | None], AsyncIterator[Batch]]
