"""Binding and running every statement that isn't simply passed."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from memsieve.trust.commits import Emptied
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.faults import Guard, SqlError, refusal
from memsieve.upstreams.postgres.link import (
    BOUND,
    DESCRIBED,
    EXECUTED,
    ONCE,
    PARSED,
    Answer,
    Link,
    Sink,
    Steps,
    drop,
)
from memsieve.upstreams.postgres.lookups import Lookups
from memsieve.upstreams.postgres.plans import CONTROL, PASS, PRIVATE, TRACE_SETTING, Plan, private_name
from memsieve.upstreams.postgres.portals import Portal, Prepared
from memsieve.upstreams.postgres.reads import Reads
from memsieve.upstreams.postgres.rows import ChangedColumnsError
from memsieve.upstreams.postgres.syntax import Shape, Statement
from memsieve.upstreams.postgres.transaction import Transaction
from memsieve.upstreams.postgres.wire import Bind
from memsieve.upstreams.postgres.writes import Writes

V = TypeVar("V")

_NAMING = ("PrepareStmt", "DeallocateStmt", "DeclareCursorStmt", "ClosePortalStmt")
_FETCH_ALL = (1 << 63) - 1
_COPY_DATA, _COPY_DONE, _COPY_FAIL, _COPY_BEGINS = b"dcfG"


def public(name: bytes) -> bytes:
    if name.startswith(PRIVATE):
        raise refusal("names that begin with memsieve_ are memsieve's own", "Choose another name.")
    return name


def no_statement(name: bytes) -> SqlError:
    shown = name.decode(errors="replace")
    return SqlError("26000", f'prepared statement "{shown}" does not exist')


def assign(table: dict[bytes, V], name: bytes, value: V | None) -> Callable[[], object]:
    """Set or remove an entry before the server has agreed, and give the way to take that back."""
    earlier = table.pop(name, None)
    if value is not None:
        table[name] = value
    return partial(table.pop, name, None) if earlier is None else partial(table.__setitem__, name, earlier)


class Executor:
    def __init__(self, link: Link, desk: Desk, lookups: Lookups, incoming: wire.Frames) -> None:
        self.statements: dict[bytes, Prepared] = {}
        # A passed portal has no entry. One with hidden columns can't be reached without its entry.
        self.portals: dict[bytes, Portal] = {}
        self.transaction = Transaction(link, desk)
        self._link = link
        self._desk = desk
        self._lookups = lookups
        self._incoming = incoming
        self._reads = Reads(link, desk)
        self._writes = Writes(link, desk, self.transaction)

    def bind(
        self,
        name: bytes,
        known_as: bytes | None,
        prepared: Prepared,
        plan: Plan,
        bind: Bind,
        sink: Sink | None,
    ) -> Steps[None]:
        """`known_as` is the server's name for the client's statement, if it has been sent there."""
        link, statement = self._link, prepared.statement
        assert statement is not None
        plan = yield from self._admit(prepared, statement, plan)
        portal = Portal(name, plan, statement, prepared.types, bind)
        sql = self._rewrite(portal)
        if sql is None and known_as is not None:
            running = known_as
        elif sql is not None and known_as:
            running = self._prepare_for_good(known_as, prepared, statement.shape, sql, plan.guard)
        else:
            running = ONCE
            doubt = partial(self._lookups.doubt, statement.shape)
            link.prepare(statement.sql if sql is None else sql, prepared.types, plan.guard, doubt)
        if portal.output is not None:
            portal.name = private_name(name)
            if not name:
                # The unnamed portal is replaced by the next one.
                link.close(b"P", portal.name)
            formats = yield from self._with_hidden_formats(portal, running)
            portal.bind = portal.bind._replace(result_formats=formats)
        link.busy = True
        undo = assign(self.portals, name, portal)
        link.send(wire.bind(portal.name, running, portal.bind), Answer(BOUND, sink, plan.guard, undo))

    def describe(self, portal: Portal, sink: Sink) -> None:
        def take(description: bytes) -> None:
            sink(description if portal.output is None else portal.described(description))

        portal.is_described = True
        undo = partial(setattr, portal, "is_described", False)
        self._link.send(wire.describe(b"P", portal.name), Answer(DESCRIBED, take, undo=undo))

    def execute(self, portal: Portal, most: int) -> Steps[None]:
        link, plan = self._link, portal.plan
        if portal.output is not None:
            if not portal.is_described:
                self.describe(portal, drop)
            try:
                if not plan.writing and self.transaction.changes:
                    yield from self.transaction.stage()
                yield from (self._writes if plan.writing else self._reads).execute(portal, most)
            except ChangedColumnsError:
                self._lookups.doubt(portal.statement.shape)
                raise
        elif plan is CONTROL:
            yield from self.transaction.control(portal)
            if self._lookups.reshaped:
                self._lookups.note_change()
        else:
            if plan.destroys:
                yield from self._announce_destruction(portal)
            if portal.statement.shape.node.get("is_from"):
                yield from self._copy_in(portal)
            else:
                link.send(wire.execute(portal.name, most), Answer(EXECUTED, None, plan.guard))
            if plan is not PASS:
                yield from link.settle()
                self._follow(portal)

    def forget_statement(self, name: bytes) -> Callable[[], object]:
        if (prepared := self.statements.get(name)) is not None and prepared.own is not None:
            prepared.own = None
            self._link.close(b"S", private_name(name))
        return assign(self.statements, name, None)

    def _admit(self, prepared: Prepared, statement: Statement, plan: Plan) -> Steps[Plan]:
        desk, shape = self._desk, statement.shape
        # SQL's EXECUTE runs the client's own text, which has no hidden columns.
        unwritten = [plan] if prepared.by_sql else []
        for name in shape.executes:
            if (named := self.statements.get(public(name))) is None:
                raise no_statement(name)
            if (inner := named.read()) is not None:
                unwritten.append((yield from self._lookups.plan(inner.shape)))
        for one in unwritten:
            if one is not PASS:
                hint = "Send the statement itself, or prepare it through the driver."
                error = refusal(
                    "SQL's PREPARE and EXECUTE are only for statements that aren't governed", hint
                )
                needs = one.permissions if shape.kind != "CreateTableAsStmt" else ("write",)
                plan = Plan(permissions=needs or ("read", "write"), reshapes=plan.reshapes, refusal=error)
        desk.admit(plan)
        if plan.refusal or plan.unjudged:
            yield from self._link.settle()
            yield desk.pass_unjudged(shape.kind.removesuffix("Stmt").upper(), plan.unjudged)
        return (
            plan
            if plan is PASS or plan is CONTROL or not desk.is_shadow
            else replace(plan, guard=Guard.NOTHING)
        )

    def _rewrite(self, portal: Portal) -> bytes | None:
        """What to run in place of the client's own text, if anything."""
        plan, shape = portal.plan, portal.statement.shape
        if plan.output is not None and shape.kind == "DeclareCursorStmt":
            cursor = portal.declares = Portal(
                private_name(public(shape.node["portalname"].encode())),
                plan,
                portal.statement,
                b"",
                portal.bind,
            )
            cursor.output, cursor.is_cursor = plan.output, True
            return self._reads.rewrite(cursor)
        if plan.output is not None:
            portal.output = plan.output
            return (self._writes if plan.writing else self._reads).rewrite(portal)
        if shape.kind == "VariableShowStmt" and plan is not PASS:
            return f"SELECT '{self._desk.trace_id}'::pg_catalog.text AS \"{TRACE_SETTING}\"".encode()
        if shape.kind in ("PrepareStmt", "DeallocateStmt"):
            public(shape.node.get("name", "").encode())
        named = (
            self.portals.get(public(shape.node["portalname"].encode()))
            if "portalname" in shape.node
            else None
        )
        if named is None or shape.kind == "DeclareCursorStmt":
            return None
        if shape.kind == "ClosePortalStmt":
            return b"CLOSE " + named.name if named.output else None
        count = shape.node.get("howMany", 0)
        if (
            not named.is_cursor
            or shape.node.get("ismove")
            or shape.node["direction"] != "FETCH_FORWARD"
            or count < 1
        ):
            raise refusal(
                "a governed cursor can only be fetched forward", "Use FETCH FORWARD, or a new cursor."
            )
        portal.cursor, portal.output, portal.left = (
            named,
            named.output,
            None if count == _FETCH_ALL else count,
        )
        # This portal is only ever described.
        return b"FETCH FORWARD 0 FROM " + named.name

    def _prepare_for_good(
        self, name: bytes, prepared: Prepared, shape: Shape, sql: bytes, guard: Guard
    ) -> bytes:
        link, own = self._link, private_name(name)

        def undo() -> None:
            prepared.own = None
            self._lookups.doubt(shape)

        if prepared.own != sql:
            prepared.own = sql
            link.close(b"S", own)
            link.send(wire.parse(own, sql, prepared.types), Answer(PARSED, drop, guard, undo))
        return own

    def _with_hidden_formats(self, portal: Portal, running: bytes) -> Steps[list[int]]:
        """Hidden columns always come as text."""
        formats, output = list(portal.bind.result_formats), portal.output
        assert output is not None
        if not any(formats):
            return []
        if len(formats) == 1 and output.gap is None:
            formats *= len(output.roles)
        elif len(formats) == 1:
            answer: list[bytes] = []
            self._link.send(wire.describe(b"S", running), Answer(DESCRIBED, answer.append))
            yield from self._link.settle()
            formats *= len(wire.read_fields(answer[-1], output.hidden)[0])
        return formats + [0] * output.hidden

    def _announce_destruction(self, portal: Portal) -> Steps[None]:
        desk, shape = self._desk, portal.statement.shape
        route = f"{shape.kind.removesuffix('Stmt').upper()} {', '.join(portal.plan.destroys)}"
        yield from self._link.settle()
        if desk.confirms_bulk_deletes:
            yield desk.confirm(route, {"scope": {}}, repr((portal.statement.sql, portal.bind.values)))
        yield desk.record("delete", route, scope={})

    def _copy_in(self, portal: Portal) -> Steps[None]:
        """While it takes data, the server ignores Sync and Flush."""
        link, messages, answers = self._link, self._incoming.messages, list[int]()

        def relay(message: bytes) -> None:
            answers.append(message[0])
            link.to_client.append(message)

        link.send(wire.execute(portal.name), Answer(EXECUTED, relay))
        link.flush()
        while link.expected:
            if _COPY_BEGINS not in answers or not messages:
                yield None
            elif (message := messages.popleft())[0] in (_COPY_DATA, _COPY_DONE, _COPY_FAIL):
                link.to_server.append(message)
                if message[0] != _COPY_DATA:
                    return
            elif message not in (wire.SYNC, wire.FLUSH):
                raise wire.ProtocolError("a message other than data came during a COPY")

    def _follow(self, portal: Portal) -> None:
        """Keep up with what a statement has done to the session."""
        plan, statement = portal.plan, portal.statement
        kind, node = statement.shape.kind, statement.shape.node
        name = str(node.get("name", node.get("portalname", ""))).encode() if kind in _NAMING else b""
        self.transaction.changes += map(Emptied, plan.empties)
        if plan.reshapes:
            self._lookups.note_change(statement.sql)
        if kind == "PrepareStmt":
            self.statements[name] = Prepared(
                b"", statement=Statement(b"", Shape(statement.sql, node["query"]))
            )
        elif kind in ("DeclareCursorStmt", "ClosePortalStmt") and name:
            assign(self.portals, name, portal.declares)
        elif kind == "DeallocateStmt" and name:
            self.forget_statement(name)
        discards = kind == "DiscardStmt" and node["target"] == "DISCARD_ALL"
        if discards or (kind == "DeallocateStmt" and not name):
            self.statements = {key: one for key, one in self.statements.items() if not key}
        if discards or (kind == "ClosePortalStmt" and not name):
            self.portals = {key: one for key, one in self.portals.items() if not key}

    def end_transaction(self) -> None:
        if self.transaction.changes:
            self.transaction.forget()
        if self.portals:
            self.portals = {name: one for name, one in self.portals.items() if one.outlives_transaction}
        if self._lookups.reshaped:
            self._lookups.end_transaction()
