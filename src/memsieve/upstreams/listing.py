"""The terms in which a route table says how to list everything that its store holds."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple, Protocol

from memsieve.upstreams.messages import Reply, Request


class Batch(NamedTuple):
    # Each as an id and a row. A row may come more than once, and is counted once.
    rows: Sequence[tuple[str, Any]]
    # JSON that lets the walk go on after this batch, in another process too.
    cursor: bytes
    total: int | None = None
    # In plain words, what could not be listed.
    gaps: Sequence[str] = ()
    collection: str = ""


class Store(Protocol):
    async def get(self, request: Request, *, tolerating: Sequence[int] = ()) -> Reply:
        """A call of memsieve's own. Raises unless the status is a success, or one of `tolerating`."""


class Source(Store, Protocol):
    """A store that is being scanned. Its calls wait out rate limits."""

    @property
    def seen(self) -> int:
        """How many different rows the batches so far held."""

    def has_seen(self, memory_id: str, collection: str = "") -> bool: ...


# From a source, the one user to list if any, and a cursor if it resumes. It may raise `ShapeError`.
Walk = Callable[[Source, str | None, bytes | None], AsyncIterator[Batch]]
