"""Just enough ASGI to put a table of blocking handlers on a loopback port.

Paths match to the letter, as they do on Mem0's servers: a proxy that loses a final slash must fail here too.
"""

import asyncio
import gzip
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

import msgspec
import uvicorn

Json = dict[str, Any]
# Keys read `GET /memories/{}`. A handler gets the call, then the part of the path under each `{}`.
Routes = Mapping[str, Callable[..., Any]]
Shape = TypeVar("Shape")

_SHORTEST_COMPRESSED = 200


class HttpError(Exception):
    def __init__(self, status: int, **body: Any) -> None:
        super().__init__(status, body)
        self.status, self.body = status, body


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query_string: str
    headers: dict[str, str]
    body: bytes

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.query_string))

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    def body_as(self, shape: type[Shape]) -> Shape:
        return msgspec.json.decode(self.body, type=shape)

    def query_as(self, shape: type[Shape]) -> Shape:
        return msgspec.convert(self.query, shape, strict=False)


def dispatch(routes: Routes, call: Call) -> Any:
    for route, handler in routes.items():
        if found := re.fullmatch(route.replace("{}", "([^/]+)"), f"{call.method} {call.path}"):
            return handler(call, *map(unquote, found.groups()))
    raise HttpError(404, detail="Not Found")


class JsonServer:
    """Serves `answer` from a thread. What it returns is sent as JSON, with gzip if the caller takes that."""

    def __init__(self, answer: Callable[[Call], Any]) -> None:
        self._answer = answer
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._serve, interface="asgi3", lifespan="off", log_config=None, ws="none", timeout_keep_alive=600
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def start(self) -> None:
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.01)

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        body, more = bytearray(), True
        while more:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        path, query = scope["raw_path"].decode(), scope["query_string"].decode()
        call = Call(scope["method"], path, query, headers, bytes(body))
        try:
            status, content = 200, await asyncio.to_thread(self._answer, call)
        except HttpError as error:
            status, content = error.status, error.body
        reply, head = msgspec.json.encode(content), [(b"content-type", b"application/json")]
        if "gzip" in headers.get("accept-encoding", "") and len(reply) >= _SHORTEST_COMPRESSED:
            reply = gzip.compress(reply, 1)
            head.append((b"content-encoding", b"gzip"))
        head.append((b"content-length", b"%d" % len(reply)))
        await send({"type": "http.response.start", "status": status, "headers": head})
        await send({"type": "http.response.body", "body": reply})
