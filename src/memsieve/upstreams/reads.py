"""Governing what a store returns."""

from collections.abc import Sequence

from msgspec.structs import replace

from memsieve.core.errors import UpstreamError
from memsieve.core.model import Judgement
from memsieve.firewall import Inquiry, Pipeline
from memsieve.upstreams.exchange import TRACE_HEADER, Exchange
from memsieve.upstreams.messages import JSON_TYPE, Reply
from memsieve.upstreams.routes import Page, Query, Quote, Read
from memsieve.upstreams.settlement import Settlement
from memsieve.upstreams.upstream import RefusalError, Upstream

# A second search costs the user another embedding and often another fee, so the first asks for a few spares.
_FEWEST_SPARES = 3
_REFILL_GROWTH = 4
_REFILLS = 2


class Reads:
    def __init__(self, upstream: Upstream, pipeline: Pipeline, settlement: Settlement) -> None:
        self._settlement = settlement
        self._upstream = upstream
        self._pipeline = pipeline

    async def read(self, exchange: Exchange, route: Read) -> Reply:
        upstream, query = self._upstream, route.query(exchange.asked)
        inquiry = self.inquiry(exchange, query, search=route.search)
        if exchange.enforcement != "enforce":
            return await self._observe(exchange, route, query, inquiry)

        want = query.want
        count = None if want is None else max(want, min(want + max(_FEWEST_SPARES, want // 4), query.most))
        for _ in range(1 + _REFILLS):
            reply = await upstream.send(query.widened(count), exchange.headers)
            if not reply.ok:
                return upstream.message_of(reply)
            with upstream.understanding():
                page = route.page(exchange.asked, reply.body)
                candidates = upstream.candidates(exchange.api, page.rows, query.collection)
            judgements = await self._pipeline.judge(inquiry, candidates, want)
            if count is None or len(candidates) < count or count >= query.most:
                break
            if sum(judgement.delivered != "none" for judgement in judgements) == want:
                break
            count = min(count * _REFILL_GROWTH, query.most)
        return await self.deliver(exchange, inquiry, reply, page, judgements, query.projection)

    async def quote(self, exchange: Exchange, route: Quote) -> Reply:
        """A quote has no owner, labels or expiry of its own, so it is judged as a text of its row."""
        upstream, inquiry = self._upstream, self.inquiry(exchange)
        reply = await upstream.send(exchange.asked.request, exchange.headers)
        if not reply.ok:
            return upstream.message_of(reply) if exchange.enforcement == "enforce" else reply
        if route.ticket is not None:
            ticket = exchange.asked.params[route.ticket]
            await self._settlement.catch_up(exchange.client.tenant, ticket, exchange.api, exchange.headers)
        try:
            with upstream.understanding():
                mentions = route.mentions(exchange.asked, reply.body)
            rows = await upstream.fetch(
                exchange.api, exchange.headers, [quote[0] for quote in mentions.quotes]
            )
        except (UpstreamError, RefusalError):
            if exchange.enforcement == "enforce":
                raise
            return await self.pass_unjudged(exchange, reply)
        quotes = [quote for quote in dict.fromkeys(mentions.quotes) if quote[0] in rows]
        candidates = [
            replace(rows[name], text=text, earlier=text != rows[name].text) for name, text in quotes
        ]
        judgements = await self._pipeline.judge(inquiry, candidates)
        if exchange.enforcement == "enforce":
            judged = zip(quotes, judgements, strict=True)
            body = mentions.rebuild({quote: one for quote, one in judged if one.delivered != "none"})
            reply = Reply(reply.status, body)
        return _traced(reply, (await self._pipeline.release(inquiry, judgements)).trace_id)

    async def deliver(
        self,
        exchange: Exchange,
        inquiry: Inquiry,
        reply: Reply,
        page: Page,
        judgements: Sequence[Judgement],
        projection: Sequence[str] | None = None,
    ) -> Reply:
        """Record the retrieval, and give the reply with its rows as they were judged."""
        if exchange.enforcement == "enforce":
            show = exchange.api.layout.show
            body = page.rebuild(
                [
                    show(row, judgement, projection)
                    for row, judgement in zip(page.rows, judgements, strict=False)
                    if judgement.delivered != "none"
                ]
            )
            reply = exchange.api.missing if body is None else Reply(reply.status, body, (JSON_TYPE,))
        return _traced(reply, (await self._pipeline.release(inquiry, judgements)).trace_id)

    async def pass_unjudged(self, exchange: Exchange, reply: Reply) -> Reply:
        """For what the operator lets through although it can't be judged."""
        details = {
            "upstream": self._upstream.name,
            "route": exchange.route_name,
            "enforcement": exchange.enforcement,
        }
        return _traced(reply, await self._pipeline.record_event(exchange.client, "passed_unjudged", details))

    def inquiry(self, exchange: Exchange, query: Query | None = None, *, search: bool = False) -> Inquiry:
        return Inquiry(
            exchange.caller() if query is None else exchange.caller(query.users, query.agents),
            self._upstream.terms,
            self._pipeline.policy,
            exchange.route_name,
            "" if query is None else query.text,
            search,
            exchange.enforcement,
        )

    async def _observe(self, exchange: Exchange, route: Read, query: Query, inquiry: Inquiry) -> Reply:
        """Change neither the request nor the reply, and record what enforcing would have done."""
        reply = await self._upstream.send(exchange.asked.request, exchange.headers)
        if not reply.ok:
            return reply
        try:
            with self._upstream.understanding():
                page = route.page(exchange.asked, reply.body)
                candidates = self._upstream.candidates(exchange.api, page.rows, query.collection)
        except UpstreamError:
            return await self.pass_unjudged(exchange, reply)
        return await self.deliver(
            exchange, inquiry, reply, page, await self._pipeline.judge(inquiry, candidates)
        )


def _traced(reply: Reply, trace_id: str) -> Reply:
    return Reply(reply.status, reply.body, (*reply.headers, (TRACE_HEADER, trace_id)))
