"""Which owners a request's filter implies."""

from typing import Any

from memsieve.core.callers import Permitted, name_of, narrow
from memsieve.core.fields import Fields
from memsieve.core.records import ANY_VALUE


def owner_key(fields: Fields) -> str:
    return (fields.owner or "user_id").removeprefix("metadata.")


def user_scope_key(fields: Fields) -> str:
    """The key under which a scope names its user."""
    owner = owner_key(fields)
    return owner if owner == "user_id" else f"metadata.{owner}"


def implied_owners(filters: Any, fields: Fields) -> tuple[Permitted, Permitted]:
    """The only users, and the only agents, that a matching row can have."""
    return implied_names(filters, owner_key(fields)), implied_names(filters, "agent_id")


def implied_names(filters: Any, field: str) -> Permitted:
    """The only values of `field` that a matching row can have, or `None` if the filter leaves that open."""
    if not isinstance(filters, dict):
        return None
    implied: Permitted = None
    for key, value in filters.items():
        if key == field:
            implied = narrow(implied, _names(value))
        elif key == "metadata" and field != "user_id":
            implied = narrow(implied, implied_names(value, field))
        elif isinstance(value, list) and value:
            operator = key.lower().removeprefix("$")
            branches = [implied_names(branch, field) for branch in value] if operator in ("and", "or") else []
            if operator == "and":
                for branch in branches:
                    implied = narrow(implied, branch)
            elif branches and None not in branches:
                implied = narrow(implied, frozenset(name for branch in branches for name in branch or ()))
    return implied


def _names(condition: Any) -> Permitted:
    if isinstance(condition, dict):
        implied: Permitted = None
        for operator, operand in condition.items():
            if operator in ("eq", "$eq", "in", "$in"):
                implied = narrow(implied, _names(operand))
        return implied
    names = set()
    for value in condition if isinstance(condition, list) else (condition,):
        name = name_of(value) if isinstance(value, str | int | float) else None
        if name is None or name == ANY_VALUE:
            return None
        names.add(name)
    return frozenset(names)
