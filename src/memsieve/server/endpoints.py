"""An action, served over HTTP."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

from msgspec import json

from memsieve.actions.failures import UnconfirmedError, error_body
from memsieve.actions.registry import AnyAction, Call
from memsieve.actions.requests import decode_request
from memsieve.server.access import Access
from memsieve.server.asgi import JSON, Receive, Scope, Send, begin_visit, read_body, respond
from memsieve.server.errors import explained, send_error
from memsieve.server.monitoring import Monitor

if TYPE_CHECKING:
    from memsieve.runtime import Runtime

# A stream may be endless, so a stop waits only this long for it.
_STREAM_GRACE_SECONDS = 2
_encode = json.Encoder().encode


class Endpoint:
    def __init__(self, action: AnyAction, runtime: "Runtime", access: Access, monitor: Monitor) -> None:
        self._action = action
        self._runtime = runtime
        self._access = access
        self._stopping = monitor.stopping
        self._meter = monitor.metrics.routes[action.route or ""]
        self._limits = runtime.settings.limits
        self._decoder = json.Decoder(action.input)
        self._streams = action.streams

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        action = self._action
        headers, visit = begin_visit(scope)
        try:
            client = self._access.authenticate(headers)
            # Before the body is read, so that a refusal costs nothing.
            client.require(action.permission)
            body = await read_body(headers, receive, self._limits.request_bytes)
            if not self._streams:
                visit.started = monotonic()
            request = decode_request(body or b"{}", self._decoder, self._limits.nesting)
            call = Call(action.authorize(client, request), self._runtime)
            if action.confirmation and action.awaits_confirmation(request):
                preview = await action.confirmation.preview(call, request)
                raise UnconfirmedError("nothing was changed; send it again with `confirm: true`", preview)
            if self._streams:
                await self._stream(call, request, receive, send)
                return self._meter.end(visit, 200)
            result = await cast(Awaitable[Any], action.handler(call, request))
            reply = _encode(result)
        except Exception as error:
            failure = explained(error)
            visit.error = failure.code
            self._meter.end(visit, failure.status)
            return await send_error(send, failure)
        self._meter.end(visit, 200)
        trace_id = getattr(result, "trace_id", None)
        reply_headers = (JSON, (b"x-memsieve-trace", trace_id.encode())) if trace_id else (JSON,)
        return await respond(send, 200, reply_headers, reply)

    async def _stream(self, call: Call, request: Any, receive: Receive, send: Send) -> None:
        """Send items until they end, the caller leaves or the server stops."""
        sending = asyncio.ensure_future(self._send_items(call, request, send))
        tasks = (sending, asyncio.ensure_future(_disconnect(receive)), asyncio.ensure_future(self._stop()))
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if not sending.cancelled():
            sending.result()

    async def _stop(self) -> None:
        await self._stopping.wait()
        await asyncio.sleep(_STREAM_GRACE_SECONDS)

    async def _send_items(self, call: Call, request: Any, send: Send) -> None:
        items = cast(AsyncGenerator[Any, None], self._action.handler(call, request))
        async with aclosing(items):
            # A failure before the first item still gets its own status.
            item = await anext(items, None)
            headers = [(b"content-type", self._action.media_type(request).encode())]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            try:
                while item is not None:
                    await _send_item(send, item)
                    item = await anext(items, None)
            except Exception as error:
                # Without its last chunk, no client takes the stream for complete.
                return await _send_item(send, error_body(explained(error)))
        return await send({"type": "http.response.body"})


async def _send_item(send: Send, item: object) -> None:
    chunk = item if isinstance(item, bytes) else _encode(item) + b"\n"
    await send({"type": "http.response.body", "body": chunk, "more_body": True})
    # Sending seldom waits, and other requests need their turn.
    await asyncio.sleep(0)


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
