"""Upserts and updates, which name their rows: held to the writer's own owners, forwarded, and attested."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from memsieve.core.callers import Client
from memsieve.core.claims import Claims, read_claims
from memsieve.core.errors import LimitError
from memsieve.core.facts import weigh
from memsieve.core.labels import lower
from memsieve.core.model import Candidate, Labels
from memsieve.core.provenance import vouch
from memsieve.firewall import Pipeline
from memsieve.trust.attestations import Draft
from memsieve.trust.books import Books
from memsieve.trust.overwrites import distrusted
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
        rewrites = list(drafts.values())
        await self._books.overwrites.note_wipes(exchange.client.tenant, self._upstream.name, rewrites)
        reply = await self._write(exchange, offered.request, rewrites, [])
        return self._acknowledge(exchange, reply)

    async def update(self, exchange: Exchange, route: Update) -> Reply:
        offered, caller, fields = route.offers(exchange.asked), exchange.caller(), self._own_terms.fields
        rewrites, amendments, replaced = [], [], []
        pairs, started_at = await self._with_rows(exchange, offered), time.time()
        gone = await self._deleted(
            exchange, [offer.candidate if row is None else row for offer, row in pairs]
        )
        for offer, row in pairs:
            if row is None:
                if exchange.api.lags and exchange.client.user is None:
                    # The row may have been written a moment ago, and the update must not be lost.
                    draft = self._draft(caller, offer, offer.candidate)
                    if offer.has_text:
                        rewrites.append(draft)
                    else:
                        amendments.append(_amendment(exchange.client, offer, draft, Claims()))
                elif exchange.enforcement != "shadow":
                    return exchange.api.missing_for_write
                continue
            draft = self._draft(caller, offer, offer.merge(row) if offer.merge else _merged(row, offer))
            text, old = draft.candidate.text, read_claims(row, fields)
            if text == row.text:
                amendments.append(_amendment(exchange.client, offer, draft, old))
            elif text == offer.candidate.text:
                rewrites.append(draft)
                replaced.append(Draft(row, old, old))
            else:
                # With a part of the old text left, the writer can speak against the whole, and not for it.
                replaced.append(Draft(row, old, _unvouched(exchange.client, draft)))
        # An update makes no row, so it must not clear a tombstone as an attestation would.
        replaced += [
            Draft(one.candidate, Claims(), _unvouched(exchange.client, one))
            for one in rewrites
            if one.candidate.id in gone
        ]
        rewrites = [one for one in rewrites if one.candidate.id not in gone]
        memory_ids = [offer.candidate.id for offer, _ in pairs]
        await self._announce(exchange, "update", memory_ids=memory_ids)
        # The store's history may keep an old text, and no longer what was said against it.
        await self._books.overwrites.amend(exchange.client, self._upstream.name, replaced)
        reply = await self._write(exchange, offered.request, rewrites, amendments)
        if reply.ok:
            with after_the_fact():
                await self._spare(
                    exchange, [one for one in amendments if one.candidate.id not in gone], started_at
                )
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

    async def _deleted(self, exchange: Exchange, rows: Sequence[Candidate]) -> set[str]:
        """The ids of those that a tombstone covers. In other stores, an update proves that its row lives."""
        if not exchange.api.updates_blindly:
            return set()
        caller, terms, now = exchange.caller(), self._own_terms, time.time()
        claimed = [(row, read_claims(row, terms.fields)) for row in rows]
        records = await self._books.records.look_up(caller.client.tenant, self._upstream.name, claimed)
        return {
            row.id
            for (row, claims), known in zip(claimed, records, strict=True)
            if weigh(row, claims, "", known, caller, terms, now)[0].deleted
        }

    async def _spare(self, exchange: Exchange, living: Sequence[Draft], started_at: float) -> None:
        """New metadata may match the filter of an earlier delete, which didn't take these rows."""
        caught = await self._deleted(exchange, [one.candidate for one in living])
        drafts = [one for one in living if one.candidate.id in caught]
        await self._books.overwrites.spare(exchange.client.tenant, self._upstream.name, drafts, started_at)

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


def _amendment(client: Client, offer: Offer, draft: Draft, before: Claims) -> Draft:
    """An update that leaves the text. A flag or a number from an untrusted writer tells an agent nothing."""
    amendment, values = draft._replace(said=before), offer.candidate.metadata.values()
    has_words = offer.has_text or not all(isinstance(value, int | float | None) for value in values)
    is_untrusted = vouch(client, draft.said, time.time()).labels.source_trust == "untrusted"
    return distrusted(amendment) if has_words and is_untrusted else amendment


def _unvouched(client: Client, draft: Draft) -> Claims:
    """What a row will say, with the writer's word against it and none for it."""
    word = vouch(client, draft.said, time.time()).labels
    return replace(draft.claims, labels=lower(lower(draft.claims.labels, word), _INSPECT))


def _merged(row: Candidate, offer: Offer) -> Candidate:
    """The row as it will be after the update."""
    update = offer.candidate
    return replace(
        row,
        text=update.text if offer.has_text else row.text,
        metadata={**row.metadata, **update.metadata},
        columns={**row.columns, **update.columns},
    )
