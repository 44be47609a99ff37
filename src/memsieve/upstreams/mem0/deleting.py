"""Mem0's deletes: which rows each one takes."""

import ast
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from memsieve.core.callers import name_of
from memsieve.core.errors import CallerError
from memsieve.core.records import SCOPE_COLUMNS, Scope, Sweep
from memsieve.upstreams.bodies import json_object, query_values, stored_spelling
from memsieve.upstreams.mem0.writing import batch_items
from memsieve.upstreams.routes import Asked, Removal

_LONGEST_FILTER = 4096


def one(asked: Asked) -> Removal:
    linked = query_values(asked).get("delete_linked", "").lower() in ("true", "1")
    return Removal(asked.request, [stored_spelling(asked.params["id"])], linked)


def batch(asked: Asked) -> Removal:
    body = json_object(asked)
    memory_ids = [stored_spelling(memory_id) for memory_id, _ in batch_items(body)]
    return Removal(replace(asked.request, body=msgspec.json.encode(body)), memory_ids)


def entity(asked: Asked) -> Removal:
    column = f"{asked.params['entity_type']}_id"
    if column not in SCOPE_COLUMNS:
        raise CallerError("the entity's type must be user, agent, app or run")
    name = asked.params["entity_id"].strip()
    if name == "*":
        raise CallerError("an entity's name can't be `*`; delete memories by filter instead")
    return Removal(asked.request, sweep=Sweep(0, {column: name}))


def everything(asked: Asked) -> Removal:
    return Removal(asked.request, sweep=Sweep(0))


def self_hosted_scope(asked: Asked) -> Removal:
    values = query_values(asked)
    values.pop("app_id", None)
    return Removal(asked.request, sweep=Sweep(0, _owners(values)))


def hosted_scope(asked: Asked) -> Removal:
    """A tombstone must cover just what the store deletes, so only documented filters are sent."""
    values: dict[str, Any] = query_values(asked)
    for key, value in _object(values.pop("filters", {}), "filters").items():
        if values.setdefault(key, value) != value:
            raise CallerError(f"`{key}` is given twice, with different values")
    metadata = _object(values.get("metadata", {}), "metadata")
    if unknown := values.keys() - {*SCOPE_COLUMNS, "metadata", "org_id", "project_id"}:
        raise CallerError(
            f"a delete by `{min(unknown)[:40]}` isn't in Mem0's API, so its rows can't be told; "
            "use user_id, agent_id, app_id, run_id or metadata"
        )
    if any(
        isinstance(value, dict | list | None)
        for value in (*metadata.values(), *map(values.get, values.keys() - {"metadata"}))
    ):
        raise CallerError(
            "a delete's filters must be plain values, so that memsieve can tell which rows it takes"
        )
    scope = _owners(values) | {f"metadata.{key}": name_of(value) or "" for key, value in metadata.items()}
    if metadata:
        values["metadata"] = msgspec.json.encode(metadata).decode()
    return Removal(replace(asked.request, query=urlencode(values)), sweep=Sweep(0, scope))


def _owners(values: dict[str, Any]) -> Scope:
    return {column: name for column in SCOPE_COLUMNS if (name := name_of(values.get(column))) is not None}


def _object(value: Any, key: str) -> dict[str, Any]:
    """The API wants JSON here, and Mem0's Python SDK sends the `repr` of a dict."""
    if isinstance(value, str) and len(value) <= _LONGEST_FILTER:
        try:
            value = ast.literal_eval(value) if value.startswith("{'") else msgspec.json.decode(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = None
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        raise CallerError(f"`{key}` must be a JSON object of at most {_LONGEST_FILTER:,} characters")
    return value
