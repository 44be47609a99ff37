"""The server's side of a session: each message that was sent waits in a queue for its answer.

The server answers in order. After an error it ignores everything up to the next Sync, and so do we.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar

from msgspec import Struct

from memsieve.core.errors import MemsieveError
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import Guard, SqlError, report_of, scrubbed
from memsieve.upstreams.postgres.metering import Metering
from memsieve.upstreams.postgres.plans import PRIVATE

T = TypeVar("T")
# Work that yields `None` to wait for bytes, or an awaitable for the shell to run, and is sent its result.
Steps = Generator[Awaitable[Any] | None, Any, T]
Sink = Callable[[bytes], object]

_LONGEST_REPLY = 1 << 30
_READY, _ERROR, _NOTICE, _STATUS, _NOTIFICATION = b"ZENSA"
_INTERRUPTIONS = frozenset((_ERROR, _NOTICE, _STATUS, _NOTIFICATION))
# For what memsieve runs by itself, one at a time.
ONCE = PRIVATE + b"once"
# A real error, so that the transaction is left as any error leaves it.
_FAILING = wire.parse(ONCE, b"memsieve refused a statement")
IDLE, IN_BLOCK, FAILED = b"ITE"


class Answer(Struct, frozen=True):
    """What is expected for one message."""

    # The kinds of message that complete it.
    ends: bytes
    # What takes its messages, if they aren't the client's.
    sink: Sink | None = None
    guard: Guard = Guard.NOTHING
    # Called if the message fails or is ignored.
    undo: Callable[[], object] | None = None
    # What the client is sent in place of its error.
    error: bytes | None = None


def drop(message: bytes) -> None:
    pass


PARSED, BOUND, CLOSED, DESCRIBED, EXECUTED, READY = b"1", b"2", b"3", b"Tn", b"CIs", b"Z"
RELAYED = {ends: Answer(ends) for ends in (PARSED, BOUND, CLOSED, DESCRIBED, EXECUTED, READY)}


class SkippedError(Exception):
    """The server has reported an error, so what was under way is void."""


class Link:
    def __init__(self, metering: Metering) -> None:
        self.metering = metering
        self.incoming = wire.Frames(_LONGEST_REPLY)
        self.to_server: list[bytes] = []
        self.to_client: list[bytes] = []
        self.expected: deque[Answer] = deque()
        # The transaction's state: exact at each ReadyForQuery, and foreseen in between.
        self.status = IDLE
        # Whether the server is ignoring messages until a Sync, and whether one would end anything.
        self.skipping = False
        self.busy = False
        self.errors = 0

    def send(self, message: bytes, answer: Answer) -> None:
        self.to_server.append(message)
        self.expected.append(answer)

    def close(self, what: bytes, name: bytes) -> None:
        self.send(wire.close(what, name), Answer(CLOSED, drop))

    def prepare(
        self,
        sql: bytes,
        types: bytes = b"\0\0",
        guard: Guard = Guard.ROWS,
        undo: Callable[[], object] | None = None,
    ) -> None:
        self.close(b"S", ONCE)
        self.send(wire.parse(ONCE, sql, types), Answer(PARSED, drop, guard, undo))

    def run(self, bind: wire.Bind, sink: Sink, guard: Guard = Guard.ROWS) -> None:
        """Run what was just prepared, to its end."""
        self.send(wire.bind(ONCE, ONCE, bind), Answer(BOUND, drop, guard))
        self.send(wire.execute(ONCE), Answer(EXECUTED, sink, guard))
        self.close(b"P", ONCE)

    def flush(self) -> None:
        if self.expected and self.expected[-1].ends != READY:
            self.to_server.append(wire.FLUSH)

    def settle(self) -> Steps[None]:
        """Wait until all that was sent is answered."""
        self.flush()
        while self.expected:
            yield None
        if self.skipping:
            raise SkippedError

    def fail(self, error: MemsieveError) -> Steps[None]:
        if not self.skipping:
            self.metering.note_error(error)
            self.send(_FAILING, Answer(PARSED, error=report_of(error)))
            self.flush()
        while self.expected:
            yield None

    def pump(self) -> None:
        """Hand each message that has come to whoever expects it."""
        messages, expected, relay = self.incoming.messages, self.expected, self.to_client.append
        while messages:
            message = messages.popleft()
            kind = message[0]
            if kind in _INTERRUPTIONS:
                self._interruption(message)
                continue
            if not expected:
                raise wire.ProtocolError("the server sent what nobody asked for")
            answer = expected[0]
            (answer.sink or relay)(message)
            if kind in answer.ends:
                expected.popleft()
                if kind == _READY:
                    self.status, self.skipping, self.busy = message[5], False, False

    def _interruption(self, message: bytes) -> None:
        kind, expected = message[0], self.expected
        answer = expected[0] if expected else RELAYED[READY]
        if kind == _STATUS:
            check_status(message)
        elif kind != _NOTIFICATION and answer.guard:
            message = scrubbed(message, answer.guard)
        if kind == _ERROR:
            self.errors += 1
            if answer.error is None:
                self.metering.note_report(message)
            message = answer.error or message
            if answer.ends != READY:
                self._skip()
        self.to_client.append(message)

    def _skip(self) -> None:
        self.skipping, void = True, []
        while self.expected and self.expected[0].ends != READY:
            void.append(self.expected.popleft())
        for answer in reversed(void):
            if answer.undo is not None:
                answer.undo()


def check_status(message: bytes) -> None:
    """The server must read a statement as memsieve's parser does."""
    name, value = message[5:].split(b"\0")[:2]
    if name == b"client_encoding" and value not in (b"UTF8", b"UNICODE", b"SQL_ASCII"):
        raise SqlError("0A000", "client_encoding must be UTF8")
    if name == b"standard_conforming_strings" and value != b"on":
        raise SqlError("0A000", "standard_conforming_strings must be on")
