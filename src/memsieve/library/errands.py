"""The generic proxy before a store that is an object in this process, and has no address.

The proxy runs on the firewall's loop. Each request that it would send goes back to the caller as an errand,
so that the store is only ever used from the caller's own thread or loop.
"""

import asyncio
import queue
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import msgspec

from memsieve.config.settings import UpstreamSettings
from memsieve.library.local import Firewall
from memsieve.library.wire import as_builtin
from memsieve.runtime import Runtime
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.proxy import Proxy
from memsieve.upstreams.routes import StoreKind
from memsieve.upstreams.upstream import Upstream

# `None` says that the proxy has its answer.
Errand = tuple[Request, Future[Reply]] | None

# As after a time-out, the store may still be at work.
_ABANDONED = Reply(504, b"{}")
_trip: ContextVar["Trip"] = ContextVar("trip")
_encode = msgspec.json.Encoder(enc_hook=as_builtin).encode


class _NearbyUpstream(Upstream):
    async def send(self, request: Request, headers: dict[str, str], *, writes: bool = False) -> Reply:
        return await _trip.get().ask(request)


class NearbyProxy:
    def __init__(self, firewall: Firewall, name: str, settings: UpstreamSettings, kind: StoreKind) -> None:
        self.firewall = firewall
        self._name = name
        self._settings = settings
        self._kind = kind
        self._built: tuple[Runtime, Proxy] | None = None

    async def handle(self, runtime: Runtime, request: Request) -> Reply:
        client = self.firewall.client
        # A forked child has a runtime of its own.
        if self._built is None or self._built[0] is not runtime:
            upstream = _NearbyUpstream(
                self._name, self._settings, self._kind, runtime.settings.limits, forwards_keys=False
            )
            tenants = self._settings.tenants or [client.tenant]
            self._built = runtime, Proxy(upstream, tenants, runtime.firewall, runtime.books)
        return await self._built[1].handle(request, client)


class Trip:
    """One request through the proxy. `perform` makes the store's own call for an errand."""

    def __init__(self, proxy: NearbyProxy, request: Request) -> None:
        self._proxy = proxy
        self._request = request
        self._abandoned: Future[Reply] = Future()
        self._failure: Exception | None = None

    def run(self, perform: Callable[[Request], Any]) -> Reply:
        errands: queue.SimpleQueue[Errand] = queue.SimpleQueue()
        answer = self._begin(errands.put)
        try:
            while errand := errands.get():
                try:
                    reply = Reply(200, _encode(perform(errand[0])))
                except Exception as error:
                    reply = self._failed(error)
                errand[1].set_result(reply)
        finally:
            self._abandoned.set_result(_ABANDONED)
        return self._end(answer)

    async def arun(self, perform: Callable[[Request], Awaitable[Any]]) -> Reply:
        errands: asyncio.Queue[Errand] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def post(errand: Errand) -> None:
            # The caller may have left, and its loop closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(errands.put_nowait, errand)

        answer = self._begin(post)
        try:
            while errand := await errands.get():
                try:
                    reply = Reply(200, _encode(await perform(errand[0])))
                except Exception as error:
                    reply = self._failed(error)
                errand[1].set_result(reply)
        finally:
            self._abandoned.set_result(_ABANDONED)
        return self._end(answer)

    async def ask(self, request: Request) -> Reply:
        reply: Future[Reply] = Future()
        self._post((request, reply))
        waits = asyncio.wrap_future(reply), asyncio.wrap_future(self._abandoned)
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        return reply.result() if reply.done() else _ABANDONED

    def _begin(self, post: Callable[[Errand], None]) -> Future[Reply]:
        async def job(runtime: Runtime) -> Reply:
            _trip.set(self)
            return await self._proxy.handle(runtime, self._request)

        self._post = post
        answer = self._proxy.firewall.submit(job)
        answer.add_done_callback(lambda _: post(None))
        return answer

    def _failed(self, error: Exception) -> Reply:
        self._failure = error
        return Reply(400 if isinstance(error, ValueError) else 500, b"{}")

    def _end(self, answer: Future[Reply]) -> Reply:
        reply = answer.result()
        if self._failure is not None and not reply.ok:
            raise self._failure
        return reply
