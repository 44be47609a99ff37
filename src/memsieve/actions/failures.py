"""An error, as the API and the CLI both report it."""

import os
import traceback
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from memsieve.core.errors import Issue, MemsieveError

DEBUG_ENV = "MEMSIEVE_DEBUG"


class ErrorBody(Struct, omit_defaults=True):
    status: int
    error: Annotated[str, Meta(description="A stable code, such as `invalid_request`.")]
    message: str
    issues: tuple[Issue, ...] = ()
    preview: Annotated[Any, Meta(description="With `confirmation_required`: what would be done.")] = None


class UnconfirmedError(MemsieveError):
    status = 409
    code = "confirmation_required"

    def __init__(self, message: str, preview: object) -> None:
        super().__init__(message)
        self.preview = preview


def error_body(error: MemsieveError) -> ErrorBody:
    preview = error.preview if isinstance(error, UnconfirmedError) else None
    # A message may quote a file's name, which need not be valid Unicode.
    message = error.message.encode(errors="backslashreplace").decode()
    return ErrorBody(error.status, error.code, message, error.issues, preview)


def describe_bug(error: Exception) -> str:
    """Where it happened. The exception's own message may hold memory text, so it is shown only on request."""
    if os.environ.get(DEBUG_ENV):
        return "".join(traceback.format_exception(error))
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"internal error: {type(error).__name__} at {places} (set {DEBUG_ENV}=1 for details)"
