"""Reaching the database: its address, TLS as libpq's `sslmode` has it, and the login."""

import asyncio
import hashlib
import socket
import ssl
from collections.abc import Awaitable, Callable

from scramp import ScramClient, ScramException

from memsieve.config.postgres import Database
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.legs import Leg, receive_exactly
from memsieve.upstreams.postgres.link import check_status

SSL_REQUEST = 80877103
OK, CLEARTEXT, MD5, SASL, SASL_CONTINUE, SASL_FINAL = 0, 3, 5, 10, 11, 12


class RefusedError(Exception):
    """The server said no to a login. The client gets the server's own report."""

    def __init__(self, report: bytes) -> None:
        self.report = report


def tls_context(database: Database) -> ssl.SSLContext | None:
    if database.sslmode == "disable":
        return None
    root = None if database.sslrootcert == "system" else database.sslrootcert
    context = ssl.create_default_context(cafile=root)
    context.check_hostname = database.sslmode == "verify-full"
    if not database.sslmode.startswith("verify") and database.sslrootcert is None:
        context.verify_mode = ssl.CERT_NONE
    if database.sslcert:
        context.load_cert_chain(database.sslcert, database.sslkey, password="")
    return context


async def dial(database: Database, tls: ssl.SSLContext | None) -> Leg:
    loop = asyncio.get_running_loop()
    sock = await _connect(database)
    try:
        if tls is not None:
            await loop.sock_sendall(sock, wire.INT32.pack(8) + wire.INT32.pack(SSL_REQUEST))
            # One byte and no more: what follows it in the clear must never count as encrypted.
            if await receive_exactly(sock, 1) != b"S":
                if database.sslmode not in ("allow", "prefer"):
                    raise SqlError(
                        "08001", f"the database offers no TLS, and `sslmode` is {database.sslmode}"
                    )
                tls = None
        name = None if tls is None else database.host
        return (await loop.create_connection(Leg, sock=sock, ssl=tls, server_hostname=name))[1]
    except BaseException:
        sock.close()
        raise


async def log_in(
    server: Leg, version: int, parameters: dict[bytes, bytes], password: Callable[[], Awaitable[str]]
) -> list[bytes]:
    """The messages that the client is to get, up to the first ReadyForQuery."""
    body = wire.INT32.pack(version) + b"".join(b"%b\0%b\0" % pair for pair in parameters.items()) + b"\0"
    server.write(wire.message(b"", body))
    greeting: list[bytes] = []
    scram, proven = None, False
    while not greeting or greeting[-1][:1] != b"Z":
        message = await server.message()
        kind, data = message[:1], message[9:]
        code = wire.INT32.unpack_from(message, 5)[0] if kind == b"R" else None
        try:
            if kind == b"E":
                raise RefusedError(message)
            if code is None or (code == OK and (scram is None or proven)):
                if kind == b"S":
                    check_status(message)
                greeting.append(message)
            elif code == CLEARTEXT:
                server.write(wire.message(b"p", (await password()).encode() + b"\0"))
            elif code == MD5:
                inner = hashlib.md5((await password()).encode() + parameters[b"user"]).hexdigest().encode()
                server.write(wire.message(b"p", b"md5%b\0" % hashlib.md5(inner + data).hexdigest().encode()))
            elif code == SASL:
                offered = data.decode().rstrip("\0").split("\0")
                can_bind = server.tls is not None and "SCRAM-SHA-256-PLUS" in offered
                binding = ("tls-server-end-point", server.tls) if can_bind else None
                scram = ScramClient(offered, "memsieve", await password(), channel_binding=binding)
                first = scram.get_client_first().encode()
                name = scram.mechanism_name.encode()
                server.write(wire.message(b"p", name + b"\0" + wire.INT32.pack(len(first)) + first))
            elif code == SASL_CONTINUE and scram is not None:
                scram.set_server_first(data.decode())
                server.write(wire.message(b"p", (await asyncio.to_thread(scram.get_client_final)).encode()))
            elif code == SASL_FINAL and scram is not None:
                scram.set_server_final(data.decode())
                proven = True
            else:
                raise SqlError("28000", "the database wants a login other than by password or certificate")
        except ScramException as error:
            raise SqlError("28000", f"the login at the database failed: {error}") from None
    return greeting


async def _connect(database: Database) -> socket.socket:
    loop = asyncio.get_running_loop()
    failure = OSError("the name has no address")
    for family, kind, protocol, _, address in await loop.getaddrinfo(
        database.host, database.port, type=socket.SOCK_STREAM
    ):
        sock = socket.socket(family, kind, protocol)
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            await loop.sock_connect(sock, address)
        except BaseException as error:
            sock.close()
            if not isinstance(error, OSError):
                raise
            failure = error
        else:
            return sock
    raise failure
