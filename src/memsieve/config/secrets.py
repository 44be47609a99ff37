"""What the settings only point to: keys in the environment, and the TLS files."""

import ssl
from collections.abc import Iterator
from pathlib import Path

from memsieve.config.checks import Mistake
from memsieve.config.clients import read_key
from memsieve.config.settings import Settings, Tls
from memsieve.core.errors import ConfigError

SHORTEST_CLIENT_KEY = 16
MAKE_KEY = "`openssl rand -hex 24` makes a good key"


def key_mistakes(settings: Settings) -> Iterator[Mistake]:
    # A client with the store's key could go around the proxy.
    holders: dict[str, str] = {}
    for name, upstream in settings.upstreams.items():
        if variable := upstream.api_key_env:
            if flaw := _flaw(variable, 1):
                yield Mistake(("upstreams", name, "api_key_env"), flaw, "set it to the store's key")
            holders[read_key(variable)] = f"upstream `{name}`"
    for name, resolver in settings.resolvers.items():
        if resolver.api_key_env and (flaw := _flaw(resolver.api_key_env, 1)):
            yield Mistake(("resolvers", name, "api_key_env"), flaw, "set it to the server's token")
    for name, client in settings.clients.items():
        key = read_key(client.key_env)
        flaw = _flaw(client.key_env, SHORTEST_CLIENT_KEY)
        if not flaw and key in holders:
            flaw = f"{client.key_env} holds the same key as {holders[key]} has"
        if flaw:
            yield Mistake(("clients", name, "key_env"), flaw, MAKE_KEY)
        holders[key] = f"client `{name}`"


def _flaw(variable: str, shortest: int) -> str | None:
    key = read_key(variable)
    if not key:
        return f"the environment variable {variable} is missing or empty"
    if not (key.isascii() and key.isprintable()):
        return f"{variable} holds characters that can't be sent in a header"
    return f"{variable} must hold at least {shortest} characters" if len(key) < shortest else None


def tls_context(tls: Tls) -> ssl.SSLContext:
    for setting, file in (("cert_file", tls.cert_file), ("key_file", tls.key_file)):
        if not Path(file).is_file():
            raise ConfigError(f"tls.{setting}: there is no file {file}")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would wait for one to be typed.
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        cause = (error.reason or "not readable as PEM") if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(
            f"tls: can't use {tls.cert_file} with {tls.key_file} ({cause}); "
            "give a PEM certificate and its unencrypted key"
        ) from None
    return context
