"""The probes and the metrics: part of the main application, and all of that on `monitoring_listen`."""

import asyncio
from typing import TYPE_CHECKING

from memsieve.core.errors import MemsieveError, NotFoundError, UnavailableError
from memsieve.server.asgi import JSON, Receive, Scope, Send, respond
from memsieve.server.errors import WrongMethodError, explained, log, send_error
from memsieve.telemetry.board import Board
from memsieve.telemetry.exposition import CONTENT_TYPE
from memsieve.telemetry.metrics import Metrics
from memsieve.telemetry.tally import Tally

if TYPE_CHECKING:
    from memsieve.runtime import Runtime

MONITORING = frozenset(("/healthz", "/readyz", "/metrics"))
_OK = b'{"status":"ok"}'


class Monitor:
    def __init__(self, runtime: "Runtime", board: Board) -> None:
        self.upstreams = upstreams = {name: proxy.upstream.meter for name, proxy in runtime.proxies.items()}
        tally = Tally(upstreams, runtime.policy_meter, lambda: runtime.policy.digest, board.inherited())
        tally.watch(runtime.settings.upstreams)
        runtime.firewall.observers.append(tally.verdicts.observe)
        self.metrics = Metrics(tally, board, runtime.settings.workers, runtime.store.check)
        self.stopping = asyncio.Event()
        self._store = runtime.store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, content_type, body = scope["path"].rstrip("/"), JSON, _OK
        try:
            if path not in MONITORING:
                raise NotFoundError("this port has only /healthz, /readyz and /metrics")
            if scope["method"] not in ("GET", "HEAD"):
                raise WrongMethodError("GET, HEAD")
            if path == "/readyz":
                await self._check_ready()
            elif path == "/metrics":
                content_type, body = (b"content-type", CONTENT_TYPE), await self.metrics.scrape()
        except Exception as error:
            return await send_error(send, explained(error))
        return await respond(send, 200, (content_type,), body)

    async def _check_ready(self) -> None:
        if self.stopping.is_set():
            raise UnavailableError("memsieve is stopping", code="stopping")
        try:
            await self._store.check()
        except MemsieveError as error:
            # Anyone may ask, and the cause may name a host or a path.
            log.warning("not ready: %s", error.message)
            raise UnavailableError("the ledger can't be written; the log says why", code=error.code) from None
