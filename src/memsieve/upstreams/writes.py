"""Adds and updates: held to the writer's own owners, forwarded, and attested."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from memsieve.core.callers import Caller
from memsieve.core.claims import Claims, read_claims
from memsieve.core.errors import ForbiddenError, LimitError, StoreError, UpstreamError
from memsieve.core.facts import is_foreign
from memsieve.core.model import Candidate
from memsieve.firewall import Pipeline
from memsieve.trust.attestations import Draft, Kept, Write
from memsieve.trust.books import Books
from memsieve.upstreams.connection import UnreachableError
from memsieve.upstreams.exchange import Exchange
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.reads import Reads
from memsieve.upstreams.routes import Add, Offer, Update
from memsieve.upstreams.settlement import Settlement
from memsieve.upstreams.upstream import RefusalError, Upstream


@contextmanager
def after_the_fact() -> Iterator[None]:
    """Around recording a change that the store has made already, which the caller must not simply repeat."""
    try:
        yield
    except StoreError as error:
        raise StoreError(
            f"the store made this change, but memsieve couldn't record it: {error.message}",
            code="change_unrecorded",
        ) from None


class Changes:
    """What every kind of change needs."""

    def __init__(self, upstream: Upstream, pipeline: Pipeline, books: Books) -> None:
        self._upstream = upstream
        self._pipeline = pipeline
        self._books = books
        # Rows that a bound key may read because they are shared are still not its own to change.
        self._own_terms = replace(upstream.terms, shared=False)

    def _is_foreign(self, caller: Caller, claims: Claims) -> bool:
        return is_foreign(claims.user_id, claims, claims.labels.scope, caller, self._own_terms)

    async def _own_rows(
        self, exchange: Exchange, memory_ids: Sequence[str], collection: str
    ) -> dict[str, Candidate]:
        """The rows as they are now. If one is another owner's, the caller is told that it doesn't exist."""
        caller = exchange.caller()
        rows = await self._upstream.fetch(exchange.api, exchange.headers, memory_ids, collection)
        if any(self._is_foreign(caller, read_claims(row, self._own_terms.fields)) for row in rows.values()):
            raise RefusalError(exchange.api.missing_for_write)
        return rows

    async def _announce(self, exchange: Exchange, action: str, **details: object) -> None:
        """On the ledger before it is forwarded: a change that can't be recorded isn't begun."""
        details = {"upstream": self._upstream.name, "route": exchange.route_name, **details}
        await self._pipeline.record_event(exchange.client, action, details)

    async def _forward(self, exchange: Exchange, cleaned: Request) -> Reply:
        request = exchange.asked.request if exchange.enforcement == "shadow" else cleaned
        return await self._upstream.send(request, exchange.headers, writes=True)

    def _acknowledge(self, exchange: Exchange, reply: Reply) -> Reply:
        return reply if exchange.enforcement == "shadow" else self._upstream.message_of(reply)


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
        drafts = [self._draft(caller, offer, offer.candidate) for offer in offered.offers]
        await self._announce(exchange, "add", user_id=drafts[0].claims.user_id, texts=len(drafts))
        write = await attestations.begin(client, self._upstream.name, drafts, one_owner=offered.one_owner)
        if offered.deferred:
            await attestations.defer(client.tenant, write)
        reply = await self._send(exchange, offered.request, [write])
        if not reply.ok:
            return self._acknowledge(exchange, reply)
        try:
            with self._upstream.understanding():
                outcome, body = route.outcome(reply.body)
        except UpstreamError:
            if exchange.enforcement == "shadow":
                return reply
            raise
        with after_the_fact():
            await self._settlement.record(client.tenant, write, exchange.api, exchange.headers, outcome)
            if outcome.tickets:
                ticketed = replace(write, tickets=tuple(outcome.tickets))
                await attestations.defer(client.tenant, ticketed)
                self._settlement.watch(client.tenant, ticketed, exchange.api, exchange.headers)
            else:
                await attestations.finish(client.tenant, write, accounted_for=not outcome.failed)
            if offered.deferred:
                await attestations.forget(client.tenant, write)
        return reply if exchange.enforcement == "shadow" else Reply(reply.status, body)

    async def update(self, exchange: Exchange, route: Update) -> Reply:
        client, attestations, fields = exchange.client, self._books.attestations, self._own_terms.fields
        offered, caller = route.offers(exchange.asked), exchange.caller()
        memory_ids = [offer.candidate.id for offer in offered.offers]
        rows = await self._own_rows(exchange, memory_ids, offered.offers[0].candidate.collection)
        rewrites: list[tuple[Draft, Write]] = []
        amendments: list[Draft] = []
        drafts = []
        for offer in offered.offers:
            if (row := rows.get(offer.candidate.id)) is None and exchange.enforcement != "shadow":
                return exchange.api.missing_for_write
            if row is not None:
                drafts.append((row, self._draft(caller, offer, _merged(row, offer))))
        await self._announce(exchange, "update", memory_ids=memory_ids)
        for row, draft in drafts:
            if draft.candidate.text == row.text:
                amendments.append(draft._replace(said=read_claims(row, fields)))
            else:
                # The store's history will keep the old text, and no longer what was said against it.
                old = read_claims(row, fields)
                await attestations.amend(client, self._upstream.name, row, old, old)
                rewrites.append((draft, await attestations.begin(client, self._upstream.name, [draft])))

        reply = await self._send(exchange, offered.request, [write for _, write in rewrites])
        if not reply.ok:
            return self._acknowledge(exchange, reply)
        with after_the_fact():
            for draft, write in rewrites:
                row, claims = draft.candidate, draft.claims
                await attestations.attest(
                    client.tenant, write, [Kept(row.id, row.text, claims.owner, claims.user_id)]
                )
                await attestations.finish(client.tenant, write)
            for draft in amendments:
                await attestations.amend(
                    client, self._upstream.name, draft.candidate, draft.said, draft.claims
                )
            if route.page is None or exchange.enforcement == "shadow":
                return self._acknowledge(exchange, reply)
            with self._upstream.understanding():
                page = route.page(exchange.asked, reply.body)
                candidates = self._upstream.candidates(exchange.api, page.rows)
            inquiry = self._reads.inquiry(exchange)
            judgements = await self._pipeline.judge(inquiry, candidates)
            if "read" not in client.permissions:
                for judgement in judgements:
                    judgement.delivered = "placeholder"
            return await self._reads.deliver(exchange, inquiry, reply, page, judgements)

    def _draft(self, caller: Caller, offer: Offer, row: Candidate) -> Draft:
        fields, most = self._own_terms.fields, self._upstream.limits.text_chars
        if len(offer.candidate.text) > most:
            raise LimitError(f"a text is longer than the {most:,} characters of `limits.text_chars`")
        claims = read_claims(row, fields)
        if self._is_foreign(caller, claims):
            raise ForbiddenError(
                "this write names no owner, or one that this caller may not write for", code="wrong_owner"
            )
        said = claims if row is offer.candidate else read_claims(offer.candidate, fields)
        return Draft(row, said, claims, offer.had_marker)

    async def _send(self, exchange: Exchange, request: Request, writes: Sequence[Write]) -> Reply:
        """Forward a write. If it fails, its quarantine goes only as far as its outcome is certain."""
        try:
            reply = await self._forward(exchange, request)
        except UnreachableError:
            await self._abandon(exchange, writes, accounted_for=True)
            raise
        # A gateway's error, like our own time-out, leaves the store still at work.
        if not reply.ok and reply.status not in (502, 504):
            # A batch may have been applied in part.
            await self._abandon(exchange, writes, accounted_for=reply.status < 500 and len(writes) == 1)
        return reply

    async def _abandon(self, exchange: Exchange, writes: Sequence[Write], *, accounted_for: bool) -> None:
        for write in writes:
            await self._books.attestations.finish(exchange.client.tenant, write, accounted_for=accounted_for)
            await self._books.attestations.forget(exchange.client.tenant, write)


def _merged(row: Candidate, offer: Offer) -> Candidate:
    """The row as it will be after the update."""
    update = offer.candidate
    return replace(
        row,
        text=update.text if offer.has_text else row.text,
        metadata={**row.metadata, **update.metadata},
        columns={**row.columns, **update.columns},
    )
