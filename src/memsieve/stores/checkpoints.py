"""Signed statements of what a ledger held. This is a stored format, described in docs/ledger.md."""

from hashlib import sha256
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct, json, structs

from memsieve.core.chain import PAUSE_MS, START, Link
from memsieve.keys import Keys

Purpose = Literal["head", "trim", "export"]

# The most entries between two checkpoints, and so how many marks one carries.
SPAN = 1024
MARK_BYTES = 2
# Past this many writers, a checkpoint forgets those that ended long ago. `order` still covers them.
_WRITERS = 256
# Far more than a chain's longest pause, to allow for clocks that differ.
_ENDED_MS = 24 * PAUSE_MS


class Head(Struct, array_like=True, gc=False):
    """A writer's last entry."""

    seq: int
    hash: str
    ms: int
    # Its number in the whole ledger.
    number: int
    trace_id: str


class Checkpoint(Struct, frozen=True):
    """The signature is over exactly these fields: one more would void every saved checkpoint."""

    tenant: str
    purpose: Purpose = "head"
    position: str = START
    # Since the ledger began, trimmed ones included.
    entries: int = 0
    # The latest time of any entry. A move or a slow clock can put an older entry last.
    last_ms: int = 0
    # A running hash of every entry, in the store's order.
    order: bytes = b""
    # The start of each recent entry's hash: when `order` differs, these tell where.
    marks: bytes = b""
    writers: dict[str, Head] = {}
    signed_ms: int = 0
    key_number: int = 0
    signature: bytes = b""

    def signed_part(self) -> bytes:
        return b"memsieve checkpoint 1\n" + json.encode(structs.replace(self, signature=b""), order="sorted")

    def is_signed_by(self, public_key: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(public_key).verify(self.signature, self.signed_part())
        except InvalidSignature:
            return False
        return True


class Signer:
    def __init__(self, keys: Keys, number: int) -> None:
        self._number = number
        self._key = Ed25519PrivateKey.from_private_bytes(keys.derive(f"checkpoint {number}"))
        self.public_key = self._key.public_key().public_bytes_raw()

    def sign(self, checkpoint: Checkpoint, purpose: Purpose, now: float) -> Checkpoint:
        draft = structs.replace(
            checkpoint, purpose=purpose, signed_ms=int(now * 1000), key_number=self._number
        )
        return structs.replace(draft, signature=self._key.sign(draft.signed_part()))


class Tally:
    """What the next checkpoint would say, kept up entry by entry."""

    def __init__(self, start: Checkpoint) -> None:
        self._tenant = start.tenant
        self.entries = start.entries
        self.last_ms = start.last_ms
        self.order = start.order
        self.marks = bytearray(start.marks)
        self.writers = dict(start.writers)

    def step(self, link: Link) -> int:
        """How far a link moves its chain: 1 as a rule, more over a gap, less if it is late or a copy."""
        head = self.writers.get(link.writer)
        return link.seq - head.seq if head else link.seq

    def add(self, link: Link | None, trace_id: bytes) -> None:
        if link is None or not link.authentic or (step := self.step(link)) < 1:
            return
        self.entries += step
        self.last_ms = max(self.last_ms, link.ms)
        self.order = sha256(self.order + link.hash).digest()
        digest = link.hash.decode()
        self.marks += bytes.fromhex(digest[: 2 * MARK_BYTES])
        del self.marks[: -SPAN * MARK_BYTES]
        self.writers[link.writer] = Head(
            link.seq, digest, link.ms, self.entries, trace_id.decode(errors="replace")
        )

    def checkpoint(self, position: str, now: float) -> Checkpoint:
        ended = min(self.last_ms, now * 1000) - _ENDED_MS
        for writer, head in sorted(self.writers.items(), key=lambda item: item[1].number)[:-_WRITERS]:
            if head.ms < ended:
                del self.writers[writer]
        return Checkpoint(
            self._tenant,
            position=position,
            entries=self.entries,
            last_ms=self.last_ms,
            order=self.order,
            marks=bytes(self.marks),
            writers=dict(self.writers),
        )
