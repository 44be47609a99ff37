"""The shell of a session: it moves bytes, awaits what the session asks for, and holds back a fast sender."""

import asyncio
import logging
from collections.abc import Awaitable
from time import monotonic
from typing import Any

from memsieve.bugs import describe_bug
from memsieve.core.errors import MemsieveError
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import SqlError, report_of
from memsieve.upstreams.postgres.legs import Leg
from memsieve.upstreams.postgres.link import IDLE
from memsieve.upstreams.postgres.session import Session

log = logging.getLogger(__name__)

_BACKLOG_BYTES = 1 << 20
_HELD_MESSAGES = 200


def last_words(error: Exception) -> bytes:
    if isinstance(error, wire.ProtocolError):
        error = SqlError("08P01", str(error))
    if not isinstance(error, MemsieveError):
        log.error("a Postgres connection is closed after an %s", describe_bug(error))
        error = MemsieveError("memsieve failed, and closed the connection; see its log")
    return report_of(error, "FATAL")


class Relay:
    def __init__(self, session: Session, client: Leg, server: Leg) -> None:
        self._session = session
        self._link = session.link
        self._client = client
        self._server = server
        self._asked: Awaitable[Any] | None = None
        self._wake = asyncio.Event()
        self._is_over = self._is_stopping = False
        self._is_watchful = True

    async def run(self) -> None:
        """Until either side has gone. What the session has asked for is always awaited to its end."""
        early = self._client.hand_over(self._from_client, self._changed)
        self._from_server(self._server.hand_over(self._from_server, self._changed))
        self._from_client(early)
        while self._asked is not None or not self._is_over:
            if self._asked is None:
                self._wake.clear()
                await self._wake.wait()
                continue
            result, error, began = None, None, monotonic()
            try:
                result = await self._asked
            except Exception as failure:
                error = failure
            self._asked = None
            self._link.metering.judging += monotonic() - began
            if not self._is_over:
                try:
                    self._asked = self._session.resume(result, error)
                except Exception as fault:
                    self.end(fault)
                self._move()

    def stop(self) -> None:
        """End the connection as soon as it is between transactions."""
        self._is_stopping = self._is_watchful = True
        self._move()

    def end(self, error: Exception | None = None) -> None:
        if not self._is_over:
            self._is_over = True
            self._client.write(b"".join(self._link.to_client) + (last_words(error) if error else b""))
            self._client.transport.close()
            self._server.transport.close()
            self._wake.set()

    def _from_client(self, data: bytes) -> None:
        try:
            self._session.incoming.feed(data)
        except wire.ProtocolError as error:
            # The server's connection stays until a commit under way is recorded.
            self._client.write(last_words(error))
            self._client.transport.close()
        else:
            self._step()

    def _from_server(self, data: bytes) -> None:
        try:
            self._link.incoming.feed(data)
        except wire.ProtocolError as error:
            self.end(error)
        self._step()

    def _step(self) -> None:
        if self._asked is None and not self._is_over:
            try:
                self._asked = self._session.advance()
            except Exception as fault:
                self.end(fault)
            if self._asked is not None:
                self._wake.set()
        self._move()

    def _move(self) -> None:
        if self._is_over:
            return
        session, link, client, server = self._session, self._link, self._client, self._server
        if link.to_server:
            server.write(b"".join(link.to_server))
            link.to_server.clear()
        if link.to_client and not ((self._asked is not None or session.is_syncing) and self._more_is_due()):
            client.write(b"".join(link.to_client))
            link.to_client.clear()
        if (
            self._is_watchful
            or session.incoming.messages
            or link.incoming.messages
            or client.is_full
            or server.is_full
            or session.ended
        ):
            self._watch()

    def _changed(self) -> None:
        self._is_watchful = True
        self._step()

    def _watch(self) -> None:
        """Whether to read on, and whether to end. Most messages need neither question."""
        session, link, client, server = self._session, self._link, self._client, self._server
        takes_requests = not server.is_full and session.incoming.backlog < _BACKLOG_BYTES
        takes_answers = (client.is_closed or not client.is_full) and link.incoming.backlog < _BACKLOG_BYTES
        client.read(takes_requests)
        server.read(takes_answers)
        has_left = client.is_closed or (session.ended and not link.expected)
        is_idle = self._asked is None and link.status == IDLE and not (link.busy or link.expected)
        is_ending = has_left or server.is_closed or self._is_stopping
        self._is_watchful = is_ending or not (takes_requests and takes_answers)
        if (server.is_closed and self._asked is None) or (has_left and not session.committing):
            if link.metering.started and not has_left:
                link.metering.note_call("failed", link.metering.started)
            self.end()
        elif self._is_stopping and is_idle:
            self.end(SqlError("57P01", "memsieve is shutting down"))

    def _more_is_due(self) -> bool:
        """A write costs about as much as judging a row, so a short answer leaves in one."""
        link = self._link
        if self._asked is None and len(link.expected) != 1:
            return False
        return len(link.to_client) <= _HELD_MESSAGES and sum(map(len, link.to_client)) <= _BACKLOG_BYTES
