"""The ASGI application. The proxy's requests are handled here, before any router; the rest go to Litestar."""

import asyncio
from collections.abc import Sequence
from typing import cast

from memsieve.actions.registry import AnyAction
from memsieve.config.clients import LOCAL
from memsieve.core.errors import NotFoundError, UnavailableError
from memsieve.runtime import Runtime
from memsieve.server.access import KEY_HEADERS, Access
from memsieve.server.api import PROBES, build_api
from memsieve.server.asgi import App, Receive, Scope, Send, read_body, respond
from memsieve.server.errors import explained, send_error
from memsieve.upstreams.messages import Request

_PROXY = b"/proxy/"


class Application:
    def __init__(self, runtime: Runtime, actions: Sequence[AnyAction], access: Access) -> None:
        self.stopping = asyncio.Event()
        self._api = cast(App, build_api(runtime, actions, access, self.stopping))
        self._proxies = {name.encode(): proxy for name, proxy in runtime.proxies.items()}
        self._access = access
        self._limits = runtime.settings.limits
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._in_flight += 1
        try:
            if scope["raw_path"].startswith(_PROXY):
                await self._proxy(scope, receive, send)
            elif self._in_flight <= self._limits.in_flight or scope["path"] in PROBES:
                await self._api(scope, receive, send)
            else:
                await send_error(send, self._overloaded())
        finally:
            self._in_flight -= 1

    async def _proxy(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, _, path = scope["raw_path"][len(_PROXY) :].partition(b"/")
        proxy = self._proxies.get(name)
        headers = dict(scope["headers"])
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
                return await send_error(send, explained(error))
            reply = proxy.error_reply(explained(error))
        reply_headers = [(key.encode(), value.encode()) for key, value in reply.headers]
        return await respond(send, reply.status, reply_headers, reply.body)

    def _overloaded(self) -> UnavailableError:
        message = f"{self._limits.in_flight} requests are in flight already (`limits.in_flight`); try again"
        return UnavailableError(message, code="overloaded")
