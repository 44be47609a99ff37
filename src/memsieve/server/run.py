"""Listening, serving and stopping."""

import asyncio
import gc
import math
import signal
import socket
import ssl
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvicorn

from memsieve.actions.operator_key import operator_key, operator_key_place
from memsieve.actions.registry import AnyAction
from memsieve.config.address import Address, parse_address
from memsieve.config.clients import clients_by_key
from memsieve.config.postgres import DEFAULT_LISTEN, shown_url
from memsieve.config.secrets import tls_context
from memsieve.config.settings import Settings
from memsieve.core.errors import ConfigError
from memsieve.runtime import open_runtime
from memsieve.server.access import Access
from memsieve.server.app import Application
from memsieve.server.asgi import App
from memsieve.server.connection import bounded_protocol
from memsieve.server.errors import log
from memsieve.server.monitoring import Monitor
from memsieve.server.workers import supervise
from memsieve.telemetry.board import Board, shared_folder
from memsieve.telemetry.logs import start_logging

# Longer than SDKs and load balancers keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 75
_BACKLOG = 2048
# How long a stop waits for a request that may already be on its way over an open connection.
_LAST_CALL_SECONDS = 1

Catalog = Callable[[], Sequence[AnyAction]]


class _Sockets(NamedTuple):
    http: socket.socket
    monitoring: socket.socket | None
    # Those that speak the Postgres protocol, by upstream.
    wires: dict[str, socket.socket]


def run_server(settings: Settings, catalog: Catalog) -> None:
    """Serve until SIGTERM or SIGINT. The settings must have been loaded with `serving`."""
    start_logging(settings)
    with ExitStack() as sockets:
        listener = sockets.enter_context(listen(settings.listen))
        wires = {
            name: sockets.enter_context(listen(upstream.listen or DEFAULT_LISTEN))
            for name, upstream in settings.upstreams.items()
            if upstream.kind == "pgvector"
        }
        monitoring = None
        if settings.monitoring_listen:
            monitoring = sockets.enter_context(listen(settings.monitoring_listen, "monitoring_listen"))
        work = partial(_work, settings, catalog, _Sockets(listener, monitoring, wires))
        announce = partial(_announce, settings, Address(*listener.getsockname()[:2]))
        if settings.workers == 1:
            work(None, 0, announce)
        else:
            with shared_folder() as folder:
                supervise(partial(work, folder), settings.workers, announce, sockets.close)


def listen(setting: str, name: str = "listen") -> socket.socket:
    address = parse_address(setting)
    assert address is not None
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Connections inherit this. With Nagle's algorithm, a body would wait 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except (OSError, UnicodeError) as error:
        listener.close()
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"can't listen on {address}: {cause}; choose another with `{name}`") from None
    return listener


def _announce(settings: Settings, address: Address) -> None:
    url = f"{'https' if settings.tls else 'http'}://{address}"
    lines = [f"memsieve is listening on {url}"]
    for name, upstream in settings.upstreams.items():
        shadow = " (shadow: nothing is withheld)" if upstream.enforcement == "shadow" else ""
        place = upstream.listen or DEFAULT_LISTEN if upstream.kind == "pgvector" else f"{url}/proxy/{name}"
        lines.append(f"  {upstream.kind}: {place} -> {shown_url(upstream)}{shadow}")
    lines.append(f"  ledger: {'Redis' if settings.redis_url else settings.data_dir}")
    lines.append(f"  operator's key: in {operator_key_place(settings)}")
    if settings.monitoring_listen:
        lines.append(f"  probes and metrics: http://{settings.monitoring_listen}")
    if settings.log_format == "json":
        log.info("%s", "; ".join(map(str.strip, lines)))
    else:
        print("\n".join(lines), file=sys.stderr, flush=True)


def _work(
    settings: Settings,
    catalog: Catalog,
    sockets: _Sockets,
    folder: Path | None,
    place: int,
    ready: Callable[[], None],
) -> None:
    start_logging(settings)
    serving = _serve(settings, catalog, sockets, Board(folder, place), ready)
    if sys.platform == "win32":
        asyncio.run(serving)
    else:
        import uvloop

        uvloop.run(serving)


async def _serve(
    settings: Settings, catalog: Catalog, sockets: _Sockets, board: Board, ready: Callable[[], None]
) -> None:
    access = Access(clients_by_key(settings), operator_key(settings))
    tls = tls_context(settings.tls) if settings.tls else None
    async with open_runtime(settings, serving=True) as runtime, AsyncExitStack() as serving:
        monitor = Monitor(runtime, board)
        await serving.enter_async_context(monitor.metrics.posting())
        if sockets.monitoring:
            await serving.enter_async_context(_monitoring(monitor, settings, sockets.monitoring))
        for name, wire in sockets.wires.items():
            from memsieve.upstreams.postgres.listener import Listener

            route = monitor.metrics.routes[f"postgres:{name}"]
            postgres = Listener(name, settings, runtime.tenants, runtime.firewall, runtime.books, route)
            monitor.upstreams[name] = postgres.meter
            await serving.enter_async_context(postgres.serving(wire))
        app = Application(runtime, catalog(), access, monitor)
        server = _Server(_uvicorn_config(app, settings, tls), ready, monitor.stopping)
        # uvicorn raises the signal again as it returns, which must not end us before the runtime closes.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        # What was built so far lives for good, so collections needn't walk it.
        gc.freeze()
        # By default a collection comes with about every request, and requests leave next to no cycles.
        gc.set_threshold(20_000)
        await server.serve([sockets.http])


@asynccontextmanager
async def _monitoring(monitor: Monitor, settings: Settings, listener: socket.socket) -> AsyncIterator[None]:
    """Outlasts the main server, so that liveness holds while the last requests finish."""
    config = _uvicorn_config(monitor, settings, None)
    config.timeout_graceful_shutdown = _LAST_CALL_SECONDS
    config.load()
    # `serve` would take over the signals.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        await server.shutdown([listener])


def _uvicorn_config(app: App, settings: Settings, tls: ssl.SSLContext | None) -> uvicorn.Config:
    limits = settings.limits
    longest_request = limits.request_seconds + max(limits.upstream_seconds, limits.upstream_write_seconds)
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=bounded_protocol(limits),
        ws="none",
        lifespan="off",
        workers=1,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(longest_request),
        ssl_context_factory=(lambda config, default: tls) if tls else None,
    )


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, ready: Callable[[], None], stopping: asyncio.Event) -> None:
        super().__init__(config)
        self._ready = ready
        self._stopping = stopping

    async def main_loop(self) -> None:
        self._ready()
        await super().main_loop()
        self._stopping.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn would close idle connections at once, under a request that it hasn't read yet."""
        for server in self.servers:
            server.close()
        for listener in sockets or ():
            listener.close()
        # From here on, each response says `Connection: close`.
        state, deadline = self.server_state, time.monotonic() + _LAST_CALL_SECONDS
        state.lame_duck = True
        for connection in list(state.connections):
            connection.retire(within=0)
        while time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            if not state.connections:
                break
        await super().shutdown(sockets)
