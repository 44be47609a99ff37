"""The ASGI application. The proxy's requests are handled here, before any router; the rest go to Litestar."""

from collections.abc import Sequence
from time import monotonic
from typing import cast

from memsieve.actions.registry import AnyAction
from memsieve.config.clients import LOCAL
from memsieve.core.errors import MemsieveError, NotFoundError, UnavailableError
from memsieve.runtime import Runtime
from memsieve.server.access import KEY_HEADERS, Access
from memsieve.server.api import build_api
from memsieve.server.asgi import App, Receive, Scope, Send, begin_visit, read_body, respond
from memsieve.server.errors import explained, send_error
from memsieve.server.monitoring import MONITORING, Monitor
from memsieve.telemetry.visits import Visit
from memsieve.upstreams.messages import Request

_PROXY = b"/proxy/"
# A path is the caller's text, so it is a label only if it is a known route.
_OTHER_ROUTE = "(other)"


class Application:
    def __init__(
        self, runtime: Runtime, actions: Sequence[AnyAction], access: Access, monitor: Monitor
    ) -> None:
        self._api = cast(App, build_api(runtime, actions, access, monitor))
        self._proxies = {name.encode(): proxy for name, proxy in runtime.proxies.items()}
        self._monitor = monitor
        self._meters = monitor.metrics.routes
        self._proxy_meters = {name: self._meters[f"/proxy/{name.decode()}"] for name in self._proxies}
        self._access = access
        self._limits = runtime.settings.limits
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._in_flight += 1
        try:
            if scope["raw_path"].startswith(_PROXY):
                await self._proxy(scope, receive, send)
            elif scope["path"].rstrip("/") in MONITORING:
                await self._monitor(scope, receive, send)
            elif self._in_flight <= self._limits.in_flight:
                await self._api(scope, receive, send)
            else:
                await self._refuse(send, scope["path"], self._overloaded())
        finally:
            self._in_flight -= 1

    async def _proxy(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, _, path = scope["raw_path"][len(_PROXY) :].partition(b"/")
        proxy = self._proxies.get(name)
        headers, visit = begin_visit(scope)
        try:
            if self._in_flight > self._limits.in_flight:
                raise self._overloaded()
            client = self._access.authenticate(headers)
            if proxy is None:
                raise NotFoundError("no upstream has this name; use /proxy/NAME with a name from `upstreams`")
            if client is not LOCAL:
                # A key of memsieve's own never reaches a store.
                for header in KEY_HEADERS:
                    headers.pop(header, None)
            body = await read_body(headers, receive, self._limits.request_bytes)
            visit.started = monotonic()
            decoded = {key.decode(): value.decode("utf-8", "replace") for key, value in headers.items()}
            request = Request(
                scope["method"],
                "/" + path.decode(),
                scope["query_string"].decode("latin-1"),
                decoded,
                body,
                f"{scope['scheme']}://{decoded.get('host', 'localhost')}/proxy/{name.decode()}",
            )
            reply = await proxy.handle(request, client)
        except Exception as error:
            if proxy is None:
                return await self._refuse(send, _OTHER_ROUTE, explained(error))
            reply = proxy.error_reply(explained(error))
        self._proxy_meters[name].end(visit, reply.status)
        reply_headers = [(key.encode(), value.encode()) for key, value in reply.headers]
        return await respond(send, reply.status, reply_headers, reply.body)

    async def _refuse(self, send: Send, path: str, error: MemsieveError) -> None:
        self._meters[path if path in self._meters else _OTHER_ROUTE].end(
            Visit(error=error.code), error.status
        )
        await send_error(send, error)

    def _overloaded(self) -> UnavailableError:
        message = f"{self._limits.in_flight} requests are in flight already (`limits.in_flight`); try again"
        return UnavailableError(message, code="overloaded")
