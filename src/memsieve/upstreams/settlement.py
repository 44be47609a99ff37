"""Attesting what an add stored, at once or when the store gets round to it."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from memsieve.core.claims import read_claims
from memsieve.core.errors import MemsieveError, UpstreamError
from memsieve.trust.attestations import PENDING, Kept, Write, pending_name
from memsieve.trust.books import Books
from memsieve.upstreams.routes import Api, Outcome
from memsieve.upstreams.upstream import RefusalError, Upstream

log = logging.getLogger(__name__)

_FIRST_WAIT = 0.2
_LONGEST_WAIT = 30
_POLLS_AT_ONCE = 4
_MOST_WATCHED = 10_000
# After this long a write is left unattested, and its quarantine stays.
_GIVE_UP_SECONDS = 24 * 3600
# How often to look for writes whose worker has gone.
_ADOPT_SECONDS = 20


class Settlement:
    def __init__(self, upstream: Upstream, books: Books) -> None:
        self._upstream = upstream
        self._books = books
        self._watched: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._polls = asyncio.Semaphore(_POLLS_AT_ONCE)
        # A key that callers bring is never stored, so an adopted write borrows the latest caller's.
        self.latest_headers: dict[str, str] = {}

    async def record(
        self, tenant: str, write: Write, api: Api, headers: dict[str, str], outcome: Outcome
    ) -> None:
        attestations = self._books.attestations
        await attestations.attest(tenant, write, await self._kept(write, api, headers, outcome.added))
        await attestations.taint(tenant, write, outcome.changed)
        await self._books.tombstones.bury(
            tenant, write.upstream, write.collection, outcome.removed, time.time(), linked=False
        )

    def watch(self, tenant: str, write: Write, api: Api, headers: dict[str, str]) -> None:
        key = tenant, write.name
        if key not in self._watched and len(self._watched) < _MOST_WATCHED:
            task = self._watched[key] = asyncio.create_task(self._poll(tenant, write, api, headers))
            task.add_done_callback(lambda _: self._watched.pop(key))

    async def catch_up(self, tenant: str, ticket: str, api: Api, headers: dict[str, str]) -> None:
        """A caller who learns that its write is done must find the rows attested."""
        (write,) = await self._books.records.read(
            tenant, PENDING, [pending_name(self._upstream.name, ticket)]
        )
        if write is not None:
            with suppress(UpstreamError, RefusalError):
                await self._settle(tenant, write, api, headers)

    async def adopt_forever(self, tenants: Sequence[str]) -> None:
        api = next((api for api in self._upstream.kind.apis if api.ticket), None)
        while api is not None:
            if self._upstream.forwards_keys and not self.latest_headers:
                await asyncio.sleep(_FIRST_WAIT)
                continue
            with suppress(MemsieveError):
                headers = self._upstream.headers_for(api, self.latest_headers)
                for tenant in tenants:
                    async for page in self._books.records.scan(
                        tenant, PENDING, pending_name(self._upstream.name, "")
                    ):
                        for _, write in page:
                            if write.tickets:
                                self.watch(tenant, write, api, headers)
                            elif time.time() > write.started_at + _GIVE_UP_SECONDS:
                                await self._books.attestations.forget(tenant, write)
            await asyncio.sleep(_ADOPT_SECONDS)

    async def close(self) -> None:
        tasks = list(self._watched.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self, tenant: str, write: Write, api: Api, headers: dict[str, str]) -> None:
        wait = _FIRST_WAIT
        while True:
            await asyncio.sleep(wait)
            wait = min(wait * 1.5, _LONGEST_WAIT)
            try:
                async with self._polls:
                    if await self._books.records.read(tenant, PENDING, [write.name]) == [None]:
                        return
                    if await self._settle(tenant, write, api, headers):
                        return
            except RefusalError as refusal:
                if refusal.reply.status in (401, 403, 404):
                    headers = self._upstream.headers_for(api, self.latest_headers)
            except MemsieveError as error:
                log.warning("a write to %s isn't attested yet: %s", write.upstream, error.message)
            if time.time() > write.started_at + _GIVE_UP_SECONDS:
                log.warning("a write to %s never finished, so its rows stay unattested", write.upstream)
                with suppress(MemsieveError):
                    await self._books.attestations.forget(tenant, write)
                return

    async def _settle(self, tenant: str, write: Write, api: Api, headers: dict[str, str]) -> bool:
        assert api.ticket is not None
        ask, understand = api.ticket
        outcomes = []
        for ticket in write.tickets:
            reply = await self._upstream.send(ask(ticket), headers)
            if not reply.ok:
                raise RefusalError(reply)
            with self._upstream.understanding():
                outcomes.append(understand(reply.body))
        if any(outcome.tickets for outcome in outcomes):
            return False
        for outcome in outcomes:
            await self.record(tenant, write, api, headers, outcome)
        attestations = self._books.attestations
        await attestations.finish(
            tenant, write, accounted_for=not any(outcome.failed for outcome in outcomes)
        )
        await attestations.forget(tenant, write)
        return True

    async def _kept(
        self, write: Write, api: Api, headers: dict[str, str], added: Sequence[tuple[str, str]]
    ) -> list[Kept]:
        if write.owner is not None:
            return [Kept(memory_id, text, write.owner, write.user_id) for memory_id, text in added]
        try:
            rows = await self._upstream.fetch(
                api, headers, [memory_id for memory_id, _ in added], write.collection
            )
        except (UpstreamError, RefusalError):
            rows = {}
        kept = []
        for memory_id, text in added:
            if memory_id in rows:
                claims = read_claims(rows[memory_id], self._upstream.terms.fields)
                kept.append(Kept(memory_id, text, claims.owner, claims.user_id))
            else:
                # No row has this owner, so the writer's restrictions hold and its trust doesn't.
                kept.append(Kept(memory_id, text, "unknown", write.user_id))
        return kept
