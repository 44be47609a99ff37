"""Calling an upstream. The only module that knows the HTTP client."""

import asyncio
from datetime import timedelta
from functools import cached_property
from urllib.parse import urlsplit

from pyreqwest import exceptions
from pyreqwest.client import Client, ClientBuilder

from memsieve.config.settings import Limits
from memsieve.core.errors import CallerError, UpstreamError
from memsieve.upstreams.messages import Reply, Request

_CONNECT_SECONDS = 10
# Shorter than the five seconds after which uvicorn, and so a self-hosted store, drops an idle connection.
_IDLE_SECONDS = 4
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Nothing else of a reply's headers is passed on: they could describe, or carry, what was withheld.
_KEPT_HEADERS = (
    "content-type",
    "retry-after",
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
    "x-pinecone-request-id",
    "x-pinecone-request-lsn",
    "x-pinecone-max-indexed-lsn",
    "zep-next-cursor",
)


class UnreachableError(UpstreamError):
    """The request certainly never arrived."""

    code = "upstream_unreachable"


class Connection:
    def __init__(self, name: str, url: str, limits: Limits) -> None:
        self._name = name
        self._url = url.rstrip("/")
        self._limits = limits
        self._write_timeout = timedelta(seconds=limits.upstream_write_seconds)

    @cached_property
    def _client(self) -> Client:
        # Made on first use: once a process has one, its forked children can have none.
        url, limits = self._url, self._limits
        builder = (
            ClientBuilder()
            .follow_redirects(False)
            .timeout(timedelta(seconds=limits.upstream_seconds))
            .connect_timeout(timedelta(seconds=_CONNECT_SECONDS))
            .pool_idle_timeout(timedelta(seconds=_IDLE_SECONDS if url.startswith("http:") else 50))
        )
        return (builder.no_proxy() if urlsplit(url).hostname in _LOOPBACK else builder).build()

    async def send(
        self, request: Request, headers: dict[str, str], *, writes: bool = False, url: str = ""
    ) -> Reply:
        """The reply, decompressed. A redirect is an error: it would lead around the proxy."""
        url = url or self._url + request.path
        if request.query:
            url = f"{url}?{request.query}"
        try:
            builder = self._client.request(request.method, url).headers(headers)
            if request.body:
                builder = builder.body_bytes(request.body)
            if writes:
                builder = builder.timeout(self._write_timeout)
            async with builder.build_streamed() as response:
                status = response.status
                if 300 <= status < 400:
                    raise self._error(
                        f"answered with a redirect ({status}); set its `url` to the final address"
                    )
                body, reader = bytearray(), response.body_reader
                while (chunk := await reader.read_chunk()) is not None:
                    body += chunk
                    if len(body) > self._limits.reply_bytes:
                        raise self._error(
                            f"sent more than the {self._limits.reply_bytes:,} of `limits.reply_bytes`"
                        )
                kept = [(name, value) for name in _KEPT_HEADERS if (value := response.get_header(name))]
                return Reply(status, bytes(body), kept)
        except exceptions.RequestError as error:
            raise self._explain(error, writes) from None
        except ValueError:
            raise CallerError("the request's address or one of its headers can't be sent on") from None
        finally:
            # pyreqwest swallows a cancellation that comes just as it finishes.
            if (task := asyncio.current_task()) is not None and task.cancelling():
                raise asyncio.CancelledError

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.close()

    def _error(self, what: str, status: int | None = None) -> UpstreamError:
        return UpstreamError(f"upstream {self._name!r} {what}", status=status)

    def _explain(self, error: exceptions.RequestError, writes: bool) -> UpstreamError:
        # The innermost cause is the telling one, and unlike the outer ones it has no URL with a query in it.
        causes = [cause["message"] for cause in error.details["causes"] or ()] or [type(error).__name__]
        # pyreqwest's `ConnectError` also covers a request that was sent and never answered.
        if "client error (Connect)" in causes:
            return UnreachableError(f"upstream {self._name!r} can't be reached: {causes[-1]}")
        if isinstance(error, exceptions.RequestTimeoutError):
            setting = "upstream_write_seconds" if writes else "upstream_seconds"
            return self._error(
                f"didn't answer in {getattr(self._limits, setting):g} s (`limits.{setting}`)", 504
            )
        return self._error(f"broke off its reply: {causes[-1]}")
