"""The interface that the Redis and SQLite stores share. Any failure is a `StoreError`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import json

from memsieve.config.settings import Settings
from memsieve.core.chain import START, Stored
from memsieve.core.entries import Entry, Prompt
from memsieve.core.errors import StoreError
from memsieve.keys import Keys
from memsieve.stores.rows import NOTE_SECONDS
from memsieve.stores.upkeep import Keeper

__all__ = ["NOTE_SECONDS", "Store", "Swap", "decode_entry"]

# A page is handled without yielding to the event loop, so it is a few milliseconds of work.
PAGE_ENTRIES = 256
PAGE_BYTES = 2 << 20

_entries: json.Decoder[Entry] = json.Decoder(Entry)


class Swap(NamedTuple):
    """Set `name` to `new` if it still holds `expected`. `None` is absence, on either side."""

    name: str
    expected: bytes | None
    new: bytes | None


def decode_entry(stored: Stored) -> Entry:
    try:
        return _entries.decode(stored.entry)
    except (ValueError, RecursionError):
        raise StoreError(
            f"the ledger entry at {stored.position} can't be read; run `memsieve ledger verify`",
            code="ledger_damaged",
        ) from None


class Store(ABC):
    def __init__(self, settings: Settings, keys: Keys) -> None:
        self.keys = keys
        self.retention = settings.retention
        self.keeper = Keeper(self)

    @abstractmethod
    async def append(
        self,
        tenant: str,
        entry: Entry,
        prompt: Prompt | None = None,
        notes: Mapping[str, bytes] | None = None,
    ) -> None:
        """Return once the entry is stored, with its prompt and notes that replace those of their names."""

    @abstractmethod
    async def get_notes(self, tenant: str, names: Sequence[str]) -> list[bytes | None]: ...

    @abstractmethod
    async def get(self, tenant: str, table: str, names: Sequence[str]) -> list[bytes | None]:
        """Read values in one round trip. The tables `ledger` and `notes.*` are the store's own."""

    @abstractmethod
    async def swap(self, tenant: str, table: str, swaps: Sequence[Swap]) -> list[bool]:
        """Apply each swap atomically, in one round trip, and say which took effect."""

    @abstractmethod
    def scan(self, tenant: str, table: str) -> AsyncIterator[list[tuple[str, bytes]]]:
        """Yield a table in pages, in no order. A name may come twice if the table changes meanwhile."""

    @abstractmethod
    async def count(self, tenant: str, table: str) -> int: ...

    @abstractmethod
    async def tenants(self) -> list[str]:
        """Every tenant that has been written to, sorted."""

    @abstractmethod
    async def check(self) -> None:
        """Raise unless an entry could be stored now."""

    @abstractmethod
    async def diagnose(self) -> list[str]:
        """Warnings about what undercuts the ledger's promises."""

    @abstractmethod
    async def close(self) -> None: ...

    async def entries(
        self, tenant: str, after: str = START, through: str | None = None
    ) -> AsyncIterator[list[Entry]]:
        """Yield the ledger in pages, oldest first."""
        async for page in self.pages(tenant, after, through):
            yield [decode_entry(stored) for stored in page]

    async def maintain(self) -> None:
        """Sign checkpoints, index and apply retention until cancelled. Any number of processes may."""
        await self.keeper.run()

    # The rest serves the ledger's own tools.

    async def pages(
        self, tenant: str, after: str = START, through: str | None = None
    ) -> AsyncIterator[list[Stored]]:
        """Yield stored entries, oldest first: by default, up to the one that is last at the start."""
        if through is None:
            newest = await self.last(tenant, 1)
            through = newest[0].position if newest else after
        count = 8
        while after != through and (page := await self.read(tenant, after, through, count)):
            yield page
            after = page[-1].position
            # An entry may be of any size up to megabytes.
            fitting = PAGE_BYTES * len(page) // (1 + sum([len(stored.entry) for stored in page]))
            count = max(1, min(fitting, count * 8, PAGE_ENTRIES))

    @abstractmethod
    async def read(self, tenant: str, after: str, through: str, count: int) -> list[Stored]: ...

    @abstractmethod
    async def last(self, tenant: str, count: int) -> list[Stored]:
        """The newest entries, oldest first."""

    @abstractmethod
    async def fetch(self, tenant: str, positions: Sequence[str]) -> list[Stored]:
        """The entries at these positions, less those that are gone."""

    async def strays(self, tenant: str) -> list[Stored]:
        """Some of the entries that were put before `START`, where nothing reads them."""
        return []

    @abstractmethod
    async def length(self, tenant: str) -> int: ...

    @abstractmethod
    async def prompt(self, tenant: str, stored: Stored) -> bytes | None:
        """The JSON of the prompt that was stored with an entry, while it is kept."""

    @abstractmethod
    async def commit(
        self,
        tenant: str,
        guard: tuple[str, bytes | None, bytes],
        values: Mapping[str, bytes | None],
        trim_through: str = START,
    ) -> bool:
        """If the guard's swap in the table `ledger` holds, set values there and trim, all or nothing."""

    @abstractmethod
    async def expire(self, tenant: str) -> None:
        """Erase the prompts and notes that are past their retention."""
