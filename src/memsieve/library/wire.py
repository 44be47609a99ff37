"""Python values as the API's JSON, and the API's errors as exceptions."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec

from memsieve.actions.failures import ErrorBody, UnconfirmedError
from memsieve.core import errors
from memsieve.core.errors import CallerError, MemsieveError

_BY_CODE = {
    kind.code: kind for kind in (errors.ConfigError, errors.PolicyError, errors.StoreError, errors.LimitError)
}
_BY_STATUS: dict[int, type[MemsieveError]] = {
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    500: MemsieveError,
    502: errors.UpstreamError,
    503: errors.UnavailableError,
    504: errors.UpstreamError,
}


def as_builtin(value: object) -> object:
    """For what JSON's encoder doesn't know: other mappings, paths, and NumPy's numbers and arrays."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=as_builtin).encode
decoder_of: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def encode(fields: object) -> bytes:
    """In process too, a request is the JSON that HTTP would carry, so both read it alike."""
    try:
        return _encode(fields)
    except RecursionError:
        raise errors.LimitError("the request holds itself, or is nested too deeply", status=400) from None
    except UnicodeEncodeError:
        raise CallerError("a text holds half of a surrogate pair", code="invalid_json") from None
    except (TypeError, OverflowError) as error:
        raise CallerError(f"the request can't be written as JSON: {error}", code="invalid_json") from None


def to_dict(result: object) -> Any:
    """A method's result as the HTTP API's JSON: dicts, lists and plain values."""
    return msgspec.json.decode(_encode(result))


def error_from(body: ErrorBody) -> MemsieveError:
    if body.error == UnconfirmedError.code:
        return UnconfirmedError(body.message, body.preview)
    kind = _BY_CODE.get(body.error) or _BY_STATUS.get(body.status, CallerError)
    return kind(body.message, code=body.error, status=body.status, issues=body.issues)
