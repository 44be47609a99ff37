"""Reading a condition as it is written, and refusing one that could never mean what it says."""

import difflib
from typing import Any

import re2
from msgspec import inspect as types

from memsieve.core.conditions import (
    ORDERINGS,
    AllOf,
    AnyOf,
    Comparison,
    Condition,
    Field,
    Not,
    compile_pattern,
)
from memsieve.core.dates import read_instant
from memsieve.core.documents import YES_OR_NO, Document, fold, suggest
from memsieve.core.errors import Issue
from memsieve.core.model import MemoryFacts, Mode
from memsieve.core.yaml_tree import Path

_OPERATORS = (
    "$eq",
    "$ne",
    "$in",
    "$nin",
    "$exists",
    "$contains",
    "$regex",
    *ORDERINGS,
    "$and",
    "$or",
    "$not",
)
_CONTEXT_NAMES = {
    "run.id", "run.mode", "request.endpoint", "request.method", "intent", "provider", "model", "agent.id",
    "agent.team_id", "agent.role", "tool.name", "user.id", "scope", "output.desired_format",
}  # fmt: skip
_CONTEXT_GROUPS = {name.partition(".")[0] for name in _CONTEXT_NAMES if "." in name}
_CONTEXT_ROOTS = {name.partition(".")[0] for name in _CONTEXT_NAMES} | {"version", "tags", "input"}
# These facts are always in lower case, however the store spelled them.
_LOWER_CASE = {("memory", "role"), ("memory", "scope")}
_NOTHING = AnyOf(())


def _fact_types() -> dict[str, Any]:
    info: Any = types.type_info(MemoryFacts)
    return {
        field.name: next(
            kind
            for kind in getattr(field.type, "types", [field.type])
            if not isinstance(kind, types.NoneType)
        )
        for field in info.fields
    }


_FACT_TYPES = _fact_types()
_MODE_TYPE = types.type_info(Mode)


def type_of(field: Field) -> Any:
    """`None` where a store or a caller may put anything."""
    if field == ("mode",):
        return _MODE_TYPE
    return _FACT_TYPES.get(field[1]) if field[0] == "memory" and len(field) == 2 else None


def has_few_values(field: Field) -> bool:
    return isinstance(type_of(field), types.BoolType | types.LiteralType)


class ConditionReader:
    def __init__(self, document: Document, issues: list[Issue], warnings: list[Issue]) -> None:
        self._document = document
        self._issues = issues
        self._warnings = warnings

    def read(self, written: Any, path: Path, field: Field = ()) -> Condition:
        if not isinstance(written, dict):
            if field:
                return self._compare(field, "list" if isinstance(written, list) else "$eq", written, path)
            return self._refuse(path, "expected a condition", "write `field: value`")
        if not written:
            return self._refuse(path, "the condition is empty", "remove it, or write `field: value`")
        return AllOf(tuple(self._entry(key, written[key], (*path, key), field) for key in sorted(written)))

    def _entry(self, key: str, value: Any, path: Path, field: Field) -> Condition:
        name = key.lower()
        if not key.startswith("$"):
            if field and f"${name}" in _OPERATORS:
                return self._refuse(path, "an operator begins with `$`", f"write `${name}`")
            return self.read(value, path, (*field, *key.split(".")))
        if name not in _OPERATORS:
            return self._refuse(path, "unknown operator", suggest(key, _OPERATORS))
        if name == "$not":
            return Not(self.read(value, path, field))
        if name in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                return self._refuse(
                    path, "expected a list of conditions", f"write `{name}: [{{...}}, {{...}}]`"
                )
            parts = tuple(self.read(part, (*path, index), field) for index, part in enumerate(value))
            return AllOf(parts) if name == "$and" else AnyOf(parts)
        if not field:
            return self._refuse(path, "this operator needs a field", f"write `field: {{{name}: ...}}`")
        return self._compare(field, name, value, path)

    def _compare(self, field: Field, name: str, operand: Any, path: Path) -> Condition:
        if not self._is_field(field, path):
            return _NOTHING
        kind = type_of(field)
        if name == "$exists":
            wanted = self._flag(operand, path)
            return Comparison(field, name) if wanted else Not(Comparison(field, name))
        if name in ("$eq", "$ne"):
            equals = Comparison(field, "$in", self._values(field, operand, path))
            return equals if name == "$eq" else Not(equals)
        if name in ORDERINGS:
            return self._ordering(field, name, operand, path)
        if name in ("$regex", "$contains"):
            return self._search(field, name, operand, path)
        if not isinstance(operand, list) or not operand:
            return self._refuse(path, "expected a list of one or more values", "write `[a, b]`")
        if name == "list" and (".".join(field) in _CONTEXT_NAMES or not _may_be_list(kind)):
            return self._refuse(path, "a list means `contains all`, and this field is no list", "use `$in`")
        values = [one for at, item in enumerate(operand) for one in self._values(field, item, (*path, at))]
        if name == "list":
            return AllOf(tuple(Comparison(field, "$has", value) for value in values))
        among = Comparison(field, "$in", tuple(values))
        return among if name == "$in" else Not(among)

    def _ordering(self, field: Field, name: str, operand: Any, path: Path) -> Condition:
        kind = type_of(field)
        numeric = isinstance(kind, types.FloatType | types.IntType)
        if kind is not None and not numeric:
            return self._refuse(path, "this field has no order", "use `$in`")
        if type(operand) in (int, float):
            return Comparison(field, name, operand)
        if numeric:
            return self._refuse(path, "expected a number", "write it with no quotes or unit")
        if not isinstance(operand, str) or read_instant(operand) is None:
            return self._refuse(
                path, "expected a number or an unambiguous date", "write a date as 2026-01-31"
            )
        return Comparison(field, name, operand)

    def _search(self, field: Field, name: str, operand: Any, path: Path) -> Condition:
        kind = type_of(field)
        is_text = isinstance(kind, types.StrType | types.LiteralType)
        if not is_text and (kind is not None if name == "$regex" else not _may_be_list(kind)):
            return self._refuse(path, "this field is not text", "compare it with a value")
        if not self._is_scalar(operand, path):
            return _NOTHING
        if is_text or name == "$regex":
            operand = self._document.spelling(path)
        if name == "$regex":
            try:
                compile_pattern(operand)
            except re2.error as error:
                cause = error.args[0].decode(errors="replace")
                return self._refuse(path, f"bad pattern: {cause}", "RE2 has no lookaround or backreferences")
        return Comparison(field, name, operand)

    def _values(self, field: Field, operand: Any, path: Path) -> tuple[Any, ...]:
        """The values that one written scalar stands for."""
        if not self._is_scalar(operand, path):
            return ()
        kind, spelling = type_of(field), self._document.spelling(path) or ""
        if isinstance(kind, types.BoolType):
            return (self._flag(operand, path),)
        if isinstance(kind, types.StrType):
            return (spelling.lower() if field in _LOWER_CASE else spelling,)
        if isinstance(kind, types.LiteralType):
            if fold(spelling) not in kind.values:
                self._refuse(path, "unknown value", suggest(spelling, map(str, kind.values)))
            return (fold(spelling),)
        if kind is None:
            # A header gives the id 42 as text, and JSON may give it as a number.
            return (operand, spelling) if ".".join(field) in _CONTEXT_NAMES else (operand,)
        if not isinstance(kind, types.FloatType | types.IntType):
            self._refuse(path, "this field is not a single value", "name a key in it, or use `$contains`")
        elif type(operand) not in (int, float):
            self._refuse(path, "expected a number", "write it with no quotes or unit")
        return (operand,)

    def _flag(self, operand: Any, path: Path) -> bool:
        flag = YES_OR_NO.get(str(operand).lower())
        if flag is None:
            self._refuse(path, "expected true or false")
        return bool(flag)

    def _is_scalar(self, operand: Any, path: Path) -> bool:
        if operand is None:
            self._refuse(path, "the value is missing", "for an absent field write `{$exists: false}`")
        elif isinstance(operand, list | dict):
            self._refuse(path, "expected a single value", "for any of several values use `$in`")
        return isinstance(operand, str | int | float)

    def _is_field(self, field: Field, path: Path) -> bool:
        root, dotted = field[0], ".".join(field)
        known = len(self._issues)
        if any(not step or step != step.strip() or step.startswith("$") for step in field):
            self._refuse(path, "not a field name", "write `a.b: {$operator: value}`")
        elif root == "memory":
            fact = field[1] if len(field) > 1 else ""
            if fact not in _FACT_TYPES:
                hint = f"{suggest(fact, _FACT_TYPES)} (stored keys are under `memory.metadata`)"
                self._refuse(path, "unknown field of `memory`", hint)
            elif len(field) > 2 and not isinstance(_FACT_TYPES[fact], types.DictType):
                self._refuse(path, f"`memory.{fact}` has no fields", "an operator begins with `$`")
        elif root == "mode":
            if len(field) > 1:
                self._refuse(path, "`mode` has no fields", "an operator begins with `$`")
        elif difflib.get_close_matches(root.lower(), ["memory"], cutoff=0.8):
            self._refuse(path, "unknown field", "did you mean `memory`?")
        elif root not in _CONTEXT_ROOTS or (root in _CONTEXT_GROUPS and dotted not in _CONTEXT_NAMES):
            names = {*_CONTEXT_NAMES, *_CONTEXT_ROOTS, "mode", *(f"memory.{fact}" for fact in _FACT_TYPES)}
            hint = f"did you mean `memory.{dotted}`?" if root in _FACT_TYPES else suggest(dotted, names)
            message = "not a usual field: it is missing unless callers put it in their context"
            self._warnings.append(self._document.issue(path, message, hint if hint.endswith("?") else None))
        return len(self._issues) == known

    def _refuse(self, path: Path, message: str, hint: str | None = None) -> Condition:
        self._issues.append(self._document.issue(path, message, hint))
        return _NOTHING


def _may_be_list(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.ListType | types.VarTupleType)
