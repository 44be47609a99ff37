"""One connection after its login, as a state machine: bytes and results go in, bytes and requests come out.

Its laws:
- A statement is planned each time it is bound or sent. Only a passed one runs as the client wrote it.
- Rows with hidden columns come only through private names, so a name that we don't know gives nothing.
- Nothing that follows a Sync is looked at until the server has answered it. Up to a Sync, a failure voids all
  that comes after it, so what we have assumed of those messages is either true or undone.
"""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from memsieve.core.errors import MemsieveError
from memsieve.upstreams.postgres import syntax, wire
from memsieve.upstreams.postgres.catalogue import Catalogue
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.executor import Executor, assign, no_statement, public
from memsieve.upstreams.postgres.faults import refusal
from memsieve.upstreams.postgres.link import (
    BOUND,
    CLOSED,
    DESCRIBED,
    EXECUTED,
    IDLE,
    PARSED,
    READY,
    RELAYED,
    Answer,
    Link,
    SkippedError,
    Steps,
    drop,
)
from memsieve.upstreams.postgres.lookups import Lookups
from memsieve.upstreams.postgres.metering import Metering
from memsieve.upstreams.postgres.plans import CONTROL, PASS, Plan, private_name
from memsieve.upstreams.postgres.portals import Prepared

_QUERY, _PARSE, _BIND, _DESCRIBE, _EXECUTE, _CLOSE, _SYNC, _FLUSH, _CALL, _TERMINATE = b"QPBDECSHFX"
# The server ignores these outside a COPY: they may have crossed its error.
_COPY_MESSAGES = b"dcf"
# Drivers send these with nearly every statement, so they are known without being read.
_USUAL = {wire.describe(b"P", b""): RELAYED[DESCRIBED], wire.execute(b""): RELAYED[EXECUTED]}


class Session:
    def __init__(
        self, desk: Desk, catalogue: Catalogue, clock: Callable[[], float], metering: Metering
    ) -> None:
        self.incoming = wire.Frames(desk.limits.request_bytes)
        self.link = link = Link(metering)
        self.ended = self.is_syncing = False
        self._lookups = Lookups(link, catalogue, clock)
        self._executor = Executor(link, desk, self._lookups, self.incoming)
        self._steps = self._serve()

    @property
    def committing(self) -> bool:
        return self._executor.transaction.committing

    def advance(self) -> Awaitable[Any] | None:
        """Go as far as the bytes allow. What this returns must be awaited, and `resume` called next.

        Any error that it raises ends the connection.
        """
        if self.link.incoming.messages:
            self.link.pump()
        return self._steps.send(None)

    def resume(self, result: Any, error: Exception | None = None) -> Awaitable[Any] | None:
        # The server's later messages must not overtake the rows that were being judged.
        asked = self._steps.send(result) if error is None else self._steps.throw(error)
        return asked or self.advance()

    def _serve(self) -> Steps[None]:
        link, messages, executor = self.link, self.incoming.messages, self._executor
        metering = link.metering
        while True:
            while not messages or self.ended:
                yield None
            message = messages.popleft()
            kind = message[0]
            if not metering.started and kind != _TERMINATE:
                metering.started = monotonic()
            if kind in b"DE" and message in _USUAL and not (executor.portals or link.skipping):
                link.send(message, _USUAL[message])
            elif kind == _SYNC and executor.transaction.changes:
                yield from self._sync()
            elif kind == _SYNC or (kind == _QUERY and self._is_passed_at_once(message)):
                link.send(message, RELAYED[READY])
                while link.expected:
                    self.is_syncing = kind == _SYNC
                    yield None
                self.is_syncing = False
                self._end_request()
            elif kind == _TERMINATE:
                link.to_server.append(message)
                self.ended = True
            elif kind not in b"QPBDECHFdcf":
                raise wire.ProtocolError("a message is of an unknown kind")
            elif link.skipping or kind in _COPY_MESSAGES:
                pass
            elif kind in (_QUERY, _CALL):
                yield from self._simple(message)
            else:
                try:
                    if (steps := self._extended(message)) is not None:
                        yield from steps
                except SkippedError:
                    pass
                except MemsieveError as error:
                    yield from link.fail(error)

    def _is_passed_at_once(self, message: bytes) -> bool:
        """The short way, for a Query that was read before and whose plan still holds."""
        link, executor = self.link, self._executor
        found = syntax.recall(message[5:-1])
        if found is None or len(found) != 1 or message[-1] or link.expected or link.skipping:
            return False
        if executor.transaction.changes or self._lookups.known(found[0].shape) is not PASS:
            return False
        executor.statements.pop(b"", None)
        executor.portals.pop(b"", None)
        return True

    def _sync(self) -> Steps[None]:
        link, transaction = self.link, self._executor.transaction
        answered = False
        try:
            answered = yield from transaction.sync()
        except SkippedError:
            pass
        except MemsieveError as error:
            yield from link.fail(error)
        if not answered:
            link.send(wire.SYNC, RELAYED[READY])
        self.is_syncing = True
        while link.expected:
            yield None
        self.is_syncing = False
        self._end_request()

    def _end_request(self) -> None:
        self.link.metering.end_request()
        if self.link.status == IDLE:
            self._executor.end_transaction()

    def _simple(self, message: bytes) -> Steps[None]:
        link, executor = self.link, self._executor
        try:
            if link.expected:
                yield from link.settle()
        except SkippedError:
            return
        executor.statements.pop(b"", None)
        executor.portals.pop(b"", None)
        try:
            if message[0] == _CALL:
                raise refusal("the fast-path interface can call any function", "Call the function in SQL.")
            sql, end = wire.string_at(message, 5)
            if end != len(message):
                raise wire.ProtocolError("a Query message is malformed")
            statements = syntax.read(sql)
            if not executor.transaction.changes and (yield from self._all_pass(statements)):
                link.send(message, RELAYED[READY])
                while link.expected:
                    yield None
                self._end_request()
                return
            # One by one before a single Sync, they are one transaction as they would have been.
            for statement in statements:
                yield from self._run(statement)
            if not statements:
                link.to_client.append(wire.message(b"I"))
        except SkippedError:
            pass
        except MemsieveError as error:
            yield from link.fail(error)
        yield from self._sync()

    def _all_pass(self, statements: tuple[syntax.Statement, ...]) -> Steps[bool]:
        lookups = self._lookups
        for statement in statements:
            shape = statement.shape
            # After an earlier statement, a name may mean something else, or a failed transaction be over.
            plan = lookups.known(shape) or (
                (yield from lookups.plan(shape)) if statement is statements[0] else None
            )
            if plan is not PASS and (plan is not CONTROL or lookups.reshaped):
                return False
        return True

    def _run(self, statement: syntax.Statement) -> Steps[None]:
        link, prepared = self.link, Prepared(statement.sql)
        prepared.statement = statement
        plan = yield from self._lookups.plan(statement.shape)
        yield from self._executor.bind(b"", None, prepared, plan, wire.Bind(), drop)
        portal = self._executor.portals[b""]
        self._executor.describe(
            portal, lambda shown: None if shown == wire.NO_DATA else link.to_client.append(shown)
        )
        yield from self._executor.execute(portal, 0)

    def _extended(self, message: bytes) -> Steps[None] | None:
        """What is passed needs no steps."""
        link, executor, kind = self.link, self._executor, message[0]
        if kind == _PARSE:
            name, at = wire.name_at(message, 5)
            sql, at = wire.string_at(message, at)
            undo = assign(executor.statements, public(name), Prepared(sql, message[at:]))
            link.send(message, Answer(PARSED, undo=undo))
        elif kind == _BIND:
            return self._bind(message)
        elif kind == _EXECUTE:
            name, at = wire.name_at(message, 5)
            if len(message) != at + 4:
                raise wire.ProtocolError("an Execute message is malformed")
            if (portal := executor.portals.get(public(name))) is None:
                link.send(message, RELAYED[EXECUTED])
            else:
                return executor.execute(portal, max(wire.INT32.unpack_from(message, at)[0], 0))
        elif kind == _FLUSH:
            link.to_server.append(message)
        else:
            self._describe_or_close(message)
        return None

    def _bind(self, message: bytes, plan: Plan | None = None) -> Steps[None] | None:
        link, executor = self.link, self._executor
        name, at = wire.name_at(message, 5)
        known_as, at = wire.name_at(message, at)
        if (prepared := executor.statements.get(known_as)) is None:
            raise no_statement(known_as)
        statement = prepared.statement or prepared.read()
        if statement is not None and (plan := plan or self._lookups.known(statement.shape)) is None:
            return self._plan_and_bind(message, statement.shape)
        if plan is not None and plan is not PASS:
            return executor.bind(public(name), known_as, prepared, plan, wire.read_bind(message, at), None)
        link.busy = True
        undo = assign(executor.portals, name, None) if public(name) in executor.portals else None
        link.send(message, RELAYED[BOUND] if undo is None else Answer(BOUND, undo=undo))
        return None

    def _plan_and_bind(self, message: bytes, shape: syntax.Shape) -> Steps[None]:
        plan = yield from self._lookups.plan(shape)
        yield from self._bind(message, plan) or ()

    def _describe_or_close(self, message: bytes) -> None:
        link, executor, what = self.link, self._executor, message[5:6]
        name = public(wire.name_at(message, 6)[0])
        portal = executor.portals.get(name) if what == b"P" else None
        if message[0] == _DESCRIBE:
            if portal is None:
                link.send(message, RELAYED[DESCRIBED])
            else:
                executor.describe(portal, link.to_client.append)
        elif what == b"S":
            link.send(message, Answer(CLOSED, undo=executor.forget_statement(name)))
        else:
            if portal is not None and portal.output is not None:
                link.close(b"P", private_name(name))
            link.send(message, Answer(CLOSED, undo=assign(executor.portals, name, None)))
