"""Listening, serving and stopping."""

import asyncio
import gc
import logging
import math
import signal
import socket
import ssl
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from functools import partial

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
from memsieve.server.connection import bounded_protocol
from memsieve.server.workers import supervise

# Longer than SDKs and load balancers keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 75
_BACKLOG = 2048
# How long a stop waits for a request that may already be on its way over an open connection.
_LAST_CALL_SECONDS = 1

Catalog = Callable[[], Sequence[AnyAction]]
# The sockets that speak the Postgres protocol, by upstream.
Wires = dict[str, socket.socket]


def run_server(settings: Settings, catalog: Catalog) -> None:
    """Serve until SIGTERM or SIGINT. The settings must have been loaded with `serving`."""
    _log_to_stderr()
    with ExitStack() as sockets:
        listener = sockets.enter_context(listen(settings.listen))
        wires = {
            name: sockets.enter_context(listen(upstream.listen or DEFAULT_LISTEN))
            for name, upstream in settings.upstreams.items()
            if upstream.kind == "pgvector"
        }
        work = partial(_work, settings, catalog, listener, wires)
        announce = partial(_announce, settings, Address(*listener.getsockname()[:2]))
        if settings.workers == 1:
            work(announce)
        else:
            supervise(work, settings.workers, announce, sockets.close)


def listen(setting: str) -> socket.socket:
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
        raise ConfigError(f"can't listen on {address}: {cause}; choose another with `listen`") from None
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
    print("\n".join(lines), file=sys.stderr, flush=True)


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("memsieve").setLevel(logging.INFO)
    # Its warnings are of callers' mistakes, which the caller is told of.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)


def _work(
    settings: Settings, catalog: Catalog, listener: socket.socket, wires: Wires, ready: Callable[[], None]
) -> None:
    _log_to_stderr()
    if sys.platform == "win32":
        asyncio.run(_serve(settings, catalog, listener, wires, ready))
    else:
        import uvloop

        uvloop.run(_serve(settings, catalog, listener, wires, ready))


async def _serve(
    settings: Settings, catalog: Catalog, listener: socket.socket, wires: Wires, ready: Callable[[], None]
) -> None:
    access = Access(clients_by_key(settings), operator_key(settings))
    tls = tls_context(settings.tls) if settings.tls else None
    async with open_runtime(settings, serving=True) as runtime, AsyncExitStack() as serving:
        for name, wire in wires.items():
            from memsieve.upstreams.postgres.listener import Listener

            postgres = Listener(name, settings, runtime.tenants, runtime.firewall, runtime.books)
            await serving.enter_async_context(postgres.serving(wire))
        app = Application(runtime, catalog(), access)
        server = _Server(_uvicorn_config(app, settings, tls), ready, app.stopping)
        # uvicorn raises the signal again as it returns, which must not end us before the runtime closes.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        # What was built so far lives for good, so collections needn't walk it.
        gc.freeze()
        await server.serve([listener])


def _uvicorn_config(app: Application, settings: Settings, tls: ssl.SSLContext | None) -> uvicorn.Config:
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
