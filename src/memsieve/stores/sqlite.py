"""The embedded store on an event loop.

Statements run in the loop's own thread: each takes less than a hop to another thread would. They never
block on a lock. A busy file is tried again after a sleep, until the deadline.
"""

import asyncio
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from memsieve.config.settings import Settings
from memsieve.core.chain import START, Stored
from memsieve.core.entries import Entry, Prompt
from memsieve.core.errors import ConfigError, StoreError
from memsieve.keys import Keys
from memsieve.stores.base import Store, Swap
from memsieve.stores.batching import Batcher
from memsieve.stores.rows import Append, encode_names, prepare
from memsieve.stores.sqlite_file import CHUNK, FILE_NAME, SqliteFile

T = TypeVar("T")

# Set in the file's `meta` once some of it is in Redis.
MOVING = "moving"
_SCRUB_SECONDS = 5
_COUNT_NOTES_SECONDS = 60
_LOW_DISK_BYTES = 2 << 30


class SqliteStore(Store):
    def __init__(self, settings: Settings, keys: Keys, *, moving: bool = False) -> None:
        """A store that is `moving` to Redis keeps every other process out of the file."""
        super().__init__(settings, keys)
        self.path = Path(settings.data_dir) / FILE_NAME
        self._moving = moving
        self._seconds = settings.limits.store_seconds
        self._late = f"{self.path} stayed locked by another process for {self._seconds:g} s"
        self._file: SqliteFile | None = None
        self._appends: dict[str, Batcher[Append, None]] = {}
        self._closed = False
        # An earlier process may have died between deleting and scrubbing.
        self._unscrubbed = True
        self._next_scrub = 0.0
        self._next_note_count: dict[str, float] = {}

    def open(self) -> SqliteFile:
        if self._closed:
            raise StoreError("the store is closed")
        if self._file is None:
            file = SqliteFile(self.path, self.keys, exclusive=self._moving)
            if not self._moving and file.meta(MOVING):
                file.close()
                raise ConfigError(
                    f"{self.path} is partly moved to Redis; set `redis_url` and run `memsieve ledger migrate`"
                )
            self._file = file
        return self._file

    def release_file(self) -> None:
        """Close the connection until its next use. None may be open across a fork."""
        if self._file is not None:
            self._file.close()
            self._file = None

    async def run(self, work: Callable[[SqliteFile], T]) -> T:
        pause, deadline = 0.001, 0.0
        while True:
            try:
                return work(self.open())
            except ConfigError as error:
                raise StoreError(error.message) from error
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                    raise StoreError(f"can't use {self.path}: {error}") from None
            deadline = deadline or time.monotonic() + self._seconds
            if time.monotonic() >= deadline:
                raise StoreError(self._late)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.01)

    async def _run_in_turn(self, work: Callable[[SqliteFile], T]) -> T:
        """For the steps of a long job: let requests go first."""
        await asyncio.sleep(0)
        return await self.run(work)

    async def append(
        self,
        tenant: str,
        entry: Entry,
        prompt: Prompt | None = None,
        notes: Mapping[str, bytes] | None = None,
    ) -> None:
        batcher = self._appends.get(tenant)
        if batcher is None:
            if self._closed:
                raise StoreError("the store is closed")
            batcher = self._appends[tenant] = Batcher(partial(self._write, tenant), self._seconds, self._late)
        await batcher.submit(prepare(entry, prompt, notes))

    async def _write(self, tenant: str, appends: list[Append]) -> list[None]:
        await self.run(lambda file: file.append(tenant, appends))
        return [None] * len(appends)

    async def get_notes(self, tenant: str, names: Sequence[str]) -> list[bytes | None]:
        return await self.run(lambda file: file.get_notes(tenant, encode_names(names)))

    async def get(self, tenant: str, table: str, names: Sequence[str]) -> list[bytes | None]:
        return await self.run(lambda file: file.get(tenant, table, encode_names(names)))

    async def swap(self, tenant: str, table: str, swaps: Sequence[Swap]) -> list[bool]:
        if not swaps:
            return []
        names = encode_names(swap.name for swap in swaps)
        rows = [(name, swap.expected, swap.new) for name, swap in zip(names, swaps, strict=True)]
        took = await self.run(lambda file: file.swap(tenant, table, rows))
        # What was replaced may have been text that was kept for review.
        self._unscrubbed |= any(swap.expected is not None for swap in swaps)
        return took

    async def scan(self, tenant: str, table: str) -> AsyncIterator[list[tuple[str, bytes]]]:
        start = b""
        while rows := await self._run_in_turn(
            partial(SqliteFile.scan, tenant=tenant, table=table, start=start)
        ):
            yield [(name.decode(), value) for name, value in rows]
            start = rows[-1][0] + b"\0"

    async def count(self, tenant: str, table: str) -> int:
        return await self.run(lambda file: file.count(tenant, table))

    async def tenants(self) -> list[str]:
        return await self.run(SqliteFile.tenants)

    async def read(self, tenant: str, after: str, through: str, count: int) -> list[Stored]:
        return await self._run_in_turn(lambda file: file.read(tenant, after, through, count))

    async def last(self, tenant: str, count: int) -> list[Stored]:
        return await self.run(lambda file: file.last(tenant, count))

    async def fetch(self, tenant: str, positions: Sequence[str]) -> list[Stored]:
        return await self._run_in_turn(lambda file: file.fetch(tenant, positions))

    async def strays(self, tenant: str) -> list[Stored]:
        return await self.run(lambda file: file.strays(tenant))

    async def length(self, tenant: str) -> int:
        return await self.run(lambda file: file.length(tenant))

    async def prompt(self, tenant: str, stored: Stored) -> bytes | None:
        return await self.run(lambda file: file.prompt(tenant, stored.position))

    async def commit(
        self,
        tenant: str,
        guard: tuple[str, bytes | None, bytes],
        values: Mapping[str, bytes | None],
        trim_through: str = START,
    ) -> bool:
        return await self._run_in_turn(lambda file: file.commit(tenant, guard, values, trim_through))

    async def expire(self, tenant: str) -> None:
        deleted = CHUNK
        while deleted >= CHUNK:
            deleted = await self._run_in_turn(lambda file: file.expire(tenant, self.retention))
            self._unscrubbed |= deleted > 0
        if self._unscrubbed and time.monotonic() >= self._next_scrub:
            self._unscrubbed, scrubbed = False, False
            try:
                scrubbed = await asyncio.to_thread(self.open().scrub)
            except sqlite3.Error as error:
                raise StoreError(f"can't use {self.path}: {error}") from None
            finally:
                self._unscrubbed |= not scrubbed
                self._next_scrub = time.monotonic() + _SCRUB_SECONDS
        if time.monotonic() >= self._next_note_count.get(tenant, 0):
            self._next_note_count[tenant] = time.monotonic() + _COUNT_NOTES_SECONDS
            await self._trim_notes(tenant)

    async def _trim_notes(self, tenant: str) -> None:
        try:
            rowids = await asyncio.to_thread(self.open().surplus_notes, tenant, self.retention.note_entries)
        except sqlite3.Error as error:
            raise StoreError(f"can't use {self.path}: {error}") from None
        for start in range(0, len(rowids), CHUNK):
            chunk = rowids[start : start + CHUNK]
            await self._run_in_turn(partial(SqliteFile.erase_notes, tenant=tenant, rowids=chunk))

    async def check(self) -> None:
        await self.run(SqliteFile.probe)

    async def diagnose(self) -> list[str]:
        await self.check()
        free = shutil.disk_usage(self.path.parent).free
        if free >= _LOW_DISK_BYTES:
            return []
        return [f"only {free >> 20} MiB are free for {self.path}; on a full disk every retrieval is refused"]

    async def close(self) -> None:
        await self.keeper.take_leave(list(self._appends))
        while self._appends:
            await self._appends.popitem()[1].close()
        self._closed = True
        if self._file is not None:
            self._file.close()
