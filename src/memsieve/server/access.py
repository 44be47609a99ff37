"""Which client a request comes from."""

from functools import lru_cache
from hashlib import blake2s

from memsieve.config.address import parse_address
from memsieve.config.clients import LOCAL, OPERATOR
from memsieve.core.callers import Client
from memsieve.core.errors import CallerError, ForbiddenError
from memsieve.server.asgi import Headers

KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key")
_SCHEMES = frozenset((b"bearer", b"token", b"api-key"))


class Access:
    def __init__(self, clients: dict[str, Client], operator_key: str) -> None:
        self._keyless = not clients
        # Keys are looked up by digest, so the time taken says nothing of how close a guess was.
        self._clients = {
            blake2s(key.encode()).digest(): client
            for key, client in {**clients, operator_key: OPERATOR}.items()
        }

    def authenticate(self, headers: Headers) -> Client:
        if self._keyless:
            _refuse_web_pages(headers)
        presented = False
        for name in KEY_HEADERS:
            key = headers.get(name)
            if key is None:
                continue
            if name == b"authorization":
                scheme, _, key = key.partition(b" ")
                if scheme.lower() not in _SCHEMES:
                    continue
            if client := self._clients.get(blake2s(key.strip()).digest()):
                return client
            presented = True
        if self._keyless:
            # Any other key is the store's own.
            return LOCAL
        raise CallerError(
            "this key belongs to none of memsieve's `clients`"
            if presented
            else "a client's key is needed, as `Authorization: Bearer KEY` or `X-API-Key: KEY`",
            code="unauthorized",
            status=401,
        )


def _refuse_web_pages(headers: Headers) -> None:
    """A page in a local browser can reach loopback: directly, or under its own name by DNS rebinding."""
    host = headers.get(b"host", b"localhost")
    if not _is_loopback(host):
        raise ForbiddenError(
            "without `clients`, memsieve answers only as localhost or a loopback address",
            code="foreign_host",
        )
    origin = headers.get(b"origin")
    if (origin is not None and origin.partition(b"://")[2] != host) or headers.get(
        b"sec-fetch-site", b"none"
    ) not in (b"none", b"same-origin"):
        raise ForbiddenError("without `clients`, memsieve doesn't answer web pages", code="foreign_origin")


@lru_cache(maxsize=8)
def _is_loopback(host: bytes) -> bool:
    address = parse_address(host.decode("latin-1"))
    return address is not None and address.is_loopback
