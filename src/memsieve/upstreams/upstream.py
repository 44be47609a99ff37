"""One configured store: how to call it, and on what terms its rows are judged."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec import Raw

from memsieve.config.clients import read_key
from memsieve.config.settings import Limits, UpstreamSettings
from memsieve.config.terms import terms_of
from memsieve.core.errors import ConfigError, UpstreamError
from memsieve.core.model import Candidate
from memsieve.telemetry.meters import UpstreamMeter
from memsieve.upstreams.connection import Connection, UnreachableError
from memsieve.upstreams.hosts import Hosts
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.recent import Recent
from memsieve.upstreams.routes import Api, Find, Row, ShapeError, StoreKind

# No method overrides, cookies or conditional headers: a reply must be what its route promises, and whole.
_USUAL_HEADERS = frozenset(("content-type", "user-agent", "idempotency-key", "traceparent", "tracestate"))
_UNREADABLE = (ShapeError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_CAUSES: dict[type, str] = {RecursionError: "it is nested too deeply", UnicodeDecodeError: "it isn't UTF-8"}


class RefusalError(Exception):
    """The store said no to a call of memsieve's own. The caller gets the store's answer."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(f"the upstream answered {reply.status}")
        self.reply = reply


class Upstream:
    def __init__(
        self, name: str, settings: UpstreamSettings, kind: StoreKind, limits: Limits, *, forwards_keys: bool
    ) -> None:
        self.name = name
        self.settings = settings
        self.kind = kind
        self.limits = limits
        self.terms = terms_of(name, settings)
        self.memory_kind = settings.memory_kind
        self.forwards_keys = forwards_keys and settings.api_key_env is None
        self._passed = (
            _USUAL_HEADERS | kind.headers | (kind.key_headers if self.forwards_keys else frozenset())
        )
        self._key = read_key(settings.api_key_env) if settings.api_key_env else None
        self._connection = Connection(name, settings.url, limits)
        self.meter = UpstreamMeter()
        self.recent = Recent()
        self._hosts = Hosts(name, settings, kind.key_headers)

    def headers_for(self, api: Api, callers_headers: dict[str, str]) -> dict[str, str]:
        passed = self._passed
        headers = {name: value for name, value in callers_headers.items() if name in passed}
        headers["accept"] = "application/json"
        if self._key:
            name, value = api.credential(self._key)
            headers[name] = value
        elif self._key is not None:
            raise ConfigError(
                f"{self.settings.api_key_env} is not set; upstream {self.name!r} needs it", status=500
            )
        return headers

    async def send(self, request: Request, headers: dict[str, str], *, writes: bool = False) -> Reply:
        directory = self.kind.directory
        if directory is None or (hosted := directory.split(request.path)) is None:
            return await self.meter.timed(self._connection.send(request, headers, writes=writes))
        name, path = hosted
        if (host := self._hosts.known(name, headers)) is None:
            reply = await StoreCalls(self, self.kind.apis[0], headers).get(
                directory.describe(name), tolerating=range(400, 500)
            )
            if not reply.ok:
                return reply
            with self.understanding():
                host = self._hosts.learn(name, headers, directory.host_in(reply.body))
        # A name that was deleted and made again has another host.
        try:
            reply = await self.meter.timed(
                self._connection.send(request, headers, writes=writes, url=host + path)
            )
        except UnreachableError:
            self._hosts.forget(name, headers)
            raise
        if reply.status in (401, 403, 404):
            self._hosts.forget(name, headers)
        return reply

    def forget_hosts(self) -> None:
        self._hosts.clear()

    def candidates(self, api: Api, rows: Sequence[Row], collection: str = "") -> list[Candidate]:
        if len(rows) > self.limits.candidates:
            raise ShapeError(
                f"it has {len(rows):,} rows, and `limits.candidates` is {self.limits.candidates:,}"
            )
        read, fields, kind, nesting = (
            api.layout.read,
            self.terms.fields,
            self.memory_kind,
            self.limits.nesting,
        )
        return [read(row, fields, kind, collection, nesting) for row in rows]

    async def fetch(
        self,
        api: Api,
        headers: dict[str, str],
        memory_ids: Sequence[str],
        collection: str = "",
        find: Find | None = None,
    ) -> dict[str, Candidate]:
        """The rows as the store has them now. Those that it doesn't have are left out."""
        with self.understanding():
            calls, wanted = StoreCalls(self, api, headers), list(dict.fromkeys(memory_ids))
            rows = await (find or api.find)(calls, collection, wanted)
            return dict(zip(rows, self.candidates(api, list(rows.values()), collection), strict=True))

    async def find_api(self, callers_headers: dict[str, str] | None = None) -> Api:
        """Which of its kind's protocols the store speaks."""
        statuses = []
        for api in self.kind.apis:
            reply = await self.send(api.probe, self.headers_for(api, callers_headers or {}) | api.own_headers)
            if reply.ok:
                return api
            statuses.append(reply.status)
        if not {401, 403}.isdisjoint(statuses):
            fix = f"check {self.settings.api_key_env}" if self._key else "set `api_key_env`"
            raise UpstreamError(f"upstream {self.name!r} wants another key; {fix}", code="upstream_key")
        raise UpstreamError(
            f"upstream {self.name!r} doesn't answer like {self.settings.kind}; check its `url`"
        )

    @contextmanager
    def understanding(self) -> Iterator[None]:
        """Around the reading of a reply."""
        try:
            yield
        except _UNREADABLE as error:
            # msgspec names types and positions, and no values, for the shapes that routes ask of it.
            cause = _CAUSES.get(type(error), error)
            raise UpstreamError(
                f"the reply of upstream {self.name!r} can't be understood, so it is withheld: {cause}",
                code="upstream_reply_unreadable",
            ) from None

    def message_of(self, reply: Reply) -> Reply:
        """An error or an acknowledgement, without anything else that it may carry."""
        if reply.ok and not reply.body:
            return reply
        if reply.ok and reply.body.startswith(b'"'):
            return reply.with_json(b'"OK"')
        try:
            body = msgspec.json.decode(reply.body, type=dict[str, Raw])
        except _UNREADABLE:
            body = {}
        kept = {key: value for key, value in body.items() if key in self.kind.message_keys}
        if not kept and not reply.ok:
            kept = self.kind.error_body(
                reply.status, "upstream_error", f"upstream {self.name!r} answered {reply.status}"
            )
        return reply.with_json(msgspec.json.encode(kept))

    async def close(self) -> None:
        await self._connection.close()


class StoreCalls:
    """The `Calls` of one request."""

    __slots__ = ("_api", "_headers", "_upstream", "recent")

    def __init__(self, upstream: Upstream, api: Api, headers: dict[str, str]) -> None:
        self.recent = upstream.recent
        self._upstream = upstream
        self._api = api
        self._headers = headers

    async def get(self, request: Request, *, tolerating: Sequence[int] = ()) -> Reply:
        headers = {**self._headers, "content-type": "application/json", **self._api.own_headers}
        headers.pop("idempotency-key", None)
        return _accepted(await self._upstream.send(request, headers), tolerating)

    async def forward(self, request: Request, *, tolerating: Sequence[int] = ()) -> Reply:
        return _accepted(await self._upstream.send(request, self._headers), tolerating)


def _accepted(reply: Reply, tolerating: Sequence[int]) -> Reply:
    if not reply.ok and reply.status not in tolerating:
        raise RefusalError(reply)
    return reply
