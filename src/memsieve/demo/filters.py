"""The hosted API's filter language, which is richer than the library's."""

import operator
from collections.abc import Callable
from typing import Any

from memsieve.demo.web import Json

OWNERS = ("user_id", "agent_id", "app_id", "run_id")

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "in": lambda value, wanted: value in wanted,
    "contains": operator.contains,
    "icontains": lambda value, wanted: wanted.lower() in value.lower(),
}
_JOINS: dict[str, Callable[[list[bool]], bool]] = {"AND": all, "OR": any, "NOT": lambda held: not any(held)}


def names_an_owner(filters: Json) -> bool:
    return any(
        any(map(names_an_owner, _branches(value))) if key in _JOINS else key in OWNERS
        for key, value in filters.items()
    )


def matches(item: Json, filters: Json) -> bool:
    return all(_holds(item, key, wanted) for key, wanted in filters.items())


def _branches(value: Any) -> list[Json]:
    branches = value if isinstance(value, list) else [value]
    if not all(isinstance(branch, dict) for branch in branches):
        raise ValueError("AND, OR and NOT take a list of filters")
    return branches


def _holds(item: Json, key: str, wanted: Any) -> bool:
    if key in _JOINS:
        return _JOINS[key]([matches(item, branch) for branch in _branches(wanted)])
    if key == "metadata" and isinstance(wanted, dict):
        return matches(item.get("metadata") or {}, wanted)
    value = item.get("id" if key == "memory_ids" else key)
    if wanted == "*":
        return value is not None
    if not isinstance(wanted, dict):
        wanted = {"in" if isinstance(wanted, list) else "eq": wanted}
    return all(_compare(name, value, operand) for name, operand in wanted.items())


def _compare(name: str, value: Any, operand: Any) -> bool:
    if name not in _OPERATORS:
        raise ValueError(f"unknown filter operator {name!r}")
    try:
        return _OPERATORS[name](value, operand)
    except (TypeError, AttributeError):
        return False
