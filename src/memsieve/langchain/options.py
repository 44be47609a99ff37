"""What the retriever, the store and the compressor all take, and who is asking."""

from collections.abc import Mapping
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ConfigDict, Field

from memsieve.core.callers import name_of
from memsieve.core.errors import CallerError
from memsieve.core.model import Kind, Mode
from memsieve.langchain.asking import who_asks
from memsieve.langchain.documents import as_json
from memsieve.library.local import Firewall
from memsieve.library.methods import BaseFirewall

CONTEXT_KEY = "memsieve_context"
_IDENTITY = {
    "user_id": ("user", "id"),
    "agent_id": ("agent", "id"),
    "team_id": ("agent", "team_id"),
    "role": ("agent", "role"),
    "run_id": ("run", "id"),
}


class Options(BaseModel):
    # A misspelt option must not be taken for its default.
    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    firewall: BaseFirewall = Field(default_factory=Firewall, exclude=True, repr=False)
    collection: str | None = None
    upstream: str | None = None
    mode: Mode | None = None
    kind: Kind = "document"
    deliver_inspect: Literal["marked", "never"] = "marked"
    authority: dict[str, str] | None = None
    context: dict[str, Any] = Field(default_factory=dict)
    any_owner: bool = False

    def request_fields(
        self, config: RunnableConfig, run_id: object = None, store_filter: object = None
    ) -> dict[str, Any]:
        """`run_id` counts only where the config names no run."""
        asking = who_asks(config)
        return {
            "collection": self.collection,
            "upstream": self.upstream,
            "mode": self.mode,
            "kind": self.kind,
            "deliver_inspect": self.deliver_inspect,
            "authority": self.authority,
            "context": self._context_of(asking.values, run_id),
            "require_identity": asking.in_doubt and not self.any_owner,
            "store_filter": as_json(store_filter) if isinstance(store_filter, dict) else None,
        }

    def user_in(self, config: RunnableConfig) -> str | None:
        context = self._context_of(who_asks(config).values, None)
        return name_of(_object(context.get("user"), "context.user").get("id"))

    def _context_of(self, given: Mapping[str, Any], run_id: object) -> dict[str, Any]:
        context = dict(_object(given.get(CONTEXT_KEY), CONTEXT_KEY))
        for key, value in self.context.items():
            if key not in ("user", "agent", "run"):
                context[key] = value
                continue
            for name, fixed in _object(value, f"context.{key}").items():
                _claim(context, key, name, fixed)
        for key, (group, name) in _IDENTITY.items():
            if (value := given.get(key)) is not None:
                # Taken for "nobody", a blank would switch the owner check off.
                if name_of(value) is None:
                    raise CallerError(f"`{key}` in the RunnableConfig is blank")
                _claim(context, group, name, name_of(value))
        if run_id is not None:
            context["run"] = {"id": str(run_id), **_object(context.get("run"), "context.run")}
        return context


def run_of(config: RunnableConfig) -> Any:
    """LangChain's id of the run that this config was made for."""
    return getattr(config.get("callbacks"), "parent_run_id", None)


def _claim(context: dict[str, Any], group: str, name: str, value: object) -> None:
    values = _object(context.get(group), f"context.{group}")
    if name_of(values.get(name)) not in (None, name_of(value)):
        raise CallerError(f"`{group}.{name}` is given twice, in the config or `context`, and differs")
    context[group] = {**values, name: value}


def _object(value: object, path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise CallerError(f"`{path}` must be a dict")
    return value or {}
