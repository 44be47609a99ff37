"""Errors as the JSON API answers them."""

import logging

from msgspec import json

from memsieve.actions.failures import error_body
from memsieve.bugs import describe_bug
from memsieve.core.errors import CallerError, MemsieveError, UnavailableError
from memsieve.server.asgi import JSON, Send, respond

log = logging.getLogger("memsieve")


class WrongMethodError(CallerError):
    def __init__(self, allowed: str) -> None:
        super().__init__(f"this route takes {allowed}", code="method_not_allowed", status=405)
        self.allowed = allowed


def explained(error: Exception) -> MemsieveError:
    """Anything but memsieve's own errors is a bug: it is logged, and the caller learns no more than that."""
    if isinstance(error, MemsieveError):
        return error
    log.error("%s", describe_bug(error))
    return MemsieveError("memsieve failed on this request; its log says where")


def error_headers(error: MemsieveError) -> dict[str, str]:
    if isinstance(error, UnavailableError):
        return {"retry-after": "1"}
    if isinstance(error, WrongMethodError):
        return {"allow": error.allowed}
    return {"www-authenticate": "Bearer"} if error.status == 401 else {}


async def send_error(send: Send, error: MemsieveError) -> None:
    headers = [(name.encode(), value.encode()) for name, value in error_headers(error).items()]
    await respond(send, error.status, [JSON, *headers], json.encode(error_body(error)))
