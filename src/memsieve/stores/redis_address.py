"""From the settings to redis-py connections. No message here repeats the URL, which may hold a password."""

import os
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio.connection import AbstractConnection, Connection, parse_url
from redis.exceptions import RedisError

from memsieve.config.settings import Settings
from memsieve.core.errors import ConfigError

Address = tuple[str, int]

_SENTINEL_PORT = 26379
_REDIS_PORT = 6379
_URL_FORM = "redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss://... or unix://PATH"


class Dialer:
    def __init__(self, settings: Settings) -> None:
        self._options = _parse(settings.redis_url or "")
        self._kind = self._options.pop("connection_class", Connection)
        self.sentinel = settings.redis_sentinel
        port = self._options.pop("port", _SENTINEL_PORT if self.sentinel else _REDIS_PORT)
        first = (self._options.pop("host", None) or self._options.get("path", "localhost"), port)
        self.seeds: list[Address] = [first, *map(_split, settings.redis_nodes)]
        if settings.redis_password_env:
            self._options["password"] = _password(settings.redis_password_env)
        # Deadlines are the callers'. Connecting gets a part of one, to leave time for another node.
        self._options.setdefault("socket_connect_timeout", settings.limits.store_seconds / 3)
        self._options.update(
            socket_timeout=None,
            protocol=2,
            decode_responses=False,
            driver_info=None,
            socket_read_size=1 << 18,
        )
        self._sentinel_options: dict[str, Any] = {
            **self._options,
            "db": 0,
            "username": None,
            "password": None,
        }
        if self.sentinel and self.sentinel.password_env:
            password = _password(self.sentinel.password_env)
            self._sentinel_options.update(username=self.sentinel.username, password=password)
        try:
            self.connection(first)
        except (TypeError, ValueError, RedisError):
            raise ConfigError(
                "`redis_url` has an option that redis-py doesn't take; those for TLS need rediss://"
            ) from None

    def connection(self, address: Address, *, to_sentinel: bool = False) -> AbstractConnection:
        options = self._sentinel_options if to_sentinel else self._options
        where = {} if "path" in options else {"host": address[0], "port": address[1]}
        connection: AbstractConnection = self._kind(**options, **where)
        return connection

    def describe(self, error: BaseException) -> str:
        # Redis repeats the arguments of a command that it doesn't know.
        text = str(error).partition(", with args")[0] or type(error).__name__
        for options in (self._options, self._sentinel_options):
            if options.get("password"):
                text = text.replace(options["password"], "***")
        return text


def _parse(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url.strip())
        options = dict(parse_url(url.strip()))
    except ValueError:
        parts = None
    if parts is None or "@" in parts.fragment + parts.query:
        raise ConfigError(f"`redis_url` must be {_URL_FORM}, with the password percent-encoded")
    if parts.scheme != "unix" and not (parts.hostname and (parts.path.strip("/") or "0").isdecimal()):
        raise ConfigError(f"`redis_url` must be {_URL_FORM}, with the password percent-encoded")
    return options


def _split(node: str) -> Address:
    host, _, port = node.rpartition(":")
    if not host or "@" in host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ConfigError("each of `redis_nodes` must be HOST:PORT")
    return host.strip("[]"), int(port)


def _password(variable: str) -> str:
    if password := os.environ.get(variable, "").strip("\r\n"):
        return password
    raise ConfigError(f"{variable} must hold the Redis password, and it is not set")
