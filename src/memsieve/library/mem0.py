"""Mem0's in-process `Memory` and `AsyncMemory`, governed as its self-hosted server would be."""

import inspect
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import quote, unquote, urlencode

import msgspec
from msgspec.structs import replace

from memsieve.actions.failures import ErrorBody
from memsieve.config.settings import NAME_PATTERN, UpstreamSettings
from memsieve.core.documents import suggest
from memsieve.core.errors import ConfigError
from memsieve.library.errands import NearbyProxy, Trip
from memsieve.library.extras import needs_extra
from memsieve.library.local import Firewall
from memsieve.library.wire import encode, error_from
from memsieve.upstreams.mem0.tables import MEM0
from memsieve.upstreams.messages import Reply, Request

Json = dict[str, Any]

_ROW_PATH = re.compile(r"/memories/([^/]+)")


class _Call(NamedTuple):
    """A method's call as a request, and how to make Mem0's call from the body that the proxy sends on."""

    request: Request
    method: str
    arguments: Callable[[Json], Json]


class _Wrapper:
    _wraps: ClassVar[str]

    def __init__(
        self,
        memory: Any,
        firewall: Firewall | None = None,
        *,
        upstream: str | None = None,
        name: str | None = None,
        user_id: str | None = None,
        agent_id: str | None = None,
        team_id: str | None = None,
        role: str | None = None,
        run_id: str | None = None,
    ) -> None:
        """`upstream` is a configured one whose settings and records apply. Otherwise the records are filed
        under `name`, which is by default made from the vector store's provider and collection.
        """
        is_async = inspect.iscoroutinefunction(getattr(memory, "search", None))
        if not hasattr(memory, "vector_store") or is_async != (self._wraps == "AsyncMemory"):
            raise TypeError(
                f"{type(self).__name__} wraps mem0.{self._wraps}, not {type(memory).__name__}; "
                "`MemoryClient` takes the proxy's address instead"
            )
        if not isinstance(firewall, Firewall | None):
            raise TypeError("Mem0's library needs a local `Firewall`; give it the server's config file")
        firewall = firewall or Firewall()
        # The ledger entry of the read that ended last, in whichever thread.
        self.last_trace_id: str | None = None
        self._memory = memory
        self._proxy = NearbyProxy(firewall, *_upstream(firewall, memory, upstream, name), MEM0)
        who = {"user": user_id, "agent": agent_id, "team": team_id, "role": role, "run": run_id}
        self._headers = {f"x-memsieve-{key}": str(value) for key, value in who.items() if value is not None}

    @classmethod
    def from_config(cls, config_dict: Json, firewall: Firewall | None = None, **options: Any) -> Self:
        with needs_extra("mem0", "mem0"):
            import mem0
        return cls(getattr(mem0, cls._wraps).from_config(config_dict), firewall, **options)

    def close(self) -> None:
        """Close Mem0. The firewall stays open."""
        self._memory.close()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{type(self).__name__} has no {name!r}: it offers only what it can govern, "
            "and anything else of Mem0's could show a withheld memory"
        )

    def _trip(self, call: _Call) -> Trip:
        return Trip(self._proxy, replace(call.request, headers=self._headers))

    def _perform(self, call: _Call, sent: Request) -> Any:
        # The proxy reads rows for itself, to check an owner or to judge a history.
        if sent.method == "GET" and (row := _ROW_PATH.fullmatch(sent.path)):
            return self._memory.get(unquote(row[1]))
        return getattr(self._memory, call.method)(**call.arguments(msgspec.json.decode(sent.body or b"{}")))

    def _result(self, reply: Reply) -> Any:
        body = msgspec.json.decode(reply.body)
        if reply.ok:
            self.last_trace_id = dict(reply.headers).get("x-memsieve-trace", self.last_trace_id)
            return body
        if "code" not in body:
            # A row that is missing, or another owner's. This is what Mem0 raises.
            raise ValueError(body["detail"])
        raise error_from(ErrorBody(reply.status, body["code"], body["detail"].removeprefix("memsieve: ")))


class GovernedMemory(_Wrapper):
    """`GovernedMemory(Memory(...))` has the methods of `mem0.Memory`, and nothing that leads around them."""

    _wraps = "Memory"

    def add(self, messages: Any, **options: Any) -> Any:
        return self._run(_add(messages, options))

    def search(self, query: str, **options: Any) -> Any:
        return self._run(_search(query, options))

    def get(self, memory_id: str) -> Any:
        return self._run(_on_row("GET", "get", memory_id))

    def get_all(self, **options: Any) -> Any:
        return self._run(_get_all(options))

    def history(self, memory_id: str) -> Any:
        return self._run(_on_row("GET", "history", memory_id, "/history"))

    def update(
        self, memory_id: str, text: str | None = None, metadata: Json | None = None, **options: Any
    ) -> Any:
        return self._run(_update(memory_id, text, metadata, options))

    def delete(self, memory_id: str) -> Any:
        return self._run(_on_row("DELETE", "delete", memory_id))

    def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> Any:
        return self._run(_delete_all(user_id=user_id, agent_id=agent_id, run_id=run_id))

    def reset(self) -> None:
        self._run(_RESET)

    def _run(self, call: _Call) -> Any:
        return self._result(self._trip(call).run(lambda sent: self._perform(call, sent)))


class AsyncGovernedMemory(_Wrapper):
    """The same for `mem0.AsyncMemory`."""

    _wraps = "AsyncMemory"

    async def add(self, messages: Any, **options: Any) -> Any:
        return await self._run(_add(messages, options))

    async def search(self, query: str, **options: Any) -> Any:
        return await self._run(_search(query, options))

    async def get(self, memory_id: str) -> Any:
        return await self._run(_on_row("GET", "get", memory_id))

    async def get_all(self, **options: Any) -> Any:
        return await self._run(_get_all(options))

    async def history(self, memory_id: str) -> Any:
        return await self._run(_on_row("GET", "history", memory_id, "/history"))

    async def update(
        self, memory_id: str, text: str | None = None, metadata: Json | None = None, **options: Any
    ) -> Any:
        return await self._run(_update(memory_id, text, metadata, options))

    async def delete(self, memory_id: str) -> Any:
        return await self._run(_on_row("DELETE", "delete", memory_id))

    async def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> Any:
        return await self._run(_delete_all(user_id=user_id, agent_id=agent_id, run_id=run_id))

    async def reset(self) -> None:
        await self._run(_RESET)

    async def _run(self, call: _Call) -> Any:
        return self._result(await self._trip(call).arun(lambda sent: self._perform(call, sent)))


def _upstream(
    firewall: Firewall, memory: Any, upstream: str | None, name: str | None
) -> tuple[str, UpstreamSettings]:
    configured = {key: one for key, one in firewall.settings.upstreams.items() if one.kind == "mem0"}
    if upstream is not None:
        if name is not None:
            raise ConfigError("give `upstream` or `name`, and not both")
        if upstream not in configured:
            hint = suggest(upstream, configured) if configured else "add it to the config, or use `name`"
            raise ConfigError(f"no Mem0 upstream is named {upstream[:64]!r}; {hint}")
        return upstream, replace(configured[upstream], api_key_env=None)
    if name is None:
        store = f"mem0.{memory.config.vector_store.provider}.{memory.collection_name}"
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", store)
    elif not re.match(NAME_PATTERN, name) or name in firewall.settings.upstreams:
        raise ConfigError(
            "`name` has up to 64 letters, digits, dots, dashes or underscores, and is no upstream's"
        )
    return name, UpstreamSettings(kind="mem0", url="")


def _add(messages: Any, options: Json) -> _Call:
    live = {"llm": options.pop("llm")} if "llm" in options else {}
    body = {"messages": [messages] if isinstance(messages, dict) else messages, **_dated(options)}
    return _Call(Request("POST", "/memories", body=encode(body)), "add", lambda sent: sent | live)


def _search(query: str, options: Json) -> _Call:
    request = Request("POST", "/search", body=encode({"query": query, **options}))
    # Of all that the proxy may change in a search, only the count is Mem0's to know.
    return _Call(
        request,
        "search",
        lambda sent: {"query": query, **options} | {key: sent[key] for key in sent.keys() & {"top_k"}},
    )


def _get_all(options: Json) -> _Call:
    # The self-hosted server's listing takes no filters, so this is the hosted API's.
    return _Call(Request("POST", "/v2/memories/", body=encode(options)), "get_all", lambda _: options)


def _update(memory_id: str, text: str | None, metadata: Json | None, options: Json) -> _Call:
    # Mem0's older name for the text.
    data = options.pop("data", None)
    body = {"text": data if text is None else text, "metadata": metadata, **_dated(options)}
    call = _on_row("PUT", "update", memory_id)
    return call._replace(request=replace(call.request, body=encode(body)))


def _on_row(verb: str, method: str, memory_id: str, suffix: str = "") -> _Call:
    path = f"/memories/{quote(str(memory_id), safe='')}{suffix}"
    return _Call(Request(verb, path), method, lambda sent: {**sent, "memory_id": str(memory_id)})


def _delete_all(**owners: str | None) -> _Call:
    query = urlencode({key: value for key, value in owners.items() if value is not None})
    return _Call(Request("DELETE", "/memories", query), "delete_all", lambda _: owners)


_RESET = _Call(Request("POST", "/reset"), "reset", lambda _: {})


def _dated(options: Json) -> Json:
    """Mem0 takes a `datetime` for its day, and refuses it once it is text."""
    expiry = options.get("expiration_date")
    return {**options, "expiration_date": expiry.date()} if isinstance(expiry, datetime) else options
