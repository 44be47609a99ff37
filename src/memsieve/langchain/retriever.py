"""A retriever around any other."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, Literal

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    patch_config,
    var_child_runnable_config,
)
from langchain_core.tracers.context import run_collector_var, tracing_v2_callback_var
from langchain_core.vectorstores import VectorStoreRetriever
from langsmith import tracing_context
from pydantic import ConfigDict, Field, model_validator

from memsieve.actions.documents.filtering import Filtered
from memsieve.langchain.documents import delivered
from memsieve.langchain.options import Options, run_of
from memsieve.langchain.refill import Search

EVENT = "memsieve"
# That of `VectorStore.similarity_search`.
DEFAULT_K = 4


class GovernedRetriever(Options, BaseRetriever):
    """The inner retriever's documents, as their verdicts allow. Raises if the firewall can't answer."""

    model_config = ConfigDict(extra="forbid")

    retriever: Runnable[str, Any]
    k: int | None = Field(default=None, ge=1)
    trace_inner: bool = False

    @model_validator(mode="before")
    @classmethod
    def _govern_once(cls, values: Any) -> Any:
        inner = values.get("retriever") if isinstance(values, dict) else None
        if not isinstance(inner, GovernedRetriever) or (inner.context and "context" in values):
            return values
        if values.get("firewall", inner.firewall) is not inner.firewall:
            return values
        return {**dict(inner), **values, "retriever": inner.retriever}

    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        config = ensure_config(config)
        return super().invoke(input, config, **{"run_id": config.get("run_id"), **kwargs}, run_config=config)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        config = ensure_config(config)
        kwargs = {"run_id": config.get("run_id"), **kwargs}
        return await super().ainvoke(input, config, **kwargs, run_config=config)

    def as_prompt(
        self,
        context_mode: Literal["compact_agent", "standard"] = "compact_agent",
        budget_profile: Literal["compact", "balanced", "high_recall"] = "balanced",
    ) -> Runnable[str, str]:
        """A runnable from a query to the governed prompt."""
        style = {"form": "prompt", "context_mode": context_mode, "budget_profile": budget_profile}

        def prompt(query: str, config: RunnableConfig) -> str:
            return self._govern(query, config, run_of(config), {}, style)[1].prompt_text or ""

        async def aprompt(query: str, config: RunnableConfig) -> str:
            return (await self._agovern(query, config, run_of(config), {}, style))[1].prompt_text or ""

        return RunnableLambda(prompt, aprompt, name="GovernedPrompt")

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        config = patch_config(kwargs.pop("run_config", None), callbacks=run_manager.get_child())
        found, answer = self._govern(query, config, run_manager.run_id, kwargs, {})
        return delivered(found, answer.documents)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        config = patch_config(kwargs.pop("run_config", None), callbacks=run_manager.get_child())
        found, answer = await self._agovern(query, config, run_manager.run_id, kwargs, {})
        return delivered(found, answer.documents)

    def _govern(
        self, query: str, config: RunnableConfig, run_id: Any, kwargs: dict[str, Any], style: dict[str, str]
    ) -> tuple[Sequence[Document], Filtered]:
        search = self._search(query, config, run_id, kwargs, style)
        found, answer = search.run(partial(self._find, query, config, kwargs))
        if _has_handlers(config):
            manager = get_callback_manager_for_config(config)
            manager.on_custom_event(EVENT, {"trace_id": answer.trace_id}, run_id=run_id)
        return found, answer

    async def _agovern(
        self, query: str, config: RunnableConfig, run_id: Any, kwargs: dict[str, Any], style: dict[str, str]
    ) -> tuple[Sequence[Document], Filtered]:
        search = self._search(query, config, run_id, kwargs, style)
        found, answer = await search.arun(partial(self._afind, query, config, kwargs))
        if _has_handlers(config):
            manager = get_async_callback_manager_for_config(config)
            await manager.on_custom_event(EVENT, {"trace_id": answer.trace_id}, run_id=run_id)
        return found, answer

    def _find(self, query: str, config: RunnableConfig, kwargs: dict[str, Any], count: int | None) -> Any:
        """Events are often streamed to a user, so the inner run is reported without its documents."""
        inner, kwargs = _asking_for(self.retriever, kwargs, count)
        if self.trace_inner or not _has_handlers(config):
            return inner.invoke(query, config, **kwargs)
        run = get_callback_manager_for_config(config).on_retriever_start(None, query, name=inner.get_name())
        try:
            with _unwatched(config) as quiet:
                found = inner.invoke(query, quiet, **kwargs)
        except Exception as error:
            run.on_retriever_error(error)
            raise
        run.on_retriever_end([])
        return found

    async def _afind(
        self, query: str, config: RunnableConfig, kwargs: dict[str, Any], count: int | None
    ) -> Any:
        inner, kwargs = _asking_for(self.retriever, kwargs, count)
        if self.trace_inner or not _has_handlers(config):
            return await inner.ainvoke(query, config, **kwargs)
        manager = get_async_callback_manager_for_config(config)
        run = await manager.on_retriever_start(None, query, name=inner.get_name())
        try:
            with _unwatched(config) as quiet:
                found = await inner.ainvoke(query, quiet, **kwargs)
        except Exception as error:
            await run.on_retriever_error(error)
            raise
        await run.on_retriever_end([])
        return found

    def _search(
        self, query: str, config: RunnableConfig, run_id: Any, kwargs: dict[str, Any], style: dict[str, str]
    ) -> Search:
        inner, asked = self.retriever, dict(kwargs)
        while isinstance(inner, RunnableBinding):
            asked = {**inner.kwargs, **asked}
            inner = inner.bound
        if isinstance(inner, VectorStoreRetriever):
            asked = {"k": DEFAULT_K, **inner.search_kwargs, **asked}
        in_field = _has_k_field(self.retriever)
        own_k = getattr(inner, "k", None) if in_field else asked.get("k")
        want = next((k for k in (kwargs.get("k"), self.k, own_k) if k is not None), None)
        fields = self.request_fields(config, run_id, asked.get("filter"))
        widens = in_field or _takes_k(type(inner))
        return Search(self.firewall, {**fields, **style, "query_text": query}, want, widens)


@contextmanager
def _unwatched(config: RunnableConfig) -> Iterator[RunnableConfig]:
    """A run also takes handlers from the chain around it, from tracing blocks and from the environment."""
    quiet: RunnableConfig = {**config, "callbacks": []}
    with ExitStack() as stack:
        stack.enter_context(tracing_context(enabled=False, parent=False))
        stack.callback(var_child_runnable_config.reset, var_child_runnable_config.set(quiet))
        stack.callback(tracing_v2_callback_var.reset, tracing_v2_callback_var.set(None))
        stack.callback(run_collector_var.reset, run_collector_var.set(None))
        yield quiet


def _asking_for(
    inner: Runnable[str, Any], kwargs: dict[str, Any], count: int | None
) -> tuple[Runnable[str, Any], dict[str, Any]]:
    kwargs = {key: value for key, value in kwargs.items() if key != "k"}
    if count is None:
        return inner, kwargs
    if isinstance(inner, BaseRetriever) and _has_k_field(inner):
        return inner.model_copy(update={"k": count}), kwargs
    return inner, {**kwargs, "k": count}


def _has_k_field(inner: Runnable[str, Any]) -> bool:
    return isinstance(inner, BaseRetriever) and "k" in type(inner).model_fields


@cache
def _takes_k(kind: type) -> bool:
    if not issubclass(kind, BaseRetriever):
        return False
    parameters = inspect.signature(kind._get_relevant_documents).parameters
    return "k" in parameters or (issubclass(kind, VectorStoreRetriever) and "kwargs" in parameters)


def _has_handlers(config: RunnableConfig) -> bool:
    return bool(getattr(config.get("callbacks"), "handlers", None))
