"""What both stores write, and the checks that both make before they write it."""

import secrets
import time
from collections.abc import Iterable, Mapping

from msgspec import Struct, json

from memsieve.core.chain import Chain, Linker
from memsieve.core.entries import Entry, Prompt
from memsieve.core.errors import CallerError, ConfigError
from memsieve.keys import SECRET_ENV, Keys

FORMAT = 1

# A note outlives its last write by at least this long, unless `retention.note_entries` is reached.
NOTE_SECONDS = 30 * 24 * 3600
# Notes are kept in one table for each period, and expire a table at a time.
NOTE_PERIOD = NOTE_SECONDS // 3
NOTE_PREFIX = "notes."

_encode = json.Encoder().encode
_NOT_UNICODE = "an id or a text holds a lone surrogate, which can't be stored"


class Append(Struct, gc=False):
    trace_id: bytes
    ms: int
    entry: bytes
    prompt: bytes | None
    notes: list[tuple[bytes, bytes]]


def prepare(entry: Entry, prompt: Prompt | None, notes: Mapping[str, bytes] | None) -> Append:
    """Encode in the caller's own task, where a bad value can't fail the rest of a batch."""
    try:
        return Append(
            entry.trace_id.encode(),
            int(entry.at * 1000),
            _encode(entry),
            None if prompt is None else _encode(prompt),
            [(name.encode(), value) for name, value in notes.items()] if notes else [],
        )
    except UnicodeEncodeError:
        raise CallerError(_NOT_UNICODE) from None


def encode_names(names: Iterable[str]) -> list[bytes]:
    try:
        return [name.encode() for name in names]
    except UnicodeEncodeError:
        raise CallerError(_NOT_UNICODE) from None


def note_period() -> int:
    return int(time.time()) // NOTE_PERIOD


def live_note_periods() -> range:
    """Newest first. The coming period is among them, since another replica's clock may be ahead."""
    current = note_period()
    return range(current + 1, current - NOTE_SECONDS // NOTE_PERIOD - 1, -1)


def linker_for(keys: Keys, tenant: str) -> Linker:
    return Linker(tenant, keys.derive("ledger"))


def new_chain(keys: Keys, tenant: str) -> Chain:
    return Chain(linker_for(keys, tenant), lambda: secrets.token_hex(8))


class Stamp(Struct):
    """Who made a store, and in which format."""

    format: int
    fingerprint: str = ""


def make_stamp(keys: Keys) -> bytes:
    return _encode(Stamp(FORMAT, keys.fingerprint))


def check_stamp(stored: bytes, keys: Keys, where: str) -> None:
    try:
        stamp = json.decode(stored, type=Stamp)
    except ValueError:
        raise ConfigError(f"{where} holds a format stamp that can't be read") from None
    if stamp.format > FORMAT:
        raise ConfigError(
            f"{where} is in format {stamp.format}, and this release reads up to {FORMAT}; upgrade memsieve"
        )
    if stamp.fingerprint != keys.fingerprint:
        raise ConfigError(
            f"{where} was written with another secret; set {SECRET_ENV} to that one on every replica "
            "(the first kept it in secret.key in its `data_dir`)"
        )
