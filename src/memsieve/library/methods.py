"""The methods that the local and the remote firewall share: one for each action that has a route."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, cast

from memsieve.actions.catalog import MODULES, all_actions
from memsieve.actions.govern.response import GovernResponse
from memsieve.actions.registry import AnyAction
from memsieve.core.documents import suggest
from memsieve.library.wire import encode

if TYPE_CHECKING:
    from memsieve.actions.documents.changes import Attested, Forgotten
    from memsieve.actions.documents.filtering import Filtered
    from memsieve.ledger.reports import Explanation, Exposures

Candidates = Sequence[Mapping[str, Any]] | None


@cache
def _action_named(name: str) -> AnyAction | None:
    # Module by module, since most programs only ever govern.
    for module in MODULES:
        for action in import_module(f"memsieve.actions.{module}").ACTIONS:
            if action.name == name and action.route:
                return cast(AnyAction, action)
    return None


def _names() -> list[str]:
    return [action.name for action in all_actions() if action.route]


class BaseFirewall(ABC):
    """`NAME(**fields)` runs the action of that name, and `aNAME` is its coroutine.

    The fields and the result are those of the HTTP request and response. A failure is a `MemsieveError`.
    """

    rehydrate: Callable[..., GovernResponse]
    arehydrate: Callable[..., Awaitable[GovernResponse]]
    filter: "Callable[..., Filtered]"
    afilter: "Callable[..., Awaitable[Filtered]]"
    attest: "Callable[..., Attested]"
    aattest: "Callable[..., Awaitable[Attested]]"
    forget: "Callable[..., Forgotten]"
    aforget: "Callable[..., Awaitable[Forgotten]]"
    explain: "Callable[..., Explanation]"
    aexplain: "Callable[..., Awaitable[Explanation]]"
    exposures: "Callable[..., Exposures]"
    aexposures: "Callable[..., Awaitable[Exposures]]"

    def govern(self, *, query_text: str, candidates: Candidates = None, **fields: Any) -> GovernResponse:
        """Give each candidate a verdict. Only `agent_context.prompt_text` is meant for the agent."""
        fields.update(query_text=query_text, candidates=candidates)
        return cast(GovernResponse, self._run(_GOVERN, encode(fields)))

    async def agovern(
        self, *, query_text: str, candidates: Candidates = None, **fields: Any
    ) -> GovernResponse:
        fields.update(query_text=query_text, candidates=candidates)
        return cast(GovernResponse, await self._arun(_GOVERN, encode(fields)))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        action = _action_named(name.removeprefix("a")) or _action_named(name)
        if action is None:
            raise AttributeError(f"{type(self).__name__} has no method {name!r}; {suggest(name, _names())}")

        def run(**fields: Any) -> Any:
            return self._run(action, encode(fields))

        async def arun(**fields: Any) -> Any:
            return await self._arun(action, encode(fields))

        method: Callable[..., Any] = run if action.name == name else arun
        method.__qualname__, method.__doc__ = name, action.summary
        return method

    def __dir__(self) -> list[str]:
        return [*{*super().__dir__(), *(prefix + name for name in _names() for prefix in ("", "a"))}]

    def __deepcopy__(self, memo: object) -> Self:
        # Frameworks copy their components, and a connection is to be shared.
        return self

    @abstractmethod
    def close(self) -> None: ...

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @abstractmethod
    def _run(self, action: AnyAction, body: bytes) -> Any:
        """The action's result. That of a stream is a list of its items, or its bytes."""

    @abstractmethod
    async def _arun(self, action: AnyAction, body: bytes) -> Any: ...


_GOVERN = cast(AnyAction, _action_named("govern"))
