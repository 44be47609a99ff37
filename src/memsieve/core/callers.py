"""Who is asking, and whose memories they may have."""

from typing import Any

from msgspec import Struct

from memsieve.core.errors import CallerError, ForbiddenError
from memsieve.core.model import NO_LABELS, Labels, Trust

_LONGEST_ID = 512

# The permitted names of one kind of owner, or `None` if nothing is known of them.
Permitted = frozenset[str] | None


class Client(Struct, frozen=True):
    """What a key fixes."""

    name: str
    tenant: str = "default"
    max_trust: Trust = "trusted"
    default_labels: Labels = NO_LABELS
    permissions: frozenset[str] = frozenset({"read", "write", "delete"})
    user: str | None = None
    agent: str | None = None
    team: str | None = None
    role: str | None = None

    def require(self, permission: str) -> None:
        if permission in self.permissions:
            return
        if permission == "operate":
            raise ForbiddenError("this needs the operator's key", code="operator_key_required")
        raise ForbiddenError(f"client {self.name!r} lacks {permission!r} in its `permissions`")


class Caller(Struct, gc=False):
    """A client, and what it says of this one call."""

    client: Client
    # What conditions see beside `memory` and `mode`.
    context: dict[str, Any]
    users: Permitted = None
    agents: Permitted = None
    teams: Permitted = None
    user_id: str | None = None
    agent_id: str | None = None
    run_id: str | None = None
    namespace: str | None = None


def narrow(permitted: Permitted, further: Permitted) -> Permitted:
    if permitted is None or further is None:
        return further if permitted is None else permitted
    return permitted & further


def name_of(value: object) -> str | None:
    """An id as text. Stores trim ids, and JSON may carry 42 as 42, 42.0 or "42"."""
    if type(value) is str:
        return value.strip() or None
    if value is None:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def identify(client: Client, context: dict[str, Any], implied_users: Permitted = None) -> Caller:
    """Join a key to what the call claims. A claim can narrow what the key fixes, and never replace it."""
    context = dict(context)
    users = narrow(_settle(context, "user", "id", client.user), implied_users)
    agents = _settle(context, "agent", "id", client.agent)
    teams = _settle(context, "agent", "team_id", client.team)
    _settle(context, "agent", "role", client.role)
    if users is not None and len(users) == 1 and _claim(context, "user", "id") is None:
        _settle(context, "user", "id", next(iter(users)))
    return Caller(
        client,
        context,
        users,
        agents,
        teams,
        _claim(context, "user", "id"),
        _claim(context, "agent", "id"),
        _claim(context, "run", "id"),
        name_of(context.get("scope")),
    )


def _claim(context: dict[str, Any], group: str, key: str) -> str | None:
    values = context.get(group)
    name = name_of(values.get(key)) if isinstance(values, dict) else None
    if name is not None and len(name) > _LONGEST_ID:
        raise CallerError(f"`{group}.{key}` in the context is longer than {_LONGEST_ID} characters")
    return name


def _settle(context: dict[str, Any], group: str, key: str, fixed: str | None) -> Permitted:
    claimed = _claim(context, group, key)
    permitted = None if claimed is None else frozenset((claimed,))
    if fixed is None:
        return permitted
    values = context.get(group)
    context[group] = {**values, key: fixed} if isinstance(values, dict) else {key: fixed}
    return narrow(frozenset((fixed,)), permitted)
