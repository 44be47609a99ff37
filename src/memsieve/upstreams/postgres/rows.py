"""A row of a result, as its judgement lets it be shown."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from memsieve.core.dates import read_instant
from memsieve.core.markers import shown_text, verdict_keys, without_copies
from memsieve.core.model import Judgement
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.plans import FREE, Output, Role
from memsieve.upstreams.postgres.syntax import Statement
from memsieve.upstreams.postgres.wire import Bind, Cell, Field

# Values stay as they were written: a number may have more digits than a float.
OBJECT = msgspec.json.Decoder(dict[str, Raw])
_TIME_KEYS = ("created_at", "updated_at", "expiration_date")
# Binary jsonb is its text behind this.
JSONB_VERSION = b"\x01"


class ChangedColumnsError(SqlError):
    """A star stands for other columns than the catalogue last said."""


class Result:
    """The columns of one portal."""

    def __init__(self, output: Output, fields: list[Field], statement: Statement, bind: Bind) -> None:
        self.source = output.source
        self.width = len(fields)
        self._hidden = output.hidden
        self._fields = fields
        self._statement, self._bind = statement, bind
        self._roles = roles = list(output.roles)
        if output.gap is not None:
            roles[output.gap : output.gap] = [FREE] * (len(fields) - len(roles))
        if len(roles) != len(fields) or any(
            role.name is not None and role.name.encode() != field.name
            for role, field in zip(roles, fields, strict=True)
        ):
            raise ChangedColumnsError(
                "40001", f"the columns of {self.source} have just changed", "Try again."
            )

    def split(self, row: bytes) -> tuple[int, list[Cell]]:
        """Where the row's own columns end, and its hidden cells."""
        at, unpack = 7, wire.INT32.unpack_from
        for _ in range(self.width):
            (length,) = unpack(row, at)
            at += 4 + length if length > 0 else 4
        return at, wire.read_cells(row, at, self._hidden)[0]

    def whole(self, row: bytes, end: int) -> bytes:
        return b"D" + wire.INT32.pack(end - 1) + wire.INT16.pack(self.width) + row[7:end]

    def shown(self, row: bytes, judgement: Judgement) -> bytes:
        cells = zip(wire.read_cells(row, 7, self.width)[0], self._roles, self._fields, strict=True)
        return wire.data_row([self._cell(cell, role, field, judgement) for cell, role, field in cells])

    def _cell(self, cell: Cell, role: Role, field: Field, judgement: Judgement) -> Cell:
        prefix = JSONB_VERSION if field.binary and field.type_oid == wire.JSONB_OID else b""
        is_marked = judgement.delivered == "marked"
        match role.holds:
            case "free":
                return cell
            case "vector":
                # A text can be reconstructed from its embedding.
                return None if judgement.delivered == "placeholder" else cell
            case "text":
                return None if cell is None and is_marked else shown_text(judgement).encode()
            case "metadata" if (
                is_marked and cell and not cell[len(prefix) :].lstrip().startswith((b"{", b"null"))
            ):
                # It has no place for the verdict's keys, and may be written back.
                return cell
            case "metadata":
                return prefix + msgspec.json.encode(self._metadata(cell and cell[len(prefix) :], judgement))
        key = role.key and self._statement.text_of(role.key, self._bind)
        if key is not None and key == self.source.text_key:
            text = shown_text(judgement)
            return prefix + msgspec.json.encode(text) if role.as_json else text.encode()
        return cell if is_marked or key in self.source.owner_keys else None

    def _metadata(self, cell: Cell, judgement: Judgement) -> dict[str, Any]:
        try:
            stored = OBJECT.decode(cell or b"{}")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            stored = {}
        candidate = judgement.candidate
        kept: dict[str, Any] = stored
        if judgement.delivered != "marked":
            keys = _bare_keys(candidate.metadata, self.source.owner_keys)
            if judgement.delivered == "pointer":
                keys += without_copies(candidate.metadata, candidate.text)
            kept = {key: stored[key] for key in keys if key in stored}
        if self.source.text_key is not None:
            kept.pop("text_lemmatized", None)
            kept[self.source.text_key] = shown_text(judgement)
        return kept | verdict_keys(judgement)


def _bare_keys(metadata: dict[str, Any], owner_keys: Sequence[str]) -> list[str]:
    """A writer can put any text in place of a time."""
    owners = [key for key in owner_keys if isinstance(metadata.get(key), str | int)]
    return owners + [key for key in _TIME_KEYS if key in metadata and read_instant(metadata[key]) is not None]
