"""What every write and delete needs: its owners checked, and its place on the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from memsieve.core.callers import Caller
from memsieve.core.claims import Claims, read_claims
from memsieve.core.errors import ForbiddenError, LimitError, StoreError
from memsieve.core.facts import is_foreign
from memsieve.core.model import Candidate
from memsieve.core.records import Scope
from memsieve.firewall import Pipeline
from memsieve.trust.attestations import Draft
from memsieve.trust.books import Books
from memsieve.upstreams.exchange import Exchange
from memsieve.upstreams.filters import user_scope_key
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.routes import Find, Offer, Selection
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


def is_restricted(caller: Caller) -> bool:
    return (caller.users, caller.agents, caller.teams) != (None, None, None)


class Changes:
    def __init__(self, upstream: Upstream, pipeline: Pipeline, books: Books) -> None:
        self._upstream = upstream
        self._pipeline = pipeline
        self._books = books
        # Rows that a bound key may read because they are shared are still not its own to change.
        self._own_terms = replace(upstream.terms, shared=False)

    def _is_foreign(self, caller: Caller, claims: Claims) -> bool:
        return is_foreign(claims.user_id, claims, claims.labels.scope, caller, self._own_terms)

    async def _own_rows(
        self, exchange: Exchange, memory_ids: Sequence[str], collection: str, find: Find | None = None
    ) -> dict[str, Candidate]:
        """The rows as they are now. If one is another owner's, the caller is told that it doesn't exist."""
        caller = exchange.caller()
        rows = await self._upstream.fetch(exchange.api, exchange.headers, memory_ids, collection, find)
        if any(self._is_foreign(caller, read_claims(row, self._own_terms.fields)) for row in rows.values()):
            raise RefusalError(exchange.api.missing_for_write)
        return rows

    async def _selected(
        self, exchange: Exchange, selection: Selection, collection: str
    ) -> tuple[dict[str, Candidate], bool]:
        """The rows that a filter names, and whether those are all."""
        caller = exchange.caller()
        self._check_scope(caller, selection.scope)
        with self._upstream.understanding():
            found, are_all = await selection.rows()
            rows = self._upstream.candidates(exchange.api, found, collection)
        if any(self._is_foreign(caller, read_claims(row, self._own_terms.fields)) for row in rows):
            raise ForbiddenError("the filter takes in rows that aren't this caller's", code="wrong_owner")
        return {row.id: row for row in rows}, are_all

    def _check_scope(self, caller: Caller, scope: Scope) -> None:
        user_key = user_scope_key(self._own_terms.fields)
        client = caller.client
        if caller.users is not None:
            allowed = scope.get(user_key) in caller.users - {"*"}
        else:
            allowed = client.team is None or client.agent is not None
        if not allowed or (client.agent is not None and scope.get("agent_id") != client.agent):
            raise ForbiddenError(
                "this caller's bulk changes must name its own user and agent", code="wrong_owner"
            )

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

    async def _announce(self, exchange: Exchange, action: str, **details: object) -> None:
        """On the ledger before it is forwarded: a change that can't be recorded isn't begun."""
        details = {"upstream": self._upstream.name, "route": exchange.route_name, **details}
        await self._pipeline.record_event(exchange.client, action, details)

    async def _forward(self, exchange: Exchange, cleaned: Request) -> Reply:
        request = exchange.asked.request if exchange.enforcement == "shadow" else cleaned
        try:
            return await self._upstream.send(request, exchange.headers, writes=True)
        finally:
            self._upstream.recent.forget_rows()

    def _acknowledge(self, exchange: Exchange, reply: Reply) -> Reply:
        return reply if exchange.enforcement == "shadow" else self._upstream.message_of(reply)
