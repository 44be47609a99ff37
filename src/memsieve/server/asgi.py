"""Reading a request and sending a reply, straight on ASGI."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from memsieve.core.errors import CallerError, LimitError
from memsieve.telemetry.traceparent import take_traceparent
from memsieve.telemetry.visits import VISIT, Visit

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = dict[bytes, bytes]

JSON = (b"content-type", b"application/json")


def begin_visit(scope: Scope) -> tuple[Headers, Visit]:
    """Each request has a task of its own, so what it calls from here on sees this visit."""
    headers = dict(scope["headers"])
    visit = Visit(take_traceparent(headers, scope["headers"]))
    VISIT.set(visit)
    return headers, visit


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
        raise CallerError(
            "a compressed request body isn't accepted; send it without Content-Encoding",
            code="unsupported_encoding",
            status=415,
        )
    # The HTTP parser has already refused a length that isn't a number.
    length = headers.get(b"content-length")
    if length is None:
        if b"transfer-encoding" not in headers:
            return b""
    elif int(length.lstrip(b"0") or 0) > limit:
        raise _too_large(limit)
    chunks: list[bytes] = []
    size = 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise CallerError("the connection closed before the whole body had arrived")
        chunks.append(message["body"])
        size += len(message["body"])
        if size > limit:
            raise _too_large(limit)
        if not message["more_body"]:
            return b"".join(chunks)


def _too_large(limit: int) -> LimitError:
    return LimitError(f"the request body is larger than {limit:,} bytes (`limits.request_bytes`)")


async def respond(send: Send, status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> None:
    framed = headers if status in (204, 304) else [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": framed})
    await send({"type": "http.response.body", "body": body})
