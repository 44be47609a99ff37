"""The address of a pgvector upstream, as libpq's URLs give it."""

from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from memsieve.config.clients import read_key
from memsieve.config.settings import UpstreamSettings

DEFAULT_LISTEN = "127.0.0.1:8732"
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey")


class Database(NamedTuple):
    host: str
    port: int
    name: str
    user: str
    password: str | None
    sslmode: str = "prefer"
    sslrootcert: str | None = None
    sslcert: str | None = None
    sslkey: str | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"postgresql://{self.user}@{host}:{self.port}/{self.name}"


def read_database(text: str) -> Database:
    """Raises a `ValueError` that quotes nothing of the URL."""
    try:
        url = urlsplit(text.strip())
        port, options = url.port or 5432, dict(parse_qsl(url.query))
    except ValueError:
        raise ValueError("is not a Postgres URL") from None
    # SQLAlchemy's URLs name the driver as well.
    if url.scheme.partition("+")[0] not in ("postgresql", "postgres") or not url.hostname:
        raise ValueError("is not a Postgres URL with a host")
    if not url.username:
        raise ValueError("names no user")
    if url.fragment or not options.keys() <= set(_OPTIONS):
        raise ValueError(f"may have no option but {', '.join(_OPTIONS)}")
    if options.get("sslrootcert") == "system":
        options.setdefault("sslmode", "verify-full")
    if options.get("sslmode", "prefer") not in _SSL_MODES:
        raise ValueError(f"has an `sslmode` that is none of {', '.join(_SSL_MODES)}")
    user, password = unquote(url.username), unquote(url.password) if url.password else None
    return Database(url.hostname, port, unquote(url.path[1:]) or user, user, password, **options)


def database_of(upstream: UpstreamSettings) -> Database:
    database = read_database(upstream.url)
    return database._replace(password=read_key(upstream.api_key_env)) if upstream.api_key_env else database


def shown_url(upstream: UpstreamSettings) -> str:
    """Without its password."""
    return str(read_database(upstream.url)) if upstream.kind == "pgvector" else upstream.url
