"""Prepared statements and portals, as a session knows them."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.link import Link, SkippedError, Steps
from memsieve.upstreams.postgres.plans import Output, Plan
from memsieve.upstreams.postgres.rows import Result
from memsieve.upstreams.postgres.syntax import Statement, read
from memsieve.upstreams.postgres.wire import Bind, Field

# One ledger entry covers at most this much of a result.
BATCH_ROWS = 500
BATCH_BYTES = 4 << 20
_WITH_HOLD = 0x20
_ROW = ord("D")


class Prepared:
    """The server has the client's own text under the client's name. Only a passed one is ever bound."""

    __slots__ = ("by_sql", "own", "sql", "statement", "types")

    def __init__(self, sql: bytes, types: bytes = b"\0\0", statement: Statement | None = None) -> None:
        self.sql = sql
        self.types = types
        self.statement = statement
        self.by_sql = statement is not None
        # The rewritten text that the server holds for it.
        self.own: bytes | None = None

    def read(self) -> Statement | None:
        """`None` for an empty one."""
        if self.statement is None:
            found = read(self.sql)
            if len(found) > 1:
                raise SqlError("42601", "cannot insert multiple commands into a prepared statement")
            self.statement = found[0] if found else None
        return self.statement


class Portal:
    def __init__(self, name: bytes, plan: Plan, statement: Statement, types: bytes, bind: Bind) -> None:
        # As the server knows it.
        self.name = name
        self.plan = plan
        self.statement = statement
        self.types = types
        self.bind = bind
        # Set if its rows end in hidden columns.
        self.output: Output | None = None
        # The governed cursor that it reads, if it is a FETCH, and the one that it makes, if it is a DECLARE.
        self.cursor: Portal | None = None
        self.declares: Portal | None = None
        self.is_cursor = self.is_described = False
        self.fields: list[Field] | None = None
        # The limit of a search that is judged whole; and for one that streams, how many rows may yet leave.
        self.want: int | None = None
        self.left: int | None = None
        # What was judged whole and is not yet handed out, and for a write, its CommandComplete.
        self.ready: deque[bytes] | None = None
        self.completion: bytes | None = None
        # The texts that a write's markers were taken out of.
        self.marked: set[str] = set()
        # The verdicts that were taken out of its metadata.
        self.verdicts: set[bytes] = set()

    @property
    def outlives_transaction(self) -> bool:
        return self.is_cursor and bool(self.statement.shape.node.get("options", 0) & _WITH_HOLD)

    def described(self, description: bytes) -> bytes:
        """Note the server's description, and give the client's."""
        assert self.output is not None
        self.fields, shown = wire.read_fields(description, self.output.hidden)
        is_silent = self.plan.writing is not None and not self.fields
        return wire.NO_DATA if is_silent else shown

    def result(self) -> Result:
        assert self.output is not None
        assert self.fields is not None
        origin = self.cursor or self
        return Result(self.output, self.fields, origin.statement, origin.bind)


class Inflow:
    """The rows of one Execute, on their way to be judged."""

    def __init__(self, link: Link) -> None:
        self.count = 0
        # CommandComplete or PortalSuspended.
        self.end = b""
        self._link = link
        self._rows: deque[bytes] = deque()
        self._size = 0
        self._wanted = True

    def __call__(self, message: bytes) -> None:
        if message[0] != _ROW:
            self.end = message
        elif self._wanted:
            self._rows.append(message)
            self._size += len(message)
            self.count += 1

    @contextmanager
    def flowing(self) -> Iterator[None]:
        """If the judging fails, the server's remaining rows are let go."""
        self._link.flush()
        try:
            yield
        finally:
            self._wanted = False

    def batch(self, most: int) -> Steps[list[bytes]]:
        """Empty at the end."""
        link, rows = self._link, self._rows
        while link.expected and len(rows) < most and self._size < BATCH_BYTES:
            yield None
        if link.skipping:
            raise SkippedError
        batch = [rows.popleft() for _ in range(min(most, len(rows)))]
        self._size -= sum(map(len, batch))
        return batch
