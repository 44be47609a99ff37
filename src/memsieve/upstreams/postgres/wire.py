"""Messages of the Postgres protocol, version 3. A message is kept whole: kind, length and body."""

from collections import deque
from collections.abc import Sequence
from struct import Struct as Layout
from struct import error as LayoutError
from typing import NamedTuple

INT16, INT32 = Layout("!H"), Layout("!i")
_FIELD = Layout("!IhIhih")
_NULL = INT32.pack(-1)
# The server cuts a statement's or a portal's name here, so two longer names may be one.
_NAME_BYTES = 63
JSONB_OID = 3802

Cell = bytes | None


class ProtocolError(Exception):
    """Bytes that are not the protocol. Their connection is closed."""


class Frames:
    """Cuts a stream into messages, wherever its chunks end."""

    def __init__(self, longest: int) -> None:
        self.messages: deque[bytes] = deque()
        self._longest = longest
        self._chunks: list[bytes] = []
        self._lacking = 0
        self._fed = 0

    @property
    def backlog(self) -> int:
        """About how many bytes of whole messages are waiting."""
        return self._fed if self.messages else 0

    def feed(self, data: bytes) -> None:
        self._fed = self._fed + len(data) if self.messages else len(data)
        if self._chunks:
            self._chunks.append(data)
            self._lacking -= len(data)
            if self._lacking > 0:
                return
            data = b"".join(self._chunks)
            self._chunks.clear()
        at, size, add = 0, len(data), self.messages.append
        while at < size:
            end = at + 5
            if end <= size:
                (length,) = INT32.unpack_from(data, at + 1)
                if length < 4:
                    raise ProtocolError("a message has an impossible length")
                if length > self._longest:
                    raise ProtocolError(f"a message is longer than the limit of {self._longest:,} bytes")
                end = at + 1 + length
            if end > size:
                self._chunks.append(data[at:])
                self._lacking = end - size
                return
            add(data[at:end])
            at = end


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + INT32.pack(len(body) + 4) + body


SYNC, FLUSH, NO_DATA, SUSPENDED = message(b"S"), message(b"H"), message(b"n"), message(b"s")


class Bind(NamedTuple):
    """What a Bind message holds after its two names."""

    formats: Sequence[int] = ()
    values: Sequence[Cell] = ()
    result_formats: Sequence[int] = ()

    def is_binary(self, index: int) -> bool:
        formats = self.formats
        return bool(formats[0] if len(formats) == 1 else index < len(formats) and formats[index])


class Field(NamedTuple):
    name: bytes
    type_oid: int
    binary: bool


def string_at(data: bytes, at: int) -> tuple[bytes, int]:
    end = data.find(b"\0", at)
    if end < 0:
        raise ProtocolError("a string in a message has no end")
    return data[at:end], end + 1


def name_at(data: bytes, at: int) -> tuple[bytes, int]:
    if data[at : at + 1] == b"\0":
        return b"", at + 1
    name, end = string_at(data, at)
    return name[:_NAME_BYTES], end


def read_bind(data: bytes, at: int) -> Bind:
    try:
        formats, at = _read_formats(data, at)
        values, at = read_cells(data, at + 2, INT16.unpack_from(data, at)[0])
        result_formats, at = _read_formats(data, at)
    except LayoutError:
        at = -1
    if at != len(data):
        raise ProtocolError("a Bind message is malformed")
    return Bind(formats, values, result_formats)


def read_cells(data: bytes, at: int, count: int) -> tuple[list[Cell], int]:
    cells: list[Cell] = []
    unpack = INT32.unpack_from
    for _ in range(count):
        (length,) = unpack(data, at)
        at += 4
        if length < 0:
            cells.append(None)
        else:
            cells.append(data[at : at + length])
            at += length
    return cells, at


def read_fields(description: bytes, hidden: int) -> tuple[list[Field], bytes]:
    """The columns of a RowDescription but its last `hidden`, and the message that describes only them."""
    fields, at = [], 7
    for _ in range(INT16.unpack_from(description, 5)[0] - hidden):
        name, at = string_at(description, at)
        _, _, type_oid, _, _, binary = _FIELD.unpack_from(description, at)
        fields.append(Field(name, type_oid, bool(binary)))
        at += _FIELD.size
    return fields, message(b"T", INT16.pack(len(fields)) + description[7:at])


def read_report(report: bytes) -> dict[bytes, bytes]:
    """The fields of an error or a notice, by their letters."""
    return {part[:1]: part[1:] for part in report[5:].split(b"\0") if part}


def report(kind: bytes, fields: dict[bytes, bytes]) -> bytes:
    return message(kind, b"".join(b"%b%b\0" % field for field in fields.items()) + b"\0")


def parse(name: bytes, sql: bytes, types: bytes = b"\0\0") -> bytes:
    return message(b"P", b"%b\0%b\0%b" % (name, sql, types))


def bind(portal: bytes, statement: bytes, given: Bind) -> bytes:
    body = _formats(given.formats), _cells(given.values), _formats(given.result_formats)
    return message(b"B", b"%b\0%b\0%b%b%b" % (portal, statement, *body))


def describe(what: bytes, name: bytes) -> bytes:
    return message(b"D", b"%b%b\0" % (what, name))


def close(what: bytes, name: bytes) -> bytes:
    return message(b"C", b"%b%b\0" % (what, name))


def execute(portal: bytes, rows: int = 0) -> bytes:
    return message(b"E", b"%b\0%b" % (portal, INT32.pack(rows)))


def data_row(cells: Sequence[Cell]) -> bytes:
    return message(b"D", _cells(cells))


def _cells(cells: Sequence[Cell]) -> bytes:
    packed = [_NULL if cell is None else INT32.pack(len(cell)) + cell for cell in cells]
    return INT16.pack(len(cells)) + b"".join(packed)


def _formats(formats: Sequence[int]) -> bytes:
    return INT16.pack(len(formats)) + b"".join(map(INT16.pack, formats))


def _read_formats(data: bytes, at: int) -> tuple[list[int], int]:
    end = at + 2 + 2 * INT16.unpack_from(data, at)[0]
    return [code for (code,) in INT16.iter_unpack(data[at + 2 : end])], end
