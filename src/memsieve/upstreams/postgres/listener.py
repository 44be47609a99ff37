"""The address of one pgvector upstream: each connection is logged in on both sides, and gets a session."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from memsieve.config.clients import LOCAL, clients_by_key
from memsieve.config.postgres import database_of
from memsieve.config.settings import Settings
from memsieve.core.callers import Client
from memsieve.core.errors import ConfigError
from memsieve.firewall import Pipeline
from memsieve.telemetry.meters import RouteMeter, UpstreamMeter
from memsieve.trust.books import Books
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.catalogue import Catalogue
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.dialing import RefusedError, dial, log_in, tls_context
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.legs import Leg
from memsieve.upstreams.postgres.login import CANCEL_REQUEST, Login, ask_password, read_startup
from memsieve.upstreams.postgres.metering import Metering
from memsieve.upstreams.postgres.relay import Relay, last_words
from memsieve.upstreams.postgres.session import Session

log = logging.getLogger(__name__)

# Postgres's own `max_connections` comes first. This bounds those that never get that far.
MOST_CONNECTIONS = 5000
_ACCEPT_AGAIN_SECONDS = 0.5


class Listener:
    def __init__(
        self,
        name: str,
        settings: Settings,
        tenants: Sequence[str],
        pipeline: Pipeline,
        books: Books,
        route: RouteMeter,
    ) -> None:
        self.meter = UpstreamMeter()
        self._route = route
        self._name = name
        self._limits = settings.limits
        self._upstream = upstream = settings.upstreams[name]
        self._has_clients = bool(settings.clients)
        self._tenants = upstream.tenants or tenants
        self._pipeline = pipeline
        self._books = books
        self._database = database_of(upstream)
        try:
            self._tls = tls_context(self._database)
        except OSError as error:
            raise ConfigError(f"upstreams.{name}.url: can't use its certificate files: {error}") from None
        self._login = Login(clients_by_key(settings), settings.tls)
        self._catalogue = Catalogue(upstream)
        self._connections: dict[asyncio.Task[None], Relay | None] = {}

    @asynccontextmanager
    async def serving(self, listening: socket.socket) -> AsyncIterator[None]:
        """On the way out, open transactions get `limits.request_seconds` to end."""
        listening.setblocking(False)
        accepting = asyncio.create_task(self._accept(listening))
        try:
            yield
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            listening.close()
            for task, relay in list(self._connections.items()):
                relay.stop() if relay else task.cancel()
            if self._connections:
                await asyncio.wait(self._connections, timeout=self._limits.request_seconds)
            for task in list(self._connections):
                task.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    async def _accept(self, listening: socket.socket) -> None:
        while True:
            try:
                sock, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError as error:
                log.warning("upstream %s can't accept a connection: %s", self._name, error.strerror)
                await asyncio.sleep(_ACCEPT_AGAIN_SECONDS)
                continue
            if len(self._connections) >= MOST_CONNECTIONS:
                with sock, suppress(OSError):
                    sock.send(
                        last_words(SqlError("53300", f"a worker takes {MOST_CONNECTIONS:,} connections"))
                    )
                continue
            task = asyncio.create_task(self._serve(sock))
            self._connections[task] = None
            task.add_done_callback(self._connections.pop)

    async def _serve(self, sock: socket.socket) -> None:
        legs: list[Leg] = []
        metering = Metering(self._route, self.meter)
        try:
            async with asyncio.timeout(self._limits.request_seconds):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                leg, body = await self._login.open(sock)
                legs.append(leg)
                client = await self._greet(legs, body, metering)
            if client is not None:
                desk = Desk(self._name, self._upstream, self._limits, self._pipeline, self._books, client)
                relay = Relay(Session(desk, self._catalogue, time.monotonic, metering), *legs)
                task = asyncio.current_task()
                assert task is not None
                self._connections[task] = relay
                await relay.run()
        except RefusedError as refused:
            legs[0].write(refused.report)
        except OSError:
            pass
        except Exception as error:
            words = last_words(error)
            if legs:
                legs[0].write(words)
        finally:
            for leg in legs:
                leg.transport.close()
            if not legs:
                sock.close()

    async def _greet(self, legs: list[Leg], body: bytes, metering: Metering) -> Client | None:
        """Adds the server's leg to the client's. `None` if the connection was only a request to cancel."""
        (leg,), database = legs, self._database
        if body[:4] == wire.INT32.pack(CANCEL_REQUEST):
            # The key is the server's own, so any worker can pass it on.
            legs.append(server := await dial(database, self._tls))
            server.write(wire.message(b"", body))
            # Its closing tells the client that the request has had its effect.
            await server.take(1)
            return None
        version, parameters = read_startup(body)
        client = await self._login.identify(leg) if self._has_clients else LOCAL
        if client.tenant not in self._tenants:
            raise SqlError("28000", f"tenant {client.tenant!r} is not among this upstream's `tenants`")
        # Records are filed by table, so an upstream is one database.
        if parameters.setdefault(b"database", database.name.encode()) != database.name.encode():
            raise SqlError("3D000", f"upstream {self._name!r} serves only the database {database.name!r}")
        if self._has_clients or database.password is not None or not parameters.get(b"user"):
            parameters[b"user"] = database.user.encode()
        parameters.setdefault(b"client_encoding", b"UTF8")

        async def password() -> str:
            if database.password is not None:
                return database.password
            if self._has_clients:
                fix = f"Put it in `upstreams.{self._name}.url`, or name its variable with `api_key_env`."
                raise SqlError(
                    "28P01", "the database wants a password, and a client's key is never passed on", fix
                )
            return await ask_password(leg)

        started = time.monotonic()
        try:
            async with asyncio.timeout(min(self._limits.upstream_seconds, self._limits.request_seconds / 2)):
                legs.append(server := await dial(database, self._tls))
                leg.write(b"".join(await log_in(server, version, parameters, password)))
        except RefusedError as refused:
            is_denied = wire.read_report(refused.report).get(b"C", b"").startswith(b"28")
            metering.note_call("denied" if is_denied else "failed", started)
            raise
        except OSError as error:
            metering.note_call("timeout" if isinstance(error, TimeoutError) else "unreachable", started)
            cause = error.strerror or str(error) or "it doesn't answer"
            raise SqlError("08006", f"can't reach the database of upstream {self._name!r}: {cause}") from None
        metering.note_call("ok", started)
        return client
