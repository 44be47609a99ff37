"""Errors, named for who is at fault. A message is one line, and never holds memory text or a key."""

from collections.abc import Sequence

from msgspec import Struct


class Issue(Struct, frozen=True, omit_defaults=True):
    """One mistake in a request or a file."""

    path: str
    message: str
    line: int | None = None
    hint: str | None = None


class MemsieveError(Exception):
    status = 500
    code = "internal_error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status: int | None = None,
        issues: Sequence[Issue] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.status = status or self.status
        self.issues = tuple(issues)


class CallerError(MemsieveError):
    status = 400
    code = "invalid_request"


class ForbiddenError(CallerError):
    status = 403
    code = "forbidden"


class NotFoundError(CallerError):
    status = 404
    code = "not_found"


class LimitError(CallerError):
    status = 413
    code = "limit_exceeded"


class ConfigError(MemsieveError):
    status = 400
    code = "invalid_config"


class PolicyError(MemsieveError):
    status = 400
    code = "invalid_policy"


class UpstreamError(MemsieveError):
    status = 502
    code = "upstream_error"


class UnavailableError(MemsieveError):
    """Passing trouble on memsieve's side. HTTP answers carry `Retry-After`."""

    status = 503
    code = "unavailable"


class StoreError(UnavailableError):
    """The ledger or the records can't be read or written, so nothing is released."""

    code = "ledger_unavailable"
