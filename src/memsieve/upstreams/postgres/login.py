"""A client's first messages: TLS, the startup packet, and its key as a password."""

import asyncio
import secrets
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from scramp import ScramException, ScramMechanism

from memsieve.config.secrets import tls_context
from memsieve.config.settings import Tls
from memsieve.core.callers import Client
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.dialing import CLEARTEXT, SASL, SASL_CONTINUE, SASL_FINAL, SSL_REQUEST
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.legs import Leg, body_length, peek, receive_exactly

CANCEL_REQUEST = 80877102
_GSS_REQUEST = 80877104
_TLS_HANDSHAKE = b"\x16"
_SCRAM = "SCRAM-SHA-256"


class Login:
    def __init__(self, clients: Mapping[str, Client], tls: Tls | None) -> None:
        """`clients` are by their keys."""
        self._tls = tls_context(tls) if tls else None
        self._certificate = tls and Path(tls.cert_file).read_bytes().decode("ascii", "ignore")
        if self._tls:
            self._tls.set_alpn_protocols(["postgresql"])
        # With one salt, a single proof can be tried on every key: the user's name needn't say whose it is.
        salt, mechanism = secrets.token_bytes(16), ScramMechanism(_SCRAM)
        self._verifiers = [
            (mechanism.make_auth_info(key, salt=salt), client) for key, client in clients.items()
        ]

    async def open(self, sock: socket.socket) -> tuple[Leg, bytes]:
        """The connection, and the body of its startup packet or its request to cancel."""
        loop = asyncio.get_running_loop()
        tls: ssl.SSLContext | None = None
        head = b""
        # GSS encryption may be asked for first, and then TLS.
        for _ in range(3):
            if self._tls and await peek(sock) == _TLS_HANDSHAKE:
                tls, head = self._tls, b""
                break
            head = await receive_exactly(sock, 8)
            code = wire.INT32.unpack_from(head, 4)[0]
            if code not in (SSL_REQUEST, _GSS_REQUEST):
                break
            agreed = code == SSL_REQUEST and self._tls is not None
            await loop.sock_sendall(sock, b"S" if agreed else b"N")
            if agreed:
                tls, head = self._tls, b""
                break
        # With TLS, uvloop returns a protocol of its own in place of ours.
        client = Leg()
        await loop.connect_accepted_socket(lambda: client, sock, ssl=tls)
        try:
            head = head or await client.take(8)
            return client, head[4:] + await client.take(max(body_length(head[:4]) - 4, 0))
        except BaseException:
            client.transport.close()
            raise

    async def identify(self, leg: Leg) -> Client:
        offered = [f"{_SCRAM}-PLUS", _SCRAM] if leg.tls else [_SCRAM]
        leg.write(_request(SASL, "\0".join(offered).encode() + b"\0\0"))
        reply = await _response(leg)
        chosen, at = wire.string_at(reply, 0)
        binding = ("tls-server-end-point", self._certificate) if leg.tls else None
        nonce, mechanism = secrets.token_hex(16), chosen.decode(errors="replace")
        if mechanism not in offered:
            raise wire.ProtocolError("the client chose a mechanism that wasn't offered")
        try:
            first = reply[at + 4 :].decode()
            trials: list[tuple[Any, Client]] = []
            for verifier, client in self._verifiers:
                trial = ScramMechanism(mechanism).make_server(lambda _, found=verifier: found, binding, nonce)
                # libpq leaves the name empty, which scramp refuses. The proof is over what was really sent.
                trial.set_client_first(first.replace(",n=,", ",n=-,", 1))
                trial.client_first_bare = first.split(",", 2)[2]
                challenge = trial.get_server_first()
                trials.append((trial, client))
            leg.write(_request(SASL_CONTINUE, challenge.encode()))
            proof = (await _response(leg)).decode()
        except (ScramException, UnicodeDecodeError) as error:
            raise wire.ProtocolError(f"the SCRAM exchange is malformed: {error}") from None
        for trial, client in trials:
            with suppress(ScramException):
                trial.set_client_final(proof)
                leg.write(_request(SASL_FINAL, trial.get_server_final().encode()))
                return client
        raise SqlError(
            "28P01", "password authentication failed: it is the key of none of memsieve's `clients`"
        )


def read_startup(body: bytes) -> tuple[int, dict[bytes, bytes]]:
    version = wire.INT32.unpack_from(body)[0]
    if version >> 16 != 3:
        raise SqlError("0A000", "only version 3 of the protocol is spoken")
    *parts, last, end = [b"", *body[4:].split(b"\0")]
    if last or end or len(parts) % 2 == 0:
        raise wire.ProtocolError("the startup packet is malformed")
    parameters = dict(zip(parts[1::2], parts[2::2], strict=True))
    if parameters.get(b"replication", b"off").lower() not in (b"off", b"false", b"no", b"0"):
        raise SqlError("42501", "replication can't be governed", "Connect to the database directly.")
    return version, parameters


async def ask_password(leg: Leg) -> str:
    """Only on loopback, without `clients`. A SCRAM proof is bound to its connection, and is no use here."""
    leg.write(_request(CLEARTEXT))
    return wire.string_at(await _response(leg), 0)[0].decode(errors="replace")


def _request(code: int, data: bytes = b"") -> bytes:
    return wire.message(b"R", wire.INT32.pack(code) + data)


async def _response(leg: Leg) -> bytes:
    message = await leg.message()
    if message[:1] != b"p":
        raise wire.ProtocolError("a password was expected")
    return message[5:]
