"""The embedded store's SQL. It needs no event loop, and raises `sqlite3.Error` as it comes."""

import os
import secrets
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from memsieve.config.settings import Retention
from memsieve.core.chain import START, Chain, Stored
from memsieve.keys import Keys
from memsieve.stores.rows import (
    NOTE_PREFIX,
    Append,
    check_stamp,
    live_note_periods,
    make_stamp,
    new_chain,
    note_period,
)
from memsieve.stores.state import TABLE

FILE_NAME = "store.sqlite3"
# What the file is called once it is all in Redis, with the time behind it.
MOVED_NAME = f"{FILE_NAME}.moved-"
# Rows for one statement: few enough that the write lock is soon free again.
CHUNK = 500

_PRAGMAS = ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON", "cache_size = -16000")
_SCHEMA = (
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "CREATE TABLE tenants (tenant TEXT PRIMARY KEY)",
    "CREATE TABLE ledger (id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL,"
    " trace_id TEXT NOT NULL, link TEXT NOT NULL, entry TEXT NOT NULL)",
    "CREATE INDEX ledger_by_tenant ON ledger (tenant)",
    "CREATE TABLE prompts (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, at REAL NOT NULL,"
    " prompt TEXT NOT NULL)",
    "CREATE INDEX prompts_by_tenant ON prompts (tenant)",
    "CREATE TABLE items (tenant TEXT NOT NULL, tab TEXT NOT NULL, name BLOB NOT NULL, value BLOB NOT NULL,"
    " UNIQUE (tenant, tab, name))",
)
_STORED = (
    "SELECT CAST(id AS TEXT), CAST(trace_id AS BLOB), CAST(entry AS BLOB), CAST(link AS BLOB)"
    " FROM ledger WHERE tenant = ?"
)
_PUT = "INSERT INTO items VALUES (?, ?, ?, ?) ON CONFLICT (tenant, tab, name) DO UPDATE SET value = ?4"
# Replacing gives a new rowid, so rowids order notes by their last write.
_PUT_NOTE = "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)"
_IS_NOTE = f"tenant = ? AND tab GLOB '{NOTE_PREFIX}*'"
_REMOVE = "DELETE FROM items WHERE tenant = ? AND tab = ? AND name = ?"


class SqliteFile:
    def __init__(self, path: Path, keys: Keys, *, wait_seconds: float = 0, exclusive: bool = False) -> None:
        """`wait_seconds` is how long a call blocks on another process's lock before it raises."""
        self.path = path
        self._keys = keys
        self._chains: dict[str, Chain] = {}
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing any descriptor of a file drops this process's locks on it, so open only a new one.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        self._db = sqlite3.connect(path, timeout=wait_seconds, isolation_level=None, check_same_thread=False)
        try:
            self._identity = os.stat(path)
            if exclusive:
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._set_up()
        except BaseException:
            self._db.close()
            raise

    def _set_up(self) -> None:
        db = self._db
        for pragma in _PRAGMAS:
            db.execute(f"PRAGMA {pragma}")
        made = "SELECT 1 FROM sqlite_master WHERE name = 'meta'"
        if not db.execute(made).fetchone():
            with self._writing():
                if not db.execute(made).fetchone():
                    for statement in _SCHEMA:
                        db.execute(statement)
                    self.set_meta("stamp", make_stamp(self._keys))
                    self.set_meta("id", secrets.token_hex(8).encode())
        check_stamp(self.meta("stamp") or b"", self._keys, str(self.path))

    def _check_in_place(self) -> None:
        """SQLite goes on writing to a deleted file, where no entry will ever be found."""
        with suppress(FileNotFoundError):
            if os.path.samestat(os.stat(self.path), self._identity):
                return
        raise sqlite3.OperationalError("it was deleted or replaced while in use; restart memsieve")

    @contextmanager
    def _writing(self, tenant: str | None = None) -> Iterator[None]:
        self._check_in_place()
        self._db.execute("BEGIN IMMEDIATE")
        try:
            if tenant is not None:
                self._db.execute("INSERT OR IGNORE INTO tenants VALUES (?)", (tenant,))
            yield
            self._db.execute("COMMIT")
        except BaseException:
            self._db.rollback()
            raise

    def meta(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT CAST(value AS BLOB) FROM meta WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_meta(self, name: str, value: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))

    def remove_meta(self, name: str) -> None:
        self._db.execute("DELETE FROM meta WHERE name = ?", (name,))

    def append(self, tenant: str, appends: Sequence[Append]) -> None:
        db, now, notes = self._db, time.time(), f"{NOTE_PREFIX}{note_period()}"
        with self._writing(None if tenant in self._chains else tenant):
            chain = self._chains.pop(tenant, None) or new_chain(self._keys, tenant)
            for row in appends:
                link = chain.link(row.trace_id, row.ms, row.entry)
                position = db.execute(
                    "INSERT INTO ledger VALUES (NULL, ?, CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT))",
                    (tenant, row.trace_id, link, row.entry),
                ).lastrowid
                if row.prompt is not None:
                    db.execute(
                        "INSERT INTO prompts VALUES (?, ?, ?, CAST(? AS TEXT))",
                        (position, tenant, now, row.prompt),
                    )
                if row.notes:
                    db.executemany(_PUT_NOTE, [(tenant, notes, name, value) for name, value in row.notes])
        self._chains[tenant] = chain

    def get(self, tenant: str, table: str, names: Sequence[bytes]) -> list[bytes | None]:
        found: dict[bytes, bytes] = {}
        for start in range(0, len(names), CHUNK):
            chunk = names[start : start + CHUNK]
            found.update(
                self._db.execute(
                    "SELECT name, CAST(value AS BLOB) FROM items"
                    f" WHERE tenant = ? AND tab = ? AND name IN (?{',?' * (len(chunk) - 1)})",
                    (tenant, table, *chunk),
                )
            )
        return [found.get(name) for name in names]

    def get_notes(self, tenant: str, names: Sequence[bytes]) -> list[bytes | None]:
        found: dict[bytes, bytes | None] = dict.fromkeys(names)
        for period in live_note_periods():
            missing = [name for name, value in found.items() if value is None]
            found.update(zip(missing, self.get(tenant, f"{NOTE_PREFIX}{period}", missing), strict=True))
        return [found[name] for name in names]

    def swap(
        self, tenant: str, table: str, swaps: Sequence[tuple[bytes, bytes | None, bytes | None]]
    ) -> list[bool]:
        with self._writing(tenant):
            return [self._swap(tenant, table, *swap) for swap in swaps]

    def _swap(self, tenant: str, table: str, name: bytes, expected: bytes | None, new: bytes | None) -> bool:
        if self.get(tenant, table, [name]) != [expected]:
            return False
        self._set(tenant, table, name, new)
        return True

    def _set(self, tenant: str, table: str, name: bytes, value: bytes | None) -> None:
        if value is None:
            self._db.execute(_REMOVE, (tenant, table, name))
        else:
            self._db.execute(_PUT, (tenant, table, name, value))

    def scan(self, tenant: str, table: str, start: bytes) -> list[tuple[bytes, bytes]]:
        return self._db.execute(
            "SELECT name, CAST(value AS BLOB) FROM items WHERE tenant = ? AND tab = ? AND name >= ?"
            " ORDER BY name LIMIT ?",
            (tenant, table, start, CHUNK),
        ).fetchall()

    def count(self, tenant: str, table: str) -> int:
        return self._number("SELECT count(*) FROM items WHERE tenant = ? AND tab = ?", tenant, table)

    def tenants(self) -> list[str]:
        return [tenant for (tenant,) in self._db.execute("SELECT tenant FROM tenants ORDER BY 1")]

    def tables(self, tenant: str) -> list[str]:
        rows = self._db.execute("SELECT DISTINCT tab FROM items WHERE tenant = ?", (tenant,))
        return [table for (table,) in rows]

    def read(self, tenant: str, after: str, through: str, count: int) -> list[Stored]:
        return self._stored("AND id > ? AND id <= ? ORDER BY id LIMIT ?", tenant, after, through, count)

    def last(self, tenant: str, count: int) -> list[Stored]:
        return self._stored("AND id > 0 ORDER BY id DESC LIMIT ?", tenant, count)[::-1]

    def strays(self, tenant: str) -> list[Stored]:
        return self._stored("AND id <= 0 ORDER BY id LIMIT ?", tenant, CHUNK)

    def fetch(self, tenant: str, positions: Sequence[str]) -> list[Stored]:
        return [stored for position in positions for stored in self._stored("AND id = ?", tenant, position)]

    def length(self, tenant: str) -> int:
        return self._number("SELECT count(*) FROM ledger WHERE tenant = ?", tenant)

    def prompt(self, tenant: str, position: str) -> bytes | None:
        query = "SELECT CAST(prompt AS BLOB) FROM prompts WHERE tenant = ? AND id = ?"
        row = self._db.execute(query, (tenant, position)).fetchone()
        return row[0] if row else None

    def commit(
        self,
        tenant: str,
        guard: tuple[str, bytes | None, bytes],
        values: Mapping[str, bytes | None],
        trim_through: str = START,
    ) -> bool:
        # There is no text in these rows, and blanking them would double what is written.
        self._db.execute("PRAGMA secure_delete = FAST")
        try:
            with self._writing(tenant):
                if not self._swap(tenant, TABLE, guard[0].encode(), guard[1], guard[2]):
                    return False
                for name, value in values.items():
                    self._set(tenant, TABLE, name.encode(), value)
                if trim_through != START:
                    self._db.execute(
                        "DELETE FROM ledger WHERE tenant = ? AND id <= ?", (tenant, trim_through)
                    )
                return True
        finally:
            self._db.execute("PRAGMA secure_delete = ON")

    def expire(self, tenant: str, retention: Retention) -> int:
        """Delete some of the prompts and notes that are due, and say how many. Follow with `scrub`."""
        db = self._db
        query = "SELECT id FROM prompts WHERE tenant = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        excess = self._number(query, tenant, retention.prompt_entries)
        cutoff = time.time() - retention.prompt_seconds
        oldest = db.execute(
            "SELECT id, at FROM prompts WHERE tenant = ? ORDER BY id LIMIT ?", (tenant, CHUNK)
        )
        prompts = [(position,) for position, at in oldest if position <= excess or at < cutoff]
        notes = db.execute(
            "SELECT rowid FROM items WHERE tenant = ? AND tab > ? AND tab < ? LIMIT ?",
            (tenant, NOTE_PREFIX, f"{NOTE_PREFIX}{live_note_periods()[-1]}", CHUNK),
        ).fetchall()
        if prompts or notes:
            with self._writing():
                db.executemany("DELETE FROM prompts WHERE id = ?", prompts)
                db.executemany("DELETE FROM items WHERE rowid = ?", notes)
        return len(prompts) + len(notes)

    def surplus_notes(self, tenant: str, kept: int) -> list[int]:
        """The rowids of the oldest notes beyond a number. Safe in another thread."""
        with closing(sqlite3.connect(self.path)) as db:
            [count] = db.execute(f"SELECT count(*) FROM items WHERE {_IS_NOTE}", (tenant,)).fetchone()
            oldest = f"SELECT rowid FROM items WHERE {_IS_NOTE} ORDER BY +rowid LIMIT ?"
            return [rowid for (rowid,) in db.execute(oldest, (tenant, max(0, count - kept)))]

    def erase_notes(self, tenant: str, rowids: Sequence[int]) -> None:
        with self._writing():
            query = f"DELETE FROM items WHERE {_IS_NOTE} AND rowid = ?"
            self._db.executemany(query, [(tenant, rowid) for rowid in rowids])

    def erase_prompts(self) -> None:
        self._db.execute("DELETE FROM prompts")

    def scrub(self) -> bool:
        """Empty the write-ahead log, which still holds what was deleted. Safe in another thread."""
        with closing(sqlite3.connect(self.path, timeout=0.1)) as db:
            # The first pass does the copying without keeping writers out.
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def probe(self) -> None:
        self._check_in_place()
        # About as large as an entry with its prompt.
        self.set_meta("probe", os.urandom(8192))

    def close(self) -> None:
        self._db.close()

    def _stored(self, clause: str, *values: object) -> list[Stored]:
        return list(map(Stored._make, self._db.execute(f"{_STORED} {clause}", values)))

    def _number(self, query: str, *values: object) -> int:
        row = self._db.execute(query, values).fetchone()
        return int(row[0]) if row else 0


def holds_data(path: Path) -> bool:
    """Whether anything was ever written for a tenant. Takes no secret."""
    if not path.exists():
        return False
    with closing(sqlite3.connect(path)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'tenants'").fetchone():
            return False
        return db.execute("SELECT 1 FROM tenants").fetchone() is not None
