"""The addresses of a store's data hosts: from the config or from the store, and never from a caller."""

import re
from urllib.parse import urlsplit

from memsieve.config.settings import UpstreamSettings
from memsieve.core.errors import UpstreamError
from memsieve.upstreams.recent import Expiring
from memsieve.upstreams.routes import ShapeError

_HOST_SECONDS = 300
_HOST = re.compile(r"(?:(https?)://)?((?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?(?:/[\w./~-]*)?)", re.ASCII)


class Hosts:
    def __init__(self, upstream: str, settings: UpstreamSettings, key_headers: frozenset[str]) -> None:
        self._upstream = upstream
        self._configured = {name: url.rstrip("/") for name, url in settings.hosts.items()}
        self._scheme = urlsplit(settings.url).scheme
        self._key_headers = sorted(key_headers)
        self._learnt = Expiring(_HOST_SECONDS)

    def known(self, name: str, headers: dict[str, str]) -> str | None:
        return self._configured.get(name) or self._learnt.get(self._key(name, headers))

    def learn(self, name: str, headers: dict[str, str], host: str | None) -> str:
        if not host:
            raise UpstreamError(f"upstream {self._upstream!r} has no host for {name!r} yet; try again")
        if (parts := _HOST.fullmatch(host)) is None:
            raise ShapeError("its `host` is not an address")
        scheme = parts[1] or self._scheme
        if scheme == "http" and self._scheme == "https":
            raise ShapeError("its `host` has no TLS; name it in `hosts` if that is meant")
        url = f"{scheme}://{parts[2].rstrip('/')}"
        self._learnt.put(self._key(name, headers), url)
        return url

    def forget(self, name: str, headers: dict[str, str]) -> None:
        self._learnt.drop(self._key(name, headers))

    def clear(self) -> None:
        self._learnt.clear()

    def _key(self, name: str, headers: dict[str, str]) -> tuple[str | None, ...]:
        # Callers who bring their own keys may be of different projects, which can use the same name.
        return name, *map(headers.get, self._key_headers)
