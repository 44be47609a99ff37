"""A closed-loop load generator. It replays ready-made bytes, so it leaves the cores to what is measured."""

import asyncio
import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httptools
import uvloop

from benchmarks.harness.texts import freshen

PATIENCE_SECONDS = 120
_numbers = itertools.count()


class BenchmarkError(Exception):
    pass


@dataclass
class Run:
    latencies: list[float] = field(default_factory=list)
    # The last reply on each connection.
    samples: list[bytes] = field(default_factory=list)


def posts(url: str, bodies: list, headers: dict[str, str]) -> Iterator[bytes]:
    """The bodies as JSON requests, in turn and without end."""
    parts = urlsplit(url)
    fixed = {"Host": parts.netloc, "Content-Type": "application/json", **headers}
    path = f"{parts.path}?{parts.query}" if parts.query else parts.path
    head = f"POST {path} HTTP/1.1\r\n" + "".join(f"{key}: {value}\r\n" for key, value in fixed.items())
    encoded = [json.dumps(body).encode() for body in bodies]
    ready = [b"%bContent-Length: %d\r\n\r\n%b" % (head.encode(), len(body), body) for body in encoded]
    return (freshen(request, next(_numbers)) for request in itertools.cycle(ready))


def drive(url: str, requests: Iterator[bytes], connections: int, seconds: float) -> Run:
    """Keep one request in flight on each connection. Any status but 200 ends the benchmark."""
    return uvloop.run(_drive(urlsplit(url).port, requests, connections, seconds))


async def _drive(port: int, requests: Iterator[bytes], connections: int, seconds: float) -> Run:
    run, loop = Run(), asyncio.get_running_loop()
    opened = [
        await loop.create_connection(lambda: _Connection(requests, run), "127.0.0.1", port)
        for _ in range(connections)
    ]
    deadline = time.perf_counter() + seconds
    try:
        async with asyncio.timeout(seconds + PATIENCE_SECONDS):
            faults = await asyncio.gather(*(connection.start(deadline) for _, connection in opened))
    finally:
        for transport, _ in opened:
            transport.close()
    if fault := next(filter(None, faults), None):
        raise BenchmarkError(fault)
    return run


class _Connection(asyncio.Protocol):
    def __init__(self, requests: Iterator[bytes], run: Run) -> None:
        self._requests, self._run = requests, run
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)
        self._fault = asyncio.get_running_loop().create_future()

    def start(self, deadline: float) -> asyncio.Future:
        self._deadline = deadline
        self._send()
        return self._fault

    def connection_made(self, transport) -> None:
        self._transport = transport

    def connection_lost(self, error) -> None:
        if not self._fault.done():
            self._fault.set_result(f"the server closed the connection ({error})")

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        now = time.perf_counter()
        self._run.latencies.append(now - self._sent)
        if (status := self._parser.get_status_code()) != 200:
            self._fault.set_result(f"the server answered {status}: {b''.join(self._chunks)[:300]!r}")
        elif now < self._deadline:
            self._send()
        else:
            self._run.samples.append(b"".join(self._chunks))
            self._fault.set_result(None)

    def _send(self) -> None:
        request = next(self._requests)
        self._chunks.clear()
        self._sent = time.perf_counter()
        self._transport.write(request)
