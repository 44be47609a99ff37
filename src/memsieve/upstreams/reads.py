"""Governing what a store returns."""

from collections.abc import Sequence

from msgspec.structs import replace

from memsieve.core.errors import UpstreamError
from memsieve.core.model import Candidate, Judgement
from memsieve.firewall import Inquiry, Pipeline
from memsieve.upstreams.exchange import TRACE_HEADER, Exchange
from memsieve.upstreams.lineage import Lineage
from memsieve.upstreams.messages import TOO_LARGE, Reply
from memsieve.upstreams.routes import Page, Query, Quote, Read
from memsieve.upstreams.settlement import Settlement
from memsieve.upstreams.upstream import RefusalError, Upstream

# A second search costs the user another embedding and often another fee, so the first asks for a few spares.
_FEWEST_SPARES = 3
_REFILL_GROWTH = 4
_REFILLS = 2
# Rows further down may be larger than those that have been seen.
_SIZE_MARGIN = 0.9


def refill_counts(want: int, most: int) -> list[int]:
    """How many rows each try of a search asks for."""
    first = want + max(_FEWEST_SPARES, want // 4)
    return sorted({max(want, min(first * _REFILL_GROWTH**step, most)) for step in range(1 + _REFILLS)})


class Reads:
    def __init__(self, upstream: Upstream, pipeline: Pipeline, settlement: Settlement) -> None:
        self._settlement = settlement
        self._upstream = upstream
        self._pipeline = pipeline
        self._lineage = Lineage(upstream, pipeline)

    async def read(self, exchange: Exchange, route: Read) -> Reply:
        query = route.query(exchange.asked)
        inquiry = self.inquiry(exchange, query, search=route.search)
        if exchange.enforcement != "enforce":
            return await self._observe(exchange, route, query, inquiry)

        want, most = query.want, query.most
        count = None if want is None else refill_counts(want, most)[0]
        found = None
        for _ in range(1 + _REFILLS):
            try:
                reply, page, candidates = await self._gather(exchange, route, query, count)
            except RefusalError as refusal:
                # A search that the store would have answered must not fail because memsieve asked for more.
                if query.most_bytes is None or count == want or refusal.reply.status not in TOO_LARGE:
                    raise
                if found is not None:
                    break
                count = most = want or 0
                continue
            judgements = await self.judge(exchange, inquiry, candidates, want)
            found = reply, page, judgements
            if count is None or len(candidates) < count:
                break
            if sum(judgement.delivered != "none" for judgement in judgements) == want:
                break
            if query.most_bytes is not None:
                most = min(most, int(_SIZE_MARGIN * query.most_bytes * count / len(reply.body)))
            if count >= most:
                break
            count = min(count * _REFILL_GROWTH, most)
        assert found is not None
        if route.ids_only:
            return await self._deliver_ids(exchange, *found, query.projection)
        return await self.deliver(exchange, inquiry, *found, query.projection)

    async def judge(
        self, exchange: Exchange, inquiry: Inquiry, candidates: list[Candidate], want: int | None = None
    ) -> list[Judgement]:
        if exchange.api.trace is not None:
            await self._lineage.trace(exchange.api, exchange.asked.calls, inquiry, candidates)
        return await self._pipeline.judge(inquiry, candidates, want)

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
            reply = _shown(exchange, reply, page, judgements, projection)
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
        caller = exchange.caller() if query is None else exchange.caller(query.users, query.agents)
        if query is not None and query.namespace is not None:
            caller.namespace = query.namespace
        return Inquiry(
            caller,
            self._upstream.terms,
            self._pipeline.policy,
            exchange.route_name,
            "" if query is None else query.text,
            search,
            exchange.enforcement,
        )

    async def _gather(
        self, exchange: Exchange, route: Read, query: Query, count: int | None
    ) -> tuple[Reply, Page, list[Candidate]]:
        with self._upstream.understanding():
            if query.gather is not None:
                reply, page = await query.gather(count)
            else:
                reply = await exchange.asked.calls.forward(query.widened(count))
                page = route.page(exchange.asked, reply.body)
            return reply, page, self._upstream.candidates(exchange.api, page.rows, query.collection)

    async def _deliver_ids(
        self,
        exchange: Exchange,
        reply: Reply,
        page: Page,
        judgements: Sequence[Judgement],
        projection: Sequence[str] | None,
    ) -> Reply:
        """No text leaves, so a later write of the same text is no copy of a delivered one."""
        memory_ids = [one.candidate.id for one in judgements if one.delivered != "none"]
        details = {"upstream": self._upstream.name, "route": exchange.route_name, "memory_ids": memory_ids}
        reply = _shown(exchange, reply, page, judgements, projection)
        return _traced(reply, await self._pipeline.record_event(exchange.client, "listed", details))

    async def _observe(self, exchange: Exchange, route: Read, query: Query, inquiry: Inquiry) -> Reply:
        """Change neither the request nor the reply, and record what enforcing would have done."""
        reply = await self._upstream.send(exchange.asked.request, exchange.headers)
        if not reply.ok:
            return reply
        if route.ids_only:
            return await self.pass_unjudged(exchange, reply)
        try:
            if query.partial:
                _, page, candidates = await self._gather(exchange, route, query, query.want)
            else:
                with self._upstream.understanding():
                    page = route.page(exchange.asked, reply.body)
                    candidates = self._upstream.candidates(exchange.api, page.rows, query.collection)
            judgements = await self.judge(exchange, inquiry, candidates)
        except (UpstreamError, RefusalError):
            return await self.pass_unjudged(exchange, reply)
        return await self.deliver(exchange, inquiry, reply, page, judgements)


def _shown(
    exchange: Exchange,
    reply: Reply,
    page: Page,
    judgements: Sequence[Judgement],
    projection: Sequence[str] | None,
) -> Reply:
    show = exchange.api.layout.show
    body = page.rebuild(
        [
            show(row, judgement, projection)
            for row, judgement in zip(page.rows, judgements, strict=False)
            if judgement.delivered != "none"
        ]
    )
    return exchange.api.missing if body is None else reply.with_json(body)


def _traced(reply: Reply, trace_id: str) -> Reply:
    return Reply(reply.status, reply.body, (*reply.headers, (TRACE_HEADER, trace_id)))
