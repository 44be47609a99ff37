"""The ledger's index, from trace ids and memory ids to positions. It is the same on both stores.

The ledger is cut into numbered segments. Each has a checkpoint and 256 buckets of lines, written once and
dropped whole. A look-up reads one bucket of each segment, then scans the few entries after the last.
"""

from collections.abc import Iterator
from zlib import crc32

from msgspec import Struct, json

from memsieve.core.chain import Stored
from memsieve.core.entries import Admission
from memsieve.stores.checkpoints import SPAN

BUCKETS = 256
# With `SPAN`, this bounds what a look-up has to scan.
_SEGMENT_BYTES = 8 << 20
_GIVEN = frozenset({"full", "marked", "pointer"})


class _Admission(Struct, gc=False):
    memory_id: str
    verdict: str
    delivered: str
    in_prompt: bool = False


class _Entry(Struct, gc=False):
    admissions: list[_Admission] = []


_decode = json.Decoder(_Entry).decode


def was_given(admission: Admission | _Admission) -> bool:
    """In the response, or else in the governed prompt."""
    return admission.delivered in _GIVEN or (admission.in_prompt and admission.verdict != "do_not_use")


def terms(stored: Stored) -> set[bytes]:
    """What an entry is found by: its trace id, and the id of each memory that it gave out."""
    try:
        entry = _decode(stored.entry)
    except (ValueError, RecursionError):
        return {stored.trace_id}
    found = {a.memory_id.encode() for a in entry.admissions if was_given(a)}
    found.add(stored.trace_id)
    return found


def checkpoint_name(segment: int) -> str:
    return f"segment.{segment}"


def bucket_name(segment: int, bucket: int) -> str:
    return f"index.{segment}.{bucket}"


def bucket_of(term: bytes) -> int:
    return crc32(term) % BUCKETS


def positions_in(bucket: bytes, term: bytes) -> Iterator[str]:
    """Oldest first. Another term may share the code, so check the entries themselves."""
    code = b"\n%d " % crc32(term)
    start = bucket.find(code)
    while start >= 0:
        end = bucket.index(b"\n", start + 1)
        yield bucket[start + len(code) : end].decode()
        start = bucket.find(code, end)


class Segment:
    """The index of the entries in (`after`, `through`], while it is being built."""

    def __init__(self, after: str) -> None:
        self.after = self.through = after
        self.entries = 0
        self._bytes = 0
        self._buckets = [bytearray(b"\n") for _ in range(BUCKETS)]

    def add(self, stored: Stored) -> None:
        self.through = stored.position
        self.entries += 1
        self._bytes += len(stored.entry)
        position, buckets = stored.position.encode(), self._buckets
        for code in set(map(crc32, terms(stored))):
            buckets[code % BUCKETS] += b"%d %b\n" % (code, position)

    @property
    def full(self) -> bool:
        return self.entries >= SPAN or self._bytes >= _SEGMENT_BYTES

    def values(self, number: int) -> dict[str, bytes]:
        return {bucket_name(number, bucket): bytes(lines) for bucket, lines in enumerate(self._buckets)}
