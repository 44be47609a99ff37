"""memsieve's errors as Postgres errors, and Postgres's errors without the values that they quote."""

from enum import IntEnum

from memsieve.core.errors import ForbiddenError, LimitError, MemsieveError, UnavailableError
from memsieve.upstreams.postgres import wire

# Severity, code, and the names of the schema, table, column, type and constraint.
_WITHOUT_VALUES = (b"S", b"V", b"C", b"s", b"t", b"c", b"d", b"n")
# Classes and codes whose message names objects and never a value.
_PLAIN_CODES = (b"08", b"23", b"25", b"34", b"40", b"53", b"55", b"57", b"42501", b"42P03", b"42P07")
# In these files of pgvector, the code 22000 tells of dimensions.
_VECTOR_FILES = (b"vector.c", b"halfvec.c", b"sparsevec.c")
_WITHHELD = (
    b"memsieve: the server's message is withheld, since it may quote a memory; it is in the server's log"
)


class Guard(IntEnum):
    """What a statement's errors and notices may give away."""

    NOTHING = 0
    # It touches governed rows, which details and triggers may quote.
    ROWS = 1
    # It computes with governed text, which any message may quote.
    TEXT = 2


class SqlError(MemsieveError):
    def __init__(self, sqlstate: str, message: str, hint: str | None = None, position: int = 0) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.hint = hint
        self.position = position


def refusal(why: str, hint: str) -> SqlError:
    return SqlError("42501", why, hint)


def report_of(error: MemsieveError, severity: str = "ERROR") -> bytes:
    fields = {"S": severity, "V": severity, "C": _sqlstate(error), "M": f"memsieve: {error.message}"}
    if isinstance(error, SqlError):
        fields |= {"H": error.hint or "", "P": str(error.position or "")}
    encoded = {key.encode(): text.replace("\0", "").encode(errors="replace") for key, text in fields.items()}
    return wire.report(b"N" if severity == "WARNING" else b"E", {k: v for k, v in encoded.items() if v})


def scrubbed(report: bytes, guard: Guard) -> bytes:
    """An error or a notice as it may be shown. A notice that may quote a memory becomes nothing."""
    fields = wire.read_report(report)
    code = fields.get(b"C", b"")
    # Only the analysis of a statement gives a position, and that comes before any row is read.
    if b"P" in fields:
        return wire.report(report[:1], {key: value for key, value in fields.items() if key != b"P"})
    from_routine = code.startswith(b"P0") or fields.get(b"F", b"").startswith(b"pl") or b"q" in fields
    plain = code.startswith(_PLAIN_CODES) or (code == b"22000" and fields.get(b"F") in _VECTOR_FILES)
    shown = not from_routine and (plain or guard < Guard.TEXT)
    if report[:1] == b"N" and (not shown or b"W" in fields):
        return b""
    kept = {key: fields[key] for key in (_WITHOUT_VALUES if shown else _WITHOUT_VALUES[:3]) if key in fields}
    if shown and b"R" in fields:
        # asyncpg tells an outdated prepared statement by the routine's name.
        kept[b"R"] = fields[b"R"]
    return wire.report(report[:1], kept | {b"M": fields.get(b"M", b"") if shown else _WITHHELD})


def _sqlstate(error: MemsieveError) -> str:
    if isinstance(error, SqlError):
        return error.sqlstate
    if isinstance(error, ForbiddenError) or error.code == "placeholder_write":
        return "42501"
    if isinstance(error, LimitError):
        return "54000"
    return "58000" if isinstance(error, UnavailableError) else "XX000"
