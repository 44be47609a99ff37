"""Where a store keeps what memsieve reads, when that isn't the usual place."""

from msgspec import Struct


class Fields(Struct, frozen=True, forbid_unknown_fields=True):
    """Each value names a column or a metadata key. A dot steps into an object."""

    text: str | None = None
    owner: str | None = None
    expiry: str | None = None
    origin: str | None = None
    time: str | None = None
    lifecycle: str | None = None
