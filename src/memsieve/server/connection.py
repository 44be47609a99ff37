"""uvicorn's HTTP protocol, with the bounds that it lacks: a request's time to arrive, and its headers."""

import asyncio
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec import json
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from memsieve.actions.failures import ErrorBody
from memsieve.config.settings import MEBIBYTE, Limits

HEADER_BYTES = MEBIBYTE
# Up to this size, copying a body costs less than a second write.
_JOINED_BYTES = 64 << 10


class _JoiningTransport:
    """What a response is written to. It holds a head back until its small body follows."""

    cycle: RequestResponseCycle

    def __init__(self, transport: asyncio.Transport) -> None:
        self._write = transport.write
        self._held = b""
        self.close = transport.close
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        cycle = self.cycle
        if self._held:
            data, self._held = self._held + data, b""
        elif 0 < cycle.expected_content_length <= _JOINED_BYTES and cycle.scope["method"] != "HEAD":
            self._held = data
            return
        self._write(data)


class BoundedProtocol(HttpToolsProtocol):
    """A request that arrives in one piece costs no timer."""

    limits: Limits
    _deadline: asyncio.TimerHandle | None = None
    # The request that is partly here, and its bytes so far.
    _arriving: object = None
    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._joining = _JoiningTransport(transport)
        self._deadline = self.loop.call_later(self.limits.request_seconds, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._parse(data)
        cycle = self.cycle
        has_headers = cycle is not None and cycle.scope is self.scope
        if has_headers and not cycle.more_body and not cycle.response_complete:
            if self._deadline is not None:
                self._cancel_deadline()
            return
        if self._deadline is None or self._arriving is not self.scope:
            self._cancel_deadline()
            self._arriving, self._received = self.scope, 0
            self._deadline = self.loop.call_later(self.limits.request_seconds, self._time_out)
        self._received += len(data)
        if not has_headers:
            if self._received > HEADER_BYTES:
                self._refuse(431, "limit_exceeded", f"the headers are larger than {HEADER_BYTES:,} bytes")
        elif not cycle.response_complete and self._received > HEADER_BYTES + 8 * self.limits.request_bytes:
            # The body itself is counted where it is read, and chunks' framing can't come to this much.
            self._refuse(431, "limit_exceeded", "the trailers are too large")

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserError:
                break
            except HttpParserUpgrade as upgrade:
                # Java and `curl --http2` offer an upgrade, and the parser then skips the body. Decline it
                # by parsing the request again without the offer.
                method = self.parser.get_method()
                if method == b"CONNECT":
                    break
                start = b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())
                headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join((start, *headers, b"", data[upgrade.args[0] :]))
                self.parser = HttpRequestParser(self)
        return self._refuse(400, "invalid_http", "the request is not valid HTTP/1.1")

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._joining.cycle = cycle
        cycle.transport = cast(asyncio.Transport, self._joining)
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on a request that offers an upgrade."""
        return True

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    def _time_out(self) -> None:
        seconds = self.limits.request_seconds
        self._refuse(
            408,
            "request_timeout",
            f"the request took over {seconds:g} s to arrive (`limits.request_seconds`)",
        )

    def _refuse(self, status: int, code: str, message: str) -> None:
        cycle = self.cycle
        if cycle is None:
            next_in_line = True
        elif cycle.scope is self.scope:
            next_in_line = not cycle.response_started and not self.pipeline
        else:
            next_in_line = cycle.response_complete
        if next_in_line and not self.transport.is_closing():
            body = json.encode(ErrorBody(status, code, message))
            self.transport.write(
                b"%bcontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
                % (STATUS_LINE[status], len(body), body)
            )
        self.transport.close()


def bounded_protocol(limits: Limits) -> type[BoundedProtocol]:
    return type("BoundedProtocol", (BoundedProtocol,), {"limits": limits})
