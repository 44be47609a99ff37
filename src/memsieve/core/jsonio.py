"""Reading JSON from outside, with a bound on its nesting."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from memsieve.core.errors import CallerError

T = TypeVar("T")

ANY = msgspec.json.Decoder()
_CONTAINERS = frozenset((dict, list))


def decode(data: bytes, decoder: msgspec.json.Decoder[T], nesting: int) -> T:
    """Decode a request. A `msgspec.ValidationError` is left to the caller, who knows the shape."""
    try:
        if may_nest_past(data, nesting) and nests_past(ANY.decode(data), nesting):
            raise RecursionError
        return decoder.decode(data)
    except RecursionError:
        raise CallerError(
            f"the JSON is nested more than {nesting} deep (`limits.nesting`)", code="limit_exceeded"
        ) from None
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError as error:
        raise CallerError(f"the body is not valid JSON: {error}", code="invalid_json") from None
    except UnicodeDecodeError:
        raise CallerError("the body is not valid JSON: it isn't UTF-8", code="invalid_json") from None


def may_nest_past(data: bytes, nesting: int) -> bool:
    return data.count(b"{") + data.count(b"[") > nesting


def nests_past(value: object, nesting: int) -> bool:
    if type(value) is dict and _CONTAINERS.isdisjoint(map(type, value.values())):
        return False
    level: list[Iterable[Any]] = [(value,)]
    for _ in range(nesting + 1):
        level = [
            child.values() if type(child) is dict else child
            for children in level
            for child in children
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
