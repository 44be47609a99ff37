"""Upserts and updates, which name their rows: held to the writer's own owners, forwarded, and attested."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from memsieve.core.claims import Claims, read_claims
from memsieve.core.errors import LimitError
from memsieve.core.labels import lower
from memsieve.core.model import Candidate, Labels
from memsieve.core.provenance import vouch
from memsieve.firewall import Pipeline
from memsieve.trust.attestations import Draft
from memsieve.trust.books import Books
from memsieve.upstreams.changes import Changes, after_the_fact, is_restricted
from memsieve.upstreams.connection import UnreachableError
from memsieve.upstreams.exchange import Exchange
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.reads import Reads
from memsieve.upstreams.routes import Offer, Offers, Update, Upsert
from memsieve.upstreams.upstream import RefusalError, Upstream

_INSPECT = Labels(evidence_requirement="inspect_before_use")


class Overwrites(Changes):
    def __init__(self, upstream: Upstream, pipeline: Pipeline, books: Books, reads: Reads) -> None:
        super().__init__(upstream, pipeline, books)
        self._reads = reads

    async def upsert(self, exchange: Exchange, route: Upsert) -> Reply:
        offered, caller = route.offers(exchange.asked), exchange.caller()
        drafts = {offer.candidate.id: self._draft(caller, offer, offer.candidate) for offer in offered.offers}
        collection = offered.offers[0].candidate.collection
        if is_restricted(caller):
            await self._own_rows(exchange, list(drafts), collection)
        await self._announce(exchange, "upsert", collection=collection, memory_ids=list(drafts))
        reply = await self._write(exchange, offered.request, list(drafts.values()), [])
        return self._acknowledge(exchange, reply)

    async def update(self, exchange: Exchange, route: Update) -> Reply:
        offered, caller, fields = route.offers(exchange.asked), exchange.caller(), self._own_terms.fields
        rewrites, amendments, replaced = [], [], []
        pairs = await self._with_rows(exchange, offered)
        for offer, row in pairs:
            if row is None:
                if exchange.api.lags and exchange.client.user is None:
                    # The row may have been written a moment ago, and the update must not be lost.
                    draft = self._draft(caller, offer, offer.candidate)
                    if offer.has_text:
                        rewrites.append(draft)
                    else:
                        amendments.append(draft._replace(said=Claims()))
                elif exchange.enforcement != "shadow":
                    return exchange.api.missing_for_write
                continue
            draft = self._draft(caller, offer, offer.merge(row) if offer.merge else _merged(row, offer))
            text, old = draft.candidate.text, read_claims(row, fields)
            if text == row.text:
                amendments.append(draft._replace(said=old))
            elif text == offer.candidate.text:
                rewrites.append(draft)
                replaced.append(Draft(row, old, old))
            else:
                # With a part of the old text left, the writer can speak against the whole, and not for it.
                word = vouch(exchange.client, draft.said, time.time()).labels
                labels = lower(lower(draft.claims.labels, word), _INSPECT)
                replaced.append(Draft(row, old, replace(draft.claims, labels=labels)))
        memory_ids = [offer.candidate.id for offer, _ in pairs]
        await self._announce(exchange, "update", memory_ids=memory_ids)
        # The store's history may keep an old text, and no longer what was said against it.
        await self._books.overwrites.amend(exchange.client, self._upstream.name, replaced)
        reply = await self._write(exchange, offered.request, rewrites, amendments)
        if not reply.ok or route.page is None or exchange.enforcement == "shadow":
            return self._acknowledge(exchange, reply)
        with after_the_fact():
            with self._upstream.understanding():
                page = route.page(exchange.asked, reply.body)
                collection = offered.offers[0].candidate.collection
                candidates = self._upstream.candidates(exchange.api, page.rows, collection)
            inquiry = self._reads.inquiry(exchange)
            judgements = await self._reads.judge(exchange, inquiry, candidates)
            if "read" not in exchange.client.permissions:
                for judgement in judgements:
                    judgement.delivered = "placeholder"
            return await self._reads.deliver(exchange, inquiry, reply, page, judgements)

    async def _with_rows(self, exchange: Exchange, offered: Offers) -> list[tuple[Offer, Candidate | None]]:
        """Each offer with its row as it is now, if that can be found."""
        first = offered.offers[0]
        if offered.selection is None:
            memory_ids = [offer.candidate.id for offer in offered.offers]
            rows = await self._own_rows(exchange, memory_ids, first.candidate.collection, offered.find)
            return [(offer, rows.get(offer.candidate.id)) for offer in offered.offers]
        rows, are_all = await self._selected(exchange, offered.selection, first.candidate.collection)
        if offered.dry_run:
            return []
        if not are_all:
            raise LimitError(
                f"memsieve must know each row that an update changes, and the store named only {len(rows):,} "
                "of this filter's; narrow the filter, or update by id"
            )
        return [
            (first._replace(candidate=replace(first.candidate, id=name)), row) for name, row in rows.items()
        ]

    async def _write(
        self, exchange: Exchange, request: Request, rewrites: Sequence[Draft], amendments: Sequence[Draft]
    ) -> Reply:
        client, books = exchange.client, self._books.overwrites
        pending = await books.begin(client, self._upstream.name, rewrites, amendments)
        try:
            reply = await self._forward(exchange, request)
        except (UnreachableError, RefusalError):
            await books.abandon(pending)
            raise
        if reply.ok:
            with after_the_fact():
                await books.finish(pending)
        # After any other failure the rows may have been written, as may part of a batch that isn't atomic.
        elif reply.status < 500 and (exchange.api.atomic or len(rewrites) <= 1):
            await books.abandon(pending)
        return reply


def _merged(row: Candidate, offer: Offer) -> Candidate:
    """The row as it will be after the update."""
    update = offer.candidate
    return replace(
        row,
        text=update.text if offer.has_text else row.text,
        metadata={**row.metadata, **update.metadata},
        columns={**row.columns, **update.columns},
    )
