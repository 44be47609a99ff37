"""The store on Redis. All of a tenant's keys share a hash tag, so one node can change them together."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from itertools import chain as flatten
from typing import Any

from memsieve.config.settings import DEFAULT_TENANT, Settings
from memsieve.core.chain import START, Chain, Stored, rank
from memsieve.core.entries import Entry, Prompt
from memsieve.core.errors import ConfigError, StoreError
from memsieve.keys import Keys
from memsieve.stores import redis_scripts as scripts
from memsieve.stores import rows
from memsieve.stores.base import Store, Swap
from memsieve.stores.batching import Batcher
from memsieve.stores.redis_advice import advise
from memsieve.stores.redis_router import Command, Node, Router
from memsieve.stores.redis_scripts import optional
from memsieve.stores.state import TABLE

# No tenant can have this name.
_SHARED = "_"
_STAMP, _TENANTS = "memsieve:{_}:stamp", "memsieve:{_}:tenants"
# For all but appends and gets, which have one connection for each batch under way.
_CONNECTIONS = 16
_REVIEW_SECONDS = 10
# A prompt is added in its entry's transaction, so their ids are at most this far apart.
_PROMPT_SLACK_MS = 1000


def ledger_key(tenant: str) -> str:
    return f"memsieve:{{{tenant}}}:ledger"


def prompts_key(tenant: str) -> str:
    return f"memsieve:{{{tenant}}}:prompts"


def table_key(tenant: str, table: str) -> str:
    return f"memsieve:{{{tenant}}}:table:{table}"


def _notes_key(tenant: str, period: int) -> str:
    return table_key(tenant, f"{rows.NOTE_PREFIX}{period}")


class RedisStore(Store):
    def __init__(self, settings: Settings, keys: Keys) -> None:
        super().__init__(settings, keys)
        self._router = Router(settings, self._admit)
        self._replicas = settings.redis_replicas
        self._seconds = settings.limits.store_seconds
        self._late = f"Redis did not answer within {self._seconds:g} s"
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._appends: dict[str, Batcher[rows.Append, None]] = {}
        self._gets: dict[tuple[str, str], Batcher[list[bytes], list[bytes | None]]] = {}
        self._closed = False
        self._chains: dict[str, tuple[Node, Chain]] = {}
        self._enrolled: set[str] = set()
        self._next_review: dict[str, float] = {}

    async def _admit(self, tenant: str, writes: bool) -> None:
        """The start-up checks, made again whenever this may be another Redis than before."""
        call = partial(self._router.call, _SHARED, admitting=True)
        stamp = await call(lambda _: [("EVAL", scripts.STAMP, 1, _STAMP, rows.make_stamp(self.keys))])
        try:
            rows.check_stamp(stamp, self.keys, "the data in Redis")
        except ConfigError as error:
            raise StoreError(error.message) from error
        if writes:
            await call(lambda _: [("EVAL", scripts.ENROL, 1, _TENANTS, tenant)])
            self._enrolled.add(tenant)

    async def _call(self, tenant: str, *command: Any, writes: bool = False) -> Any:
        try:
            async with asyncio.timeout(self._seconds), self._turns:
                return await self._router.call(tenant, lambda _: [command], writes=writes)
        except TimeoutError:
            raise StoreError(self._late) from None

    def _batcher(self, handle: Any) -> Batcher[Any, Any]:
        if self._closed:
            raise StoreError("the store is closed")
        return Batcher(handle, self._seconds, self._late)

    async def append(
        self,
        tenant: str,
        entry: Entry,
        prompt: Prompt | None = None,
        notes: Mapping[str, bytes] | None = None,
    ) -> None:
        batcher = self._appends.get(tenant)
        if batcher is None:
            batcher = self._appends[tenant] = self._batcher(partial(self._write, tenant))
        await batcher.submit(rows.prepare(entry, prompt, notes))

    async def _write(self, tenant: str, appends: list[rows.Append]) -> list[None]:
        router, ledger, prompts = self._router, ledger_key(tenant), prompts_key(tenant)
        kept = self.retention.prompt_entries
        attempts: list[tuple[Node, Chain]] = []

        def build(node: Node) -> list[Command]:
            # A chain goes on only from links known to be stored, and on the Redis that stored them.
            last_node, chain = self._chains.pop(tenant, (None, None))
            if chain is None or last_node is not node:
                chain = rows.new_chain(self.keys, tenant)
            attempts.append((node, chain))
            commands: list[Command] = []
            notes: dict[bytes, bytes] = {}
            for row in appends:
                trace = row.trace_id
                link = chain.link(trace, row.ms, row.entry)
                commands.append(
                    (b"XADD", ledger, b"*", b"trace_id", trace, b"entry", row.entry, b"link", link)
                )
                if row.prompt is not None:
                    commands.append(
                        (
                            b"XADD",
                            prompts,
                            b"MAXLEN",
                            b"~",
                            kept,
                            b"*",
                            b"trace_id",
                            trace,
                            b"prompt",
                            row.prompt,
                        )
                    )
                notes.update(row.notes)
            if notes:
                key = _notes_key(tenant, rows.note_period())
                commands.append((b"HSET", key, *flatten.from_iterable(notes.items())))
            return commands

        await router.call(tenant, build, writes=True)
        self._chains[tenant] = attempts[-1]
        return [None] * len(appends)

    async def get(self, tenant: str, table: str, names: Sequence[str]) -> list[bytes | None]:
        if not names:
            return []
        batcher = self._gets.get((tenant, table))
        if batcher is None:
            handle = partial(self._look_up, tenant, table_key(tenant, table))
            batcher = self._gets[tenant, table] = self._batcher(handle)
        return await batcher.submit(rows.encode_names(names))

    async def _look_up(self, tenant: str, key: str, asked: list[list[bytes]]) -> list[list[bytes | None]]:
        values = await self._router.call(tenant, lambda _: [(b"HMGET", key, *flatten.from_iterable(asked))])
        end = 0
        return [values[end : (end := end + len(names))] for names in asked]

    async def get_notes(self, tenant: str, names: Sequence[str]) -> list[bytes | None]:
        if not names:
            return []
        keys = [_notes_key(tenant, period) for period in rows.live_note_periods()]
        return list(
            await self._call(tenant, "EVAL", scripts.FIRST_OF, len(keys), *keys, *rows.encode_names(names))
        )

    async def swap(self, tenant: str, table: str, swaps: Sequence[Swap]) -> list[bool]:
        if not swaps:
            return []
        values: list[bytes] = []
        for name, swap in zip(rows.encode_names(swap.name for swap in swaps), swaps, strict=True):
            values += name, optional(swap.expected), optional(swap.new)
        took = await self._call(
            tenant, "EVAL", scripts.SWAP, 1, table_key(tenant, table), *values, writes=True
        )
        return [bool(flag) for flag in took]

    async def scan(self, tenant: str, table: str) -> AsyncIterator[list[tuple[str, bytes]]]:
        cursor = None
        while cursor != b"0":
            cursor, flat = await self._call(
                tenant, "HSCAN", table_key(tenant, table), cursor or 0, "COUNT", 500
            )
            if flat:
                names = [name.decode(errors="replace") for name in flat[::2]]
                yield list(zip(names, flat[1::2], strict=True))

    async def count(self, tenant: str, table: str) -> int:
        return int(await self._call(tenant, "HLEN", table_key(tenant, table)))

    async def tenants(self) -> list[str]:
        found = {name.decode(errors="replace") for name in await self._call(_SHARED, "SMEMBERS", _TENANTS)}
        if not found.issuperset(self._enrolled):
            # Redis was flushed under a live connection.
            self._router.readmit()
        return sorted(found.union(self._enrolled))

    async def read(self, tenant: str, after: str, through: str, count: int) -> list[Stored]:
        return _stored(
            await self._call(tenant, "XRANGE", ledger_key(tenant), f"({after}", through, "COUNT", count)
        )

    async def last(self, tenant: str, count: int) -> list[Stored]:
        return _stored(await self._call(tenant, "XREVRANGE", ledger_key(tenant), "+", "-", "COUNT", count))[
            ::-1
        ]

    async def fetch(self, tenant: str, positions: Sequence[str]) -> list[Stored]:
        return _stored(await self._call(tenant, "EVAL", scripts.FETCH, 1, ledger_key(tenant), *positions))

    async def length(self, tenant: str) -> int:
        return int(await self._call(tenant, "XLEN", ledger_key(tenant)))

    async def prompt(self, tenant: str, stored: Stored) -> bytes | None:
        ms = rank(stored.position)[0]
        start, end = str(ms), ms + _PROMPT_SLACK_MS
        while page := await self._call(tenant, "XRANGE", prompts_key(tenant), start, end, "COUNT", 128):
            for position, flat in page:
                fields = dict(zip(flat[::2], flat[1::2], strict=True))
                if fields.get(b"trace_id") == stored.trace_id:
                    return fields.get(b"prompt")
                start = f"({position.decode()}"
        return None

    async def commit(
        self,
        tenant: str,
        guard: tuple[str, bytes | None, bytes],
        values: Mapping[str, bytes | None],
        trim_through: str = START,
    ) -> bool:
        ms, seq = rank(trim_through) if trim_through != START else (0, -1)
        flat = flatten.from_iterable((name, optional(value)) for name, value in values.items())
        return await self._guarded(scripts.COMMIT, tenant, guard, f"{ms}-{seq + 1}", *flat)

    async def adopt(
        self, tenant: str, guard: tuple[str, bytes | None, bytes], page: Sequence[Stored]
    ) -> bool:
        """If the guard's swap in the table `ledger` holds, add entries that are already linked."""
        return await self._guarded(scripts.ADOPT, tenant, guard, *flatten.from_iterable(s[1:] for s in page))

    async def _guarded(
        self, script: str, tenant: str, guard: tuple[str, bytes | None, bytes], *rest: Any
    ) -> bool:
        keys = table_key(tenant, TABLE), ledger_key(tenant)
        values = guard[0], optional(guard[1]), optional(guard[2]), *rest
        return bool(await self._call(tenant, "EVAL", script, 2, *keys, *values, writes=True))

    async def expire(self, tenant: str) -> None:
        kept = self.retention.prompt_entries, int(self.retention.prompt_seconds * 1000)
        await self._call(tenant, "EVAL", scripts.TRIM_PROMPTS, 1, prompts_key(tenant), *kept)
        notes = [_notes_key(tenant, period) for period in rows.live_note_periods()[1:]]
        await self._call(tenant, "EVAL", scripts.TRIM_NOTES, len(notes), *notes, self.retention.note_entries)
        if time.monotonic() >= self._next_review.get(tenant, 0):
            for period in rows.live_note_periods():
                end = (period + 1) * rows.NOTE_PERIOD + rows.NOTE_SECONDS
                await self._call(tenant, "EXPIREAT", _notes_key(tenant, period), end)
            await self._info(tenant)
            self._next_review[tenant] = time.monotonic() + _REVIEW_SECONDS

    async def _info(self, tenant: str) -> dict[str, str]:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._router.info(tenant)
        except TimeoutError:
            raise StoreError(self._late) from None

    async def check(self) -> None:
        for tenant in list(self._enrolled) or [DEFAULT_TENANT]:
            await self._call(tenant, "SET", f"memsieve:{{{tenant}}}:probe", 1)

    async def diagnose(self) -> list[str]:
        warnings: list[str] = []
        for tenant in await self.tenants() or [DEFAULT_TENANT]:
            # In a Cluster, this finds the tenant's node.
            await self.length(tenant)
            info = await self._info(tenant)
            try:
                appendfsync = (await self._call(tenant, "CONFIG", "GET", "appendfsync"))[1].decode()
            except (StoreError, IndexError):
                appendfsync = None
            warnings += advise(info, appendfsync, self._replicas)
        return list(dict.fromkeys(warnings))

    async def close(self) -> None:
        await self.keeper.take_leave(list(self._appends))
        self._closed = True
        batchers: list[Batcher[Any, Any]] = [*self._appends.values(), *self._gets.values()]
        self._appends, self._gets = {}, {}
        for batcher in batchers:
            await batcher.close()
        await self._router.close()


def _stored(messages: list[Any]) -> list[Stored]:
    page = []
    for position, flat in messages:
        if flat[::2] == [b"trace_id", b"entry", b"link"]:
            page.append(Stored(position.decode(), flat[1], flat[3], flat[5]))
        else:
            # Not written by memsieve, so it has no link that could pass.
            fields = dict(zip(flat[::2], flat[1::2], strict=True))
            page.append(
                Stored(position.decode(), fields.get(b"trace_id", b""), fields.get(b"entry", b""), b"")
            )
    return page
