"""Where workers show each other their totals, so that any one of them can answer a scrape for all.

Each place has one file, which only grows in its counts. A worker that is replaced leaves it to the next.
A scrape adds up files and nothing else, so no counter goes back, whichever worker answers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import msgpack

from memsieve.core.errors import ConfigError
from memsieve.telemetry.tally import Series, Snapshot

_decode = msgpack.Decoder(Snapshot).decode


@contextmanager
def shared_folder() -> Iterator[Path]:
    try:
        folder = TemporaryDirectory(prefix="memsieve-metrics-", ignore_cleanup_errors=True)
    except OSError as error:
        raise ConfigError(f"several workers need a temporary folder: {error.strerror}; set TMPDIR") from None
    with folder as name:
        yield Path(name)


class Board:
    """Without a folder, it is that of an only worker."""

    def __init__(self, folder: Path | None = None, place: int = 0) -> None:
        self._file = None if folder is None else folder / f"{place}.totals"

    def inherited(self) -> dict[Series, float]:
        return _decode(self._file.read_bytes()).counts if self._file and self._file.exists() else {}

    def post(self, snapshot: Snapshot) -> None:
        if self._file is not None:
            draft = self._file.with_suffix(".draft")
            draft.write_bytes(msgpack.encode(snapshot))
            draft.replace(self._file)

    def exchange(self, snapshot: Snapshot) -> list[Snapshot]:
        """Post this worker's totals, and give everyone's."""
        if self._file is None:
            return [snapshot]
        self.post(snapshot)
        return [_decode(file.read_bytes()) for file in self._file.parent.glob("*.totals")]
