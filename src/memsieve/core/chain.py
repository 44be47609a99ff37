"""Hash chains over ledger entries. This is a stored format, described in docs/ledger.md.

A writer is one unbroken run of appends by one process to one tenant. Each writer has its own chain, so
writers never wait for each other. A link can be checked in two ways: by its tag, with the secret, or by
following the chain to a signed checkpoint, with the public key alone.
"""

import hmac
from collections.abc import Callable
from hashlib import blake2b, sha256
from typing import NamedTuple

from msgspec import Struct

# A chain ends after this long a pause, so that checkpoints can forget it.
PAUSE_MS = 3600 * 1000
_NO_HASH = b"0" * 64


class Stored(NamedTuple):
    """An entry as the store has it."""

    # A stream id or a row id. It means nothing in another store.
    position: str
    trace_id: bytes
    entry: bytes
    link: bytes


# The position before every entry.
START = "0"


def rank(position: str) -> tuple[int, ...]:
    return tuple(map(int, position.split("-")))


class Link(Struct, gc=False):
    writer: str
    seq: int
    ms: int
    previous: bytes
    hash: bytes
    authentic: bool


class Linker:
    """Makes and reads the links of one tenant. With no key, every well-formed link reads as authentic."""

    def __init__(self, tenant: str, key: bytes | None) -> None:
        self._tenant = tenant.encode()
        self._keyed = key is not None
        self._tagger = blake2b(key=key or b"", digest_size=16)

    def hash_and_tag(self, trace_id: bytes, claim: bytes, entry: bytes) -> tuple[bytes, bytes]:
        hasher = sha256(b"%b\n%b\n%b\n" % (self._tenant, trace_id, claim))
        hasher.update(entry)
        digest = hasher.hexdigest().encode()
        tagger = self._tagger.copy()
        tagger.update(digest)
        return digest, tagger.hexdigest().encode()

    def read(self, stored: Stored) -> Link | None:
        claim, _, tag = stored.link.rpartition(b":")
        digest, right_tag = self.hash_and_tag(stored.trace_id, claim, stored.entry)
        authentic = not self._keyed or hmac.compare_digest(tag, right_tag)
        try:
            writer, seq, ms, previous = claim.split(b":")
            return Link(writer.decode(), int(seq), int(ms), previous, digest, authentic)
        except ValueError:
            return None


class Chain:
    """A writer's end of its chain. Drop it unless every link that it made is known to be stored."""

    def __init__(self, linker: Linker, name_writer: Callable[[], str]) -> None:
        self._linker = linker
        self._name_writer = name_writer
        self._writer = b""
        self._seq = self._ms = 0
        self._hash = _NO_HASH

    def link(self, trace_id: bytes, ms: int, entry: bytes) -> bytes:
        if not self._writer or abs(ms - self._ms) > PAUSE_MS:
            self._writer, self._seq, self._hash = self._name_writer().encode(), 0, _NO_HASH
        self._seq += 1
        self._ms = ms
        claim = b"%b:%d:%d:%b" % (self._writer, self._seq, ms, self._hash)
        self._hash, tag = self._linker.hash_and_tag(trace_id, claim, entry)
        return b"%b:%b" % (claim, tag)
