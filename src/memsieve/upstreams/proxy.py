"""The generic proxy: find the route, check the caller, and hand the request to the code for its kind."""

import logging
from collections.abc import Sequence

import msgspec

from memsieve.bugs import describe_bug
from memsieve.core.callers import Client
from memsieve.core.entries import Enforcement
from memsieve.core.errors import CallerError, ForbiddenError, MemsieveError, UnavailableError, UpstreamError
from memsieve.firewall import Pipeline
from memsieve.telemetry.visits import note_error
from memsieve.trust.books import Books
from memsieve.upstreams.deletes import Deletes
from memsieve.upstreams.exchange import Exchange, is_bound, require_read
from memsieve.upstreams.messages import JSON_TYPE, Reply, Request
from memsieve.upstreams.overwrites import Overwrites
from memsieve.upstreams.reads import Reads
from memsieve.upstreams.router import Router
from memsieve.upstreams.routes import (
    Add,
    Asked,
    Delete,
    Harmless,
    Quote,
    Read,
    Refused,
    Route,
    Update,
    Upsert,
)
from memsieve.upstreams.settlement import Settlement
from memsieve.upstreams.upstream import RefusalError, StoreCalls, Upstream
from memsieve.upstreams.writes import Writes

log = logging.getLogger(__name__)

_LONGEST_PATH_SHOWN = 200


class Proxy:
    def __init__(self, upstream: Upstream, tenants: Sequence[str], pipeline: Pipeline, books: Books) -> None:
        self.upstream = upstream
        self.tenants = tenants
        self._router = Router(
            (route.name, (api, route)) for api in upstream.kind.apis for route in api.routes
        )
        self._allowed = Router((name, name) for name in upstream.settings.allow_routes)
        self._settlement = Settlement(upstream, books)
        self._reads = Reads(upstream, pipeline, self._settlement)
        self._writes = Writes(upstream, pipeline, books, self._reads, self._settlement)
        self._overwrites = Overwrites(upstream, pipeline, books, self._reads)
        self._deletes = Deletes(upstream, pipeline, books)

    async def handle(self, request: Request, client: Client) -> Reply:
        """Never raises, and whatever goes wrong, the answer holds no memory."""
        try:
            exchange, route = self._route(request, client)
            try:
                return await self._dispatch(exchange, route)
            except CallerError as error:
                # In shadow mode, what memsieve can't make sense of is the store's to answer.
                if exchange.enforcement != "shadow" or isinstance(error, ForbiddenError) or is_bound(client):
                    raise
                return await self._pass(exchange)
        except RefusalError as refusal:
            return self.upstream.message_of(refusal.reply)
        except MemsieveError as error:
            return self.error_reply(error)
        except Exception as error:
            log.error("a request to upstream %s failed: %s", self.upstream.name, describe_bug(error))
            return self.error_reply(MemsieveError("memsieve failed, and withheld the reply; see its log"))

    def error_reply(self, error: MemsieveError) -> Reply:
        note_error(error.code)
        body = self.upstream.kind.error_body(error.status, error.code, f"memsieve: {error.message}")
        headers = (JSON_TYPE, ("retry-after", "1")) if isinstance(error, UnavailableError) else (JSON_TYPE,)
        return Reply(error.status, msgspec.json.encode(body), headers)

    async def probe(self) -> str:
        try:
            return (await self.upstream.find_api()).title
        except MemsieveError as error:
            if error.code == "upstream_key" and self.upstream.forwards_keys:
                return "reachable; callers bring their own key"
            raise

    async def maintain(self) -> None:
        await self._settlement.adopt_forever(self.tenants)

    async def close(self) -> None:
        await self._settlement.close()
        await self.upstream.close()

    def _route(self, request: Request, client: Client) -> tuple[Exchange, Route]:
        upstream = self.upstream
        if client.tenant not in self.tenants:
            raise ForbiddenError(f"tenant {client.tenant!r} is not among this upstream's `tenants`")
        if found := self._router.find(request.method, request.path):
            (api, route), params = found
        else:
            api, params = upstream.kind.apis[0], {}
            route = Refused(
                f"{request.method} {request.path[:_LONGEST_PATH_SHOWN]}", "it is not a known route"
            )
        enforcement: Enforcement = upstream.settings.enforcement
        if enforcement == "enforce" and "unfiltered" in client.permissions:
            enforcement = "unfiltered"
        if upstream.forwards_keys:
            self._settlement.latest_headers = request.headers
        headers = upstream.headers_for(api, request.headers)
        asked = Asked(
            request, params, upstream.terms.fields, upstream.limits, StoreCalls(upstream, api, headers)
        )
        return Exchange(client, api, route.name, asked, headers, enforcement), route

    async def _dispatch(self, exchange: Exchange, route: Route) -> Reply:
        if isinstance(route, Refused):
            return await self._pass_or_refuse(exchange, route)
        _check_permission(exchange.client, route)
        if isinstance(route, Harmless) and route.objection and (why := route.objection(exchange.asked)):
            return await self._pass_or_refuse(exchange, Refused(route.name, why))
        situate = exchange.api.situate
        if situate is not None and (exchange.client.user is not None or not isinstance(route, Harmless)):
            try:
                with self.upstream.understanding():
                    exchange.asked.place = await situate(exchange.asked, exchange.names_user)
            except (UpstreamError, RefusalError):
                # In shadow mode a call of memsieve's own must not fail the caller's.
                if exchange.enforcement != "shadow" or is_bound(exchange.client):
                    raise
        match route:
            case Read():
                return await self._reads.read(exchange, route)
            case Quote():
                return await self._reads.quote(exchange, route)
            case Add():
                return await self._writes.add(exchange, route)
            case Upsert():
                return await self._overwrites.upsert(exchange, route)
            case Update():
                return await self._overwrites.update(exchange, route)
            case Delete():
                return await self._deletes.delete(exchange, route)
            case _:
                assert isinstance(route, Harmless)
                return await self._pass_harmless(exchange, route)

    async def _pass_harmless(self, exchange: Exchange, route: Harmless) -> Reply:
        upstream, asked = self.upstream, exchange.asked
        if (
            route.spans_owners
            and exchange.client.user is not None
            and asked.place.user not in (exchange.caller().users or ())
        ):
            raise ForbiddenError(f"{route.name} tells of other users, and this key is bound to one")
        reply = await upstream.send(asked.request, exchange.headers)
        if not reply.ok:
            return reply if exchange.enforcement == "shadow" else upstream.message_of(reply)
        if route.rewrite is None:
            return reply
        # In shadow mode too: a caller who is sent around the proxy leaves nothing on the ledger.
        with upstream.understanding():
            return Reply(reply.status, route.rewrite(asked, reply.body), reply.headers)

    async def _pass_or_refuse(self, exchange: Exchange, route: Refused) -> Reply:
        request, client = exchange.asked.request, exchange.client
        if is_bound(client):
            raise ForbiddenError(f"{route.name} is closed to a key that is bound to an owner: {route.why}")
        if exchange.enforcement == "unfiltered" and route.reads:
            return await self._pass(exchange)
        if exchange.enforcement == "shadow" or self._allowed.find(request.method, request.path):
            if route.reads or request.method == "GET":
                require_read(client)
            else:
                client.require("delete" if request.method == "DELETE" else "write")
            return await self._pass(exchange)
        name = f"{request.method} {request.path[:_LONGEST_PATH_SHOWN]}" if "*" in route.name else route.name
        raise ForbiddenError(
            f"{name} is refused: {route.why}. To let it through unjudged, add it to "
            f"`upstreams.{self.upstream.name}.allow_routes`",
            code="route_refused",
        )

    async def _pass(self, exchange: Exchange) -> Reply:
        reply = await self.upstream.send(exchange.asked.request, exchange.headers, writes=True)
        return await self._reads.pass_unjudged(exchange, reply)


def _check_permission(client: Client, route: Route) -> None:
    if isinstance(route, Read | Quote):
        require_read(client)
    elif not isinstance(route, Harmless):
        client.require("delete" if isinstance(route, Delete) else "write")
    elif route.permission is not None and "unfiltered" not in client.permissions:
        client.require(route.permission)
