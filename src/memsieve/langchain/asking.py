"""What the configs of a call, and of the retrievers around it, say of who is asking.

`BaseRetriever.invoke` keeps its config to itself: the retrievers, compressors and stores that it calls get
its callbacks at most. So the config is read where it is, in that call's frame.
"""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

# By name, since instrumentation may have replaced the methods.
_CALLS = frozenset(("BaseRetriever.invoke", "BaseRetriever.ainvoke"))
# Beyond a task's own frames there may be another request's, where loops are nested.
_TASK_START = asyncio.Handle._run.__code__
# Each retriever leaves this in the metadata of the callbacks that it hands on.
_RETRIEVER_MARK = "ls_retriever_name"


class Asking(NamedTuple):
    values: dict[str, Any]
    # Whether someone may have been meant whom `values` doesn't name.
    in_doubt: bool


def who_asks(config: RunnableConfig) -> Asking:
    """`configurable` goes before `metadata`, and a nearer config before one further out."""
    calls = [*reversed(_retrievers_configs()), config]
    configs = [var_child_runnable_config.get() or {}, *calls]
    layers = [
        *map(_inherited, configs),
        *(one.get("metadata") or {} for one in configs),
        *(one.get("configurable") or {} for one in configs),
    ]
    values = {key: value for layer in layers for key, value in layer.items() if value is not None}
    # The outermost call in sight was made by a retriever in another task or thread.
    cut_off = _RETRIEVER_MARK in _inherited(calls[0])
    return Asking(values, cut_off or any(layer.get("user_id", "") is None for layer in layers))


def _retrievers_configs() -> list[RunnableConfig]:
    configs, frame = [], inspect.currentframe()
    while frame is not None and (code := frame.f_code) is not _TASK_START:
        if code.co_qualname in _CALLS and frame.f_globals["__name__"] == BaseRetriever.__module__:
            configs.append(frame.f_locals["config"])
        frame = frame.f_back
    return configs


def _inherited(config: RunnableConfig) -> Mapping[str, Any]:
    return getattr(config.get("callbacks"), "inheritable_metadata", {})
