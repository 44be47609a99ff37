"""Reading the parts of a request that route tables need."""

from typing import Any
from urllib.parse import parse_qsl

import msgspec

from memsieve.core import jsonio
from memsieve.core.errors import CallerError
from memsieve.upstreams.routes import Asked


def json_object(asked: Asked) -> dict[str, Any]:
    try:
        body = jsonio.decode(asked.request.body or b"{}", jsonio.ANY, asked.limits.nesting)
    except msgspec.ValidationError:
        raise CallerError("the JSON holds a number that is out of range", code="invalid_json") from None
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
