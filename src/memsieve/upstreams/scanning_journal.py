"""A scan's place and the rows that it has counted, on disk: memory stays flat, and a killed scan resumes."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from memsieve.core.errors import CallerError, ConfigError

_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -16000;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS place (only INTEGER PRIMARY KEY, state BLOB);
COMMIT;
"""


class Journal:
    """It holds keyed digests of ids, and no memory text."""

    def __init__(self, db: sqlite3.Connection, digest: Callable[[str], str]) -> None:
        self._db = db
        self._digest = digest

    def load(self) -> bytes | None:
        found = self._db.execute("SELECT state FROM place").fetchone()
        return None if found is None else bytes(found[0])

    def has(self, name: str) -> bool:
        return self._db.execute("SELECT 1 FROM seen WHERE digest = ?", self._key(name)).fetchone() is not None

    def save(self, names: Sequence[str], state: bytes) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO seen VALUES (?)", map(self._key, names))
            self._db.execute("INSERT OR REPLACE INTO place VALUES (1, ?)", (state,))

    def clear(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM seen")
            self._db.execute("DELETE FROM place")

    def _key(self, name: str) -> tuple[bytes]:
        return (bytes.fromhex(self._digest(name)),)


@contextmanager
def open_journal(path: Path, digest: Callable[[str], str]) -> Iterator[Journal]:
    """The file is removed if the block ends without an error."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"can't keep a scan's place in {path.parent}: {error.strerror}") from None
    try:
        with closing(sqlite3.connect(path, timeout=0)) as db:
            db.executescript(_SETUP)
            yield Journal(db, digest)
            db.execute("PRAGMA journal_mode = OFF")
            path.unlink()
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise CallerError("the same scan is running already", code="scan_running", status=409) from None
        raise ConfigError(
            f"can't keep a scan's place in {path}: {error}; remove it to start afresh"
        ) from None
