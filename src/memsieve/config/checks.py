"""Mistakes in settings of the right shape. No message quotes a value: it might be a pasted key."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from memsieve.config.address import parse_address
from memsieve.config.clients import LOCAL, OPERATOR
from memsieve.config.postgres import DEFAULT_LISTEN, read_database
from memsieve.config.settings import ClientSettings, ResolverSettings, Settings, UpstreamSettings
from memsieve.core.documents import suggest
from memsieve.core.labels import TRUST_RANK
from memsieve.core.yaml_tree import Path

# Stores that are known to need a key. Of any other, only `doctor` can tell.
_HOSTED = frozenset(("api.mem0.ai", "api.pinecone.io", "api.getzep.com"))
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ROUTE = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE) (?=/)(/([\w.~:@-]+|\{\w+\}))*/?", re.ASCII)


class Mistake(NamedTuple):
    path: Path
    message: str
    hint: str
    # The setting whose absence is the cause.
    unless: str | None = None


def mistakes(settings: Settings) -> Iterator[Mistake]:
    address = parse_address(settings.listen)
    if address is None or address.port is None:
        yield Mistake(("listen",), "must be HOST:PORT", "write it like 127.0.0.1:8700")
    elif not address.is_loopback and not settings.clients:
        yield Mistake(
            ("listen",),
            "is beyond loopback, where anyone could call without a key",
            "add `clients`, or listen on 127.0.0.1",
            unless="clients",
        )
    if settings.monitoring_listen is not None:
        monitoring = parse_address(settings.monitoring_listen)
        if monitoring is None or monitoring.port is None:
            yield Mistake(("monitoring_listen",), "must be HOST:PORT", "write it like 0.0.0.0:8701")
    yield from _redis_mistakes(settings)
    for name, path in (("data_dir", settings.data_dir), ("policy", settings.policy)):
        if path is not None and (not path.strip() or "\0" in path):
            yield Mistake((name,), "is not a path", "give one, or leave the setting out")
    for name, client in settings.clients.items():
        yield from _client_mistakes(name, client)
    for name, upstream in settings.upstreams.items():
        yield from _upstream_mistakes(("upstreams", name), upstream, settings)
    for name, resolver in settings.resolvers.items():
        yield from _resolver_mistakes(("resolvers", name), resolver, settings)


def _redis_mistakes(settings: Settings) -> Iterator[Mistake]:
    hint = "write it like redis://127.0.0.1:6379/0"
    sentinel = settings.redis_sentinel
    if settings.redis_url is None:
        # Or else the embedded store would be used, unnoticed.
        if settings.redis_password_env or settings.redis_nodes or sentinel or settings.redis_replicas:
            yield Mistake(("redis_url",), "is required by the other Redis settings", hint, "redis_url")
    elif not re.match(r"(redis[\w+-]*|unix)://", settings.redis_url):
        yield Mistake(("redis_url",), "is not a Redis URL", hint)
    if settings.redis_password_env is not None:
        yield from _variable_mistakes(("redis_password_env",), settings.redis_password_env)
    if sentinel and sentinel.password_env is not None:
        yield from _variable_mistakes(("redis_sentinel", "password_env"), sentinel.password_env)


def _client_mistakes(name: str, client: ClientSettings) -> Iterator[Mistake]:
    path = ("clients", name)
    if name in (LOCAL.name, OPERATOR.name):
        yield Mistake(path, "is the name of a built-in client", "choose another, such as `app`")
    yield from _variable_mistakes((*path, "key_env"), client.key_env)
    trust = client.default_labels.source_trust
    if trust and client.max_trust and TRUST_RANK[trust] < TRUST_RANK[client.max_trust]:
        yield Mistake(
            (*path, "default_labels", "source_trust"),
            f"is above this client's `max_trust`, which is {client.max_trust}",
            "lower it, or raise `max_trust`",
        )


def blank_identities(clients: dict[str, dict[str, Any]]) -> Iterator[Mistake]:
    """In clients as written: a `user:` whose value went missing must not yield a key for every user."""
    for name, client in clients.items():
        for field in ("user", "agent", "team", "role"):
            if field in client and (not client[field] or client[field] != client[field].strip()):
                hint = "give the id as it is stored, or remove the setting"
                yield Mistake(("clients", name, field), "is blank, or has spaces around it", hint)


def _upstream_mistakes(path: Path, upstream: UpstreamSettings, settings: Settings) -> Iterator[Mistake]:
    url = _split_url(upstream.url)
    if upstream.kind == "pgvector":
        yield from _postgres_mistakes(path, upstream, settings)
    elif upstream.listen or upstream.tables or upstream.functions or upstream.allow:
        hint = "remove `listen`, `tables`, `functions` and `allow`"
        yield Mistake(path, "has settings that are only for `kind: pgvector`", hint)
    elif url is None:
        yield Mistake((*path, "url"), "is not an http or https URL", "write it like https://api.mem0.ai")
    elif "@" in url.netloc or "?" in upstream.url or "#" in upstream.url:
        yield Mistake(
            (*path, "url"),
            "must have no user, password, query or fragment",
            "name the store's key with `api_key_env`",
        )
    elif settings.clients and upstream.api_key_env is None and url.hostname in _HOSTED:
        yield Mistake(
            (*path, "api_key_env"),
            "is required: this store needs a key, and a client's key is never forwarded",
            "name the variable that holds the store's key",
            unless="api_key_env",
        )
    if upstream.api_key_env is not None:
        yield from _variable_mistakes((*path, "api_key_env"), upstream.api_key_env)
    for index_name, host in upstream.hosts.items():
        if upstream.kind != "pinecone":
            yield Mistake((*path, "hosts"), "is only for `kind: pinecone`", "remove it")
        elif _split_url(host) is None or not {"@", "?", "#"}.isdisjoint(host):
            hint = "write it like https://docs-abc1234.svc.aped-4627-b74a.pinecone.io"
            yield Mistake((*path, "hosts", index_name), "is not a plain http or https URL", hint)
    for index, route in enumerate(upstream.allow_routes):
        if not _ROUTE.fullmatch(route):
            hint = "write it like `GET /v1/things/{id}/`, with the method in capitals"
            yield Mistake((*path, "allow_routes", index), "must be a method and a path", hint)
    yield from _tenant_mistakes((*path, "tenants"), upstream.tenants, settings)


def _resolver_mistakes(path: Path, resolver: ResolverSettings, settings: Settings) -> Iterator[Mistake]:
    if sum(map(bool, (resolver.folder, resolver.url, resolver.upstream))) != 1:
        yield Mistake(
            path, "must have exactly one of `folder`, `url` and `upstream`", "write it like `folder: docs`"
        )
    if resolver.url and (_split_url(resolver.url) is None or not set("@?#").isdisjoint(resolver.url)):
        hint = "write it like https://wiki.example.com/docs/"
        yield Mistake((*path, "url"), "must be an http or https URL with no user, query or fragment", hint)
    if (named := settings.upstreams.get(resolver.upstream or "")) and named.kind == "pgvector":
        yield Mistake((*path, "upstream"), "can't be a pgvector upstream", "use `folder` or `url`")
    if resolver.upstream and resolver.upstream not in settings.upstreams:
        yield Mistake(
            (*path, "upstream"), "is no upstream's name", suggest(resolver.upstream, settings.upstreams)
        )
    if resolver.api_key_env is not None:
        yield from _variable_mistakes((*path, "api_key_env"), resolver.api_key_env)
    yield from _tenant_mistakes((*path, "tenants"), resolver.tenants, settings)


def _postgres_mistakes(path: Path, upstream: UpstreamSettings, settings: Settings) -> Iterator[Mistake]:
    try:
        read_database(upstream.url)
    except ValueError as error:
        yield Mistake((*path, "url"), str(error), "write it like postgresql://app@127.0.0.1:5432/app")
    address = parse_address(upstream.listen or DEFAULT_LISTEN)
    if address is None or address.port is None:
        yield Mistake((*path, "listen"), "must be HOST:PORT", f"write it like {DEFAULT_LISTEN}")
    elif not address.is_loopback and not settings.clients:
        hint = "add `clients`, or listen on 127.0.0.1"
        yield Mistake((*path, "listen"), "is beyond loopback, and so needs keys", hint, "clients")
    if upstream.allow_routes:
        yield Mistake((*path, "allow_routes"), "is not for pgvector", "name views and functions in `allow`")
    if upstream.fields.text:
        yield Mistake((*path, "fields", "text"), "is not for pgvector", "give each table its `text`")
    for section, declared in (("tables", upstream.tables), ("functions", upstream.functions)):
        for name, table in declared.items():
            if not re.fullmatch(r"[^.\s]([^.]*\.)?[^.]*(?<![\s)])", name):
                yield Mistake((*path, section, name), "must be SCHEMA.NAME", "write it like public.memories")
            if table.preset is None and not (table.id and table.text):
                hint = "write it like {id: id, text: content, metadata: metadata}"
                yield Mistake((*path, section, name), "needs a `preset`, or `id` and `text`", hint, name)


def _tenant_mistakes(path: Path, named: tuple[str, ...] | None, settings: Settings) -> Iterator[Mistake]:
    tenants = {client.tenant for client in settings.clients.values()} or {LOCAL.tenant}
    if named is None and len(tenants) > 1:
        yield Mistake(
            path,
            "is required, because the clients are of several tenants",
            f"list those who may use this store, out of {', '.join(sorted(tenants))}",
            unless="tenant",
        )
    if named == ():
        yield Mistake(path, "must not be empty", "name a tenant, or remove the upstream")
    for index, tenant in enumerate(named or ()):
        if tenant not in tenants | {OPERATOR.tenant}:
            yield Mistake((*path, index), "is no client's tenant", suggest(tenant, tenants), "tenant")


def _variable_mistakes(path: Path, variable: str) -> Iterator[Mistake]:
    if not _VARIABLE.fullmatch(variable):
        hint = "write a name such as APP_KEY, with no `$`; the key itself stays out of the config"
        yield Mistake(path, "must be the name of an environment variable", hint)


def _split_url(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return None
    return url if usable and text.isprintable() and " " not in text else None
