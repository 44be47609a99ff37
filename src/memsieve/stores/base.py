"""The interface that the Redis and SQLite stores share. Any failure is a `StoreError`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from memsieve.core.entries import Entry, Prompt

# How long a note outlives its last write.
NOTE_SECONDS = 30 * 24 * 3600


class Swap(NamedTuple):
    """Set `name` to `new` if it still holds `expected`. `None` is absence, on either side."""

    name: str
    expected: bytes | None
    new: bytes | None


class Store(ABC):
    @abstractmethod
    async def append(
        self,
        tenant: str,
        entry: Entry,
        prompt: Prompt | None = None,
        notes: Mapping[str, bytes] | None = None,
    ) -> None:
        """Return once the entry is stored, with its prompt and with notes that replace those of their names."""

    @abstractmethod
    async def get_notes(self, tenant: str, names: Sequence[str]) -> list[bytes | None]: ...

    @abstractmethod
    async def get(self, tenant: str, table: str, names: Sequence[str]) -> list[bytes | None]:
        """Read values in one round trip."""

    @abstractmethod
    async def swap(self, tenant: str, table: str, swaps: Sequence[Swap]) -> list[bool]:
        """Apply each swap atomically, in one round trip, and say which took effect."""

    @abstractmethod
    def scan(self, tenant: str, table: str) -> AsyncIterator[list[tuple[str, bytes]]]:
        """Yield a table in pages, in no order. A name may come twice if the table changes meanwhile."""

    @abstractmethod
    async def count(self, tenant: str, table: str) -> int: ...

    @abstractmethod
    async def check(self) -> None:
        """Raise unless an entry could be stored now."""

    @abstractmethod
    async def close(self) -> None: ...
