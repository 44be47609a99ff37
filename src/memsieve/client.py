"""A firewall that is served elsewhere, behind the same methods as the local one."""

import asyncio
import os
from typing import Any
from urllib.parse import urlsplit

import msgspec
import urllib3

from memsieve.actions.failures import ErrorBody
from memsieve.actions.registry import AnyAction
from memsieve.core.errors import ConfigError, UnavailableError
from memsieve.library.methods import BaseFirewall
from memsieve.library.wire import decoder_of, error_from

_CONNECT_SECONDS = 5
_IDLE_CONNECTIONS = 32


class RemoteFirewall(BaseFirewall):
    """`url` is where `memsieve serve` listens, and `key` a client's or the operator's."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8700",
        key: str | None = None,
        *,
        timeout: float = 30,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self.url = _checked(url)
        self._headers = {"content-type": "application/json"}
        if key is not None:
            key = key.strip()
            if not (key and key.isascii() and key.isprintable()):
                raise ConfigError("`key` is blank, or holds characters that a header can't carry")
            self._headers["authorization"] = f"Bearer {key}"
        if not timeout > 0:
            raise ConfigError("`timeout` must be more than 0 seconds")
        self._timeout = urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout)
        self._ca_file = None if ca_file is None else os.fspath(ca_file)
        self._closed = False
        self._open()

    def close(self) -> None:
        self._closed = True
        self._pool.clear()

    def _open(self) -> None:
        self._pool = urllib3.PoolManager(maxsize=_IDLE_CONNECTIONS, ca_certs=self._ca_file)
        self._pid = os.getpid()

    def _run(self, action: AnyAction, body: bytes) -> Any:
        if self._closed:
            raise UnavailableError("this firewall is closed", code="closed")
        if self._pid != os.getpid():
            # On a connection shared with its parent, a child could read the parent's reply.
            self._open()
        try:
            reply = self._pool.urlopen(
                "POST",
                f"{self.url}{action.route}",
                body=body,
                headers=self._headers,
                timeout=self._timeout,
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError(
                f"memsieve at {self.url} gave no answer: {error}", code="unreachable"
            ) from None
        try:
            if reply.status != 200:
                raise error_from(decoder_of(ErrorBody).decode(reply.data))
            if action.output is bytes:
                return reply.data
            decoder = decoder_of(action.output)
            return decoder.decode_lines(reply.data) if action.streams else decoder.decode(reply.data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise UnavailableError(
                f"{self.url} answered {reply.status}, and not as memsieve does; check the address",
                code="reply_unreadable",
            ) from None

    async def _arun(self, action: AnyAction, body: bytes) -> Any:
        return await asyncio.to_thread(self._run, action, body)


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not set("@?#").isdisjoint(url):
        raise ConfigError("`url` must be like http://127.0.0.1:8700, with no user, query or fragment")
    return url.rstrip("/")
