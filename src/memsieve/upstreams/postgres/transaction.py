"""What a transaction has written, and its commit: restrictions are recorded before it, and trust after."""

from collections.abc import Sequence
from typing import cast

from memsieve.core.errors import LimitError, MemsieveError
from memsieve.trust.commits import Change, NewText
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.faults import Guard, SqlError, refusal, report_of
from memsieve.upstreams.postgres.link import (
    EXECUTED,
    FAILED,
    IDLE,
    IN_BLOCK,
    READY,
    Answer,
    Link,
    Steps,
    drop,
)
from memsieve.upstreams.postgres.portals import BATCH_BYTES, BATCH_ROWS, Portal

# A change is a few hundred bytes, and holds no text but a fact's.
MOST_CHANGES = 1_000_000


class Transaction:
    def __init__(self, link: Link, desk: Desk) -> None:
        self.changes: list[Change | NewText] = []
        # Where the texts that aren't staged yet are, and the size of their rows.
        self._unstaged: list[int] = []
        self._unstaged_bytes = 0
        # While set, the session must go on even if its client has gone.
        self.committing = False
        self._link = link
        self._desk = desk
        # The savepoints made since the first change, each with the number of changes before it.
        self._savepoints: list[tuple[str, int]] = []

    def add(self, changes: Sequence[Change | NewText], size: int) -> Steps[None]:
        """Texts are staged in batches: a trip to the records for each small statement is most of its cost."""
        if len(self.changes) + len(changes) > MOST_CHANGES:
            raise LimitError(f"a transaction may change {MOST_CHANGES:,} governed rows; commit in parts")
        self._unstaged += [
            at for at, one in enumerate(changes, len(self.changes)) if isinstance(one, NewText)
        ]
        self._unstaged_bytes += size
        self.changes += changes
        if len(self._unstaged) >= BATCH_ROWS or self._unstaged_bytes >= BATCH_BYTES:
            yield from self.stage()

    def stage(self) -> Steps[None]:
        """Also before any delivery: a text that the session read back would be taken for its own copy."""
        if places := self._unstaged:
            staged = yield self._desk.stage([cast(NewText, self.changes[at]) for at in places])
            for at, written in zip(places, staged, strict=True):
                self.changes[at] = written
        self._unstaged, self._unstaged_bytes = [], 0

    def forget(self) -> None:
        self.changes, self._savepoints, self._unstaged = [], [], []

    def sync(self) -> Steps[bool]:
        """Outside a block, a Sync is the commit. Whether it was, and so has been sent."""
        if not self.changes or self._link.status != IDLE:
            return False
        yield from self._link.settle()
        yield from self._commit(wire.SYNC, READY)
        return True

    def control(self, portal: Portal) -> Steps[None]:
        link, node = self._link, portal.statement.shape.node
        kind, execute = node["kind"].removeprefix("TRANS_STMT_"), wire.execute(portal.name)
        if self.changes:
            yield from link.settle()
        if self.changes and kind == "PREPARE":
            raise refusal("governed writes can't be attested in a two-phase commit", "Use COMMIT.")
        if self.changes and kind == "COMMIT" and link.status != FAILED:
            yield from self._commit(execute, EXECUTED)
            yield from link.settle()
        else:
            link.send(execute, Answer(EXECUTED))
            if self.changes:
                yield from link.settle()
                self._follow(kind, node.get("savepoint_name", ""))
        if kind in ("COMMIT", "ROLLBACK", "PREPARE"):
            link.status = IN_BLOCK if node.get("chain") else IDLE
        elif kind in ("BEGIN", "START", "ROLLBACK_TO"):
            link.status = IN_BLOCK

    def _follow(self, kind: str, name: str) -> None:
        savepoints = self._savepoints
        # One that isn't listed is older than every change.
        at = max((at for at, one in enumerate(savepoints) if one[0] == name), default=-1)
        if kind == "SAVEPOINT":
            savepoints.append((name, len(self.changes)))
        elif kind == "RELEASE":
            del savepoints[max(at, 0) :]
        elif kind == "ROLLBACK_TO" and at >= 0:
            del self.changes[savepoints[at][1] :], savepoints[at + 1 :]
            self._unstaged = [place for place in self._unstaged if place < len(self.changes)]
        elif kind in ("ROLLBACK_TO", "ROLLBACK", "COMMIT"):
            self.forget()

    def _commit(self, message: bytes, ends: bytes) -> Steps[None]:
        """The client hears of the commit only once its rows are attested."""
        link, held = self._link, list[bytes]()
        self.committing = True
        try:
            try:
                yield from self.stage()
                commit = yield self._desk.announce(cast("list[Change]", self.changes))
            except MemsieveError:
                if link.status != IDLE:
                    # A COMMIT that fails ends its transaction.
                    link.prepare(b"ROLLBACK")
                    link.run(wire.Bind(), drop)
                raise
            errors = link.errors
            link.send(message, Answer(ends, held.append, Guard.ROWS))
            link.flush()
            while link.expected:
                yield None
            committed = link.errors == errors
            try:
                yield commit.confirm() if committed else commit.cancel()
            except MemsieveError as error:
                # An error would have the client repeat what the database has done.
                warning = SqlError("01000", f"the transaction has ended, but isn't recorded: {error.message}")
                link.to_client.append(report_of(warning, "WARNING"))
            link.to_client += held
        finally:
            self.forget()
            self.committing = False
