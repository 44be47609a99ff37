"""A request's bytes, as an action's input."""

from codecs import BOM_UTF8
from typing import TypeVar

import msgspec

from memsieve.core import jsonio
from memsieve.core.documents import convert
from memsieve.core.errors import CallerError

T = TypeVar("T")


def decode_request(data: bytes, decoder: msgspec.json.Decoder[T], nesting: int) -> T:
    data = data.removeprefix(BOM_UTF8)
    try:
        return jsonio.decode(data, decoder, nesting)
    except msgspec.ValidationError:
        pass
    # The slow way names every mistake, and never quotes a value.
    try:
        value = jsonio.decode(data, jsonio.ANY, nesting)
    except msgspec.ValidationError:
        raise CallerError("the JSON holds a number that is out of range", code="invalid_json") from None
    return convert(value, decoder.type, CallerError)
