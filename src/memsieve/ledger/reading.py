"""Read entries that may have been tampered with. One bad entry must not keep an operator from the rest."""

from memsieve.core.chain import Linker, Stored
from memsieve.core.entries import Entry
from memsieve.core.errors import StoreError
from memsieve.stores.base import decode_entry

# The end of the year 9999. No later time can be shown.
_LATEST = 253_402_300_799


def is_intact(linker: Linker, stored: Stored) -> bool:
    link = linker.read(stored)
    return link is not None and link.authentic


def read_entry(stored: Stored) -> Entry | None:
    try:
        entry = decode_entry(stored)
    except StoreError:
        return None
    return entry if 0 <= entry.at <= _LATEST else None
