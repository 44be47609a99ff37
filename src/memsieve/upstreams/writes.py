"""Adds, whose rows the store names: held to the writer's own owners, forwarded, and attested."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from memsieve.core.errors import MemsieveError, UpstreamError
from memsieve.core.provenance import vouch
from memsieve.firewall import Pipeline
from memsieve.trust.attestations import Draft, Write
from memsieve.trust.books import Books
from memsieve.upstreams.changes import Changes, after_the_fact
from memsieve.upstreams.connection import UnreachableError
from memsieve.upstreams.exchange import Exchange, require_read
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.reads import Reads
from memsieve.upstreams.routes import Add, Offers, Read
from memsieve.upstreams.settlement import Settlement
from memsieve.upstreams.untraced import quarantine_facts
from memsieve.upstreams.upstream import RefusalError, Upstream

_OBJECT = msgspec.json.Decoder(dict[str, Raw])


class Writes(Changes):
    def __init__(
        self, upstream: Upstream, pipeline: Pipeline, books: Books, reads: Reads, settlement: Settlement
    ) -> None:
        super().__init__(upstream, pipeline, books)
        self._reads = reads
        self._settlement = settlement

    async def add(self, exchange: Exchange, route: Add) -> Reply:
        client, attestations = exchange.client, self._books.attestations
        offered, caller = route.offers(exchange.asked), exchange.caller()
        if offered.then is not None:
            require_read(client)
        drafts = [self._draft(caller, offer, offer.candidate) for offer in offered.offers]
        await self._announce(exchange, "add", user_id=drafts[0].claims.user_id, texts=len(drafts))
        write = await attestations.begin(client, self._upstream.name, drafts, one_owner=offered.one_owner)
        if offered.deferred:
            await attestations.defer(client.tenant, write)
        labelled = _labelled(exchange, offered, drafts)
        reply = await self._send(exchange, labelled or offered.request, write)
        if reply.ok or reply.status >= 500:
            with after_the_fact():
                await quarantine_facts(self._books.records, client.tenant, write, offered.untraced)
        if not reply.ok:
            return self._acknowledge(exchange, reply)
        try:
            with self._upstream.understanding():
                outcome, body = await route.outcome(exchange.asked, offered, reply.body)
        except (UpstreamError, RefusalError):
            if exchange.enforcement == "shadow":
                return reply
            raise
        with after_the_fact():
            await self._settlement.record(client.tenant, write, exchange.api, exchange.headers, outcome)
            if outcome.tickets:
                ticketed = replace(write, tickets=tuple(outcome.tickets))
                await attestations.defer(client.tenant, ticketed)
                self._settlement.watch(client.tenant, ticketed, exchange.api, exchange.headers)
            elif not outcome.open_ended and labelled is not None:
                await attestations.finish(client.tenant, write, accounted_for=not outcome.failed)
            if offered.deferred:
                await attestations.forget(client.tenant, write)
        if exchange.enforcement == "shadow":
            return reply
        written = Reply(reply.status, body)
        return written if offered.then is None else await self._joined(exchange, written, offered.then)

    async def _joined(self, exchange: Exchange, written: Reply, route: Read) -> Reply:
        try:
            read = await self._reads.read(replace(exchange, enforcement="enforce"), route)
        except (MemsieveError, RefusalError) as error:
            # No SDK repeats a request after this status, and a repeat would write everything twice.
            raise UpstreamError(
                f"the store made this write, but what was to come with it can't be read: {error}",
                code="read_after_write_failed",
                status=424,
            ) from None
        body = msgspec.json.encode(_OBJECT.decode(written.body) | _OBJECT.decode(read.body))
        return Reply(written.status, body, read.headers)

    async def _send(self, exchange: Exchange, request: Request, write: Write) -> Reply:
        """Forward a write. If it fails, its quarantine goes only as far as its outcome is certain."""
        try:
            reply = await self._forward(exchange, request)
        except UnreachableError:
            await self._abandon(exchange, write, accounted_for=True)
            raise
        # A gateway's error, like our own time-out, leaves the store still at work.
        if not reply.ok and reply.status not in (502, 504):
            await self._abandon(exchange, write, accounted_for=reply.status < 500)
        return reply

    async def _abandon(self, exchange: Exchange, write: Write, *, accounted_for: bool) -> None:
        await self._books.attestations.finish(exchange.client.tenant, write, accounted_for=accounted_for)
        await self._books.attestations.forget(exchange.client.tenant, write)


def _labelled(exchange: Exchange, offered: Offers, drafts: Sequence[Draft]) -> Request | None:
    """The request to send, or `None` if it will leave an untrusted copy that only a quarantine can cover."""
    if offered.labelled is None:
        return offered.request
    words = (vouch(exchange.client, draft.said, time.time()).labels for draft in drafts)
    untrusted = [position for position, word in enumerate(words) if word.source_trust == "untrusted"]
    if not untrusted:
        return offered.request
    return None if exchange.enforcement == "shadow" else offered.labelled(untrusted)
