"""One of a connection's two sockets: read on demand for the login, and then pushed to the session."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import cast

from memsieve.upstreams.postgres import wire

# Before a login nobody may make us keep more. Postgres has the same bound on a startup packet.
LONGEST_AT_LOGIN = 10_000


class Leg(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.is_full = self.is_closed = False
        self._is_reading = True
        self._held = bytearray()
        self._changed = asyncio.Event()
        self._on_data: Callable[[bytes], None] = self._hold
        self._on_change: Callable[[], None] = self._changed.set

    @property
    def tls(self) -> ssl.SSLObject | None:
        return cast("ssl.SSLObject | None", self.transport.get_extra_info("ssl_object"))

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    async def take(self, count: int) -> bytes:
        while len(self._held) < count:
            if self.is_closed:
                raise ConnectionResetError("the connection was closed")
            self._changed.clear()
            self.read(True)
            await self._changed.wait()
        taken = bytes(self._held[:count])
        del self._held[:count]
        return taken

    async def message(self) -> bytes:
        head = await self.take(5)
        return head + await self.take(body_length(head[1:]))

    def hand_over(self, on_data: Callable[[bytes], None], on_change: Callable[[], None]) -> bytes:
        """Gives what has come and wasn't taken."""
        self._on_data, self._on_change = on_data, on_change
        return bytes(self._held)

    def read(self, wanted: bool) -> None:
        if wanted != self._is_reading and not self.transport.is_closing():
            self._is_reading = wanted
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def pause_writing(self) -> None:
        self.is_full = True

    def resume_writing(self) -> None:
        self.is_full = False
        self._on_change()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True
        self._on_change()

    def _hold(self, data: bytes) -> None:
        self._held += data
        self.read(len(self._held) <= LONGEST_AT_LOGIN)
        self._changed.set()


def body_length(field: bytes) -> int:
    length: int = wire.INT32.unpack(field)[0]
    if not 4 <= length <= LONGEST_AT_LOGIN:
        raise wire.ProtocolError(
            "a message of the login has an impossible length; is this a Postgres client?"
        )
    return length - 4


async def receive_exactly(sock: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(sock, count - len(data))):
            raise ConnectionResetError("the connection was closed")
        data += more
    return data


async def peek(sock: socket.socket) -> bytes:
    """The next byte, which stays in the socket."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(sock.fileno())
    return sock.recv(1, socket.MSG_PEEK)
