"""Reading the parts of a request that route tables need."""

from typing import Any, TypeVar
from urllib.parse import parse_qsl
from uuid import UUID

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from memsieve.core import jsonio
from memsieve.core.errors import CallerError
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import Asked

T = TypeVar("T")

_RAW_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_LONGEST_COUNT = 18


def json_object(asked: Asked) -> dict[str, Any]:
    body = any_value(asked, asked.request.body or b"{}")
    if not isinstance(body, dict):
        raise CallerError("the body must be a JSON object")
    return body


def query_pairs(asked: Asked) -> list[tuple[str, str]]:
    return parse_qsl(asked.request.query, keep_blank_values=True) if asked.request.query else []


def query_values(asked: Asked) -> dict[str, str]:
    """For a change, whose meaning must not depend on which of two values the store takes."""
    pairs = query_pairs(asked)
    values = dict(pairs)
    if len(values) < len(pairs):
        raise CallerError("a query parameter is given more than once")
    return values


def field_of(body: dict[str, Any], key: str, kind: type, what: str) -> Any:
    """The value, or `None` if there is none."""
    value = body.get(key)
    if value is not None and not isinstance(value, kind):
        raise CallerError(f"`{key}` must be {what}")
    return value


def raw_object(data: bytes | Raw) -> dict[str, Raw]:
    """An object whose values are left as bytes, so that a vector among them costs nothing."""
    return decoded(data, _RAW_OBJECT, "a JSON object")


def decoded(data: bytes | Raw, decoder: msgspec.json.Decoder[T], what: str) -> T:
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        raise CallerError(f"the request must hold {what}: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise CallerError(
            "the body is not valid JSON, or is nested too deeply", code="invalid_json"
        ) from None


def value_of(asked: Asked, body: dict[str, Raw], key: str, kind: type, what: str) -> Any:
    """As `field_of`, for a `raw_object`."""
    return field_of({key: any_value(asked, body[key])}, key, kind, what) if key in body else None


def any_value(asked: Asked, data: bytes | Raw) -> Any:
    try:
        return jsonio.decode(bytes(data), jsonio.ANY, asked.limits.nesting)
    except msgspec.ValidationError:
        raise CallerError("the JSON holds a number that is out of range", code="invalid_json") from None


def count_in(value: Any) -> int | None:
    """A number of rows, as a store reads it. Any other value is for the store to refuse."""
    if isinstance(value, float | str) and (digits := str(value).removesuffix(".0")).isdecimal():
        value = int(digits[:_LONGEST_COUNT])
    return value if type(value) is int and value > 0 else None


def with_body(asked: Asked, body: Any) -> Request:
    """The store is sent what memsieve read, so that a repeated key can't mean one thing to each."""
    return replace(asked.request, body=msgspec.json.encode(body))


def stored_spelling(memory_id: str) -> str:
    """Postgres takes a UUID in any case and without its dashes, and the tombstone must name the row's own."""
    try:
        return str(UUID(memory_id))
    except ValueError:
        return memory_id
