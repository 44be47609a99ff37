"""An error, as the API and the CLI both report it."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from memsieve.core.errors import Issue, MemsieveError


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
