"""What a condition means.

An outcome is `NO`, `FAILED` or `YES`, in that order. "And" is the least of its parts and "or" the
greatest, so a part that fails matters only when it could decide, and the order of keys never does.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import re2
from msgspec import Struct

from memsieve.core.dates import read_instant
from memsieve.core.model import MemoryFacts

NO, FAILED, YES = 0, 1, 2
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}

Field = tuple[str, ...]
Context = dict[str, Any]
# Each takes the facts, the mode and the caller's context.
Check = Callable[[MemoryFacts, str, Context], int]
Reader = Callable[[MemoryFacts, str, Context], Any]

_PATTERN_OPTIONS = re2.Options()
_PATTERN_OPTIONS.log_errors = False
_TRUE, _FALSE = object(), object()


class Comparison(Struct, frozen=True, tag=True):
    """`$eq`, `$ne` and `$nin` are written with `$in` and `Not`. `$has` is membership of a list."""

    field: Field
    operator: str
    operand: Any = None


class AllOf(Struct, frozen=True, tag=True):
    parts: "tuple[Condition, ...]"


class AnyOf(Struct, frozen=True, tag=True):
    parts: "tuple[Condition, ...]"


class Not(Struct, frozen=True, tag=True):
    part: "Condition"


Condition = Comparison | AllOf | AnyOf | Not


def comparisons_in(condition: Condition) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    else:
        for part in (condition.part,) if isinstance(condition, Not) else condition.parts:
            yield from comparisons_in(part)


def key_of(value: object) -> object:
    """Equal for equal scalars, where `true` is not 1. `None` for anything else."""
    if isinstance(value, bool):
        return _TRUE if value else _FALSE
    return value if isinstance(value, str | int | float) else None


def compile_pattern(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _PATTERN_OPTIONS)


def reader_of(field: Field) -> Reader:
    """A missing field reads as `None`. The caller's context has no say in `memory` or `mode`."""
    if field[0] == "mode":
        return lambda facts, mode, context: mode
    if field[0] != "memory":
        return lambda facts, mode, context: _descend(context, field)
    fact, steps = operator.attrgetter(field[1]), field[2:]
    if steps:
        return lambda facts, mode, context: _descend(fact(facts), steps)
    return lambda facts, mode, context: fact(facts)


def compile_test(name: str, operand: Any) -> Callable[[Any], int]:
    """An operator, as a function of a value that is present."""
    if name == "$exists":
        return lambda value: YES
    if name == "$in":
        keys = frozenset(map(key_of, operand))
        return lambda value: YES * (key_of(value) in keys)
    if name == "$regex":
        search = compile_pattern(operand).search
        return lambda value: (
            YES * bool(search(value.encode(errors="replace"))) if isinstance(value, str) else FAILED
        )
    if name in ORDERINGS:
        return _ordering(ORDERINGS[name], operand)
    key = key_of(operand)

    def holds(value: Any) -> int:
        if isinstance(value, list | tuple):
            return YES * (key in map(key_of, value))
        if name == "$has":
            return NO
        return YES * (operand in value) if isinstance(value, str) and isinstance(operand, str) else FAILED

    return holds


def compile_comparison(comparison: Comparison, affirmed: bool = True) -> Check:
    read, test = reader_of(comparison.field), compile_test(comparison.operator, comparison.operand)
    return lambda facts, mode, context: NO if (value := read(facts, mode, context)) is None else test(value)


def compile_condition(
    condition: Condition,
    leaf: Callable[[Comparison, bool], Check] = compile_comparison,
    affirmed: bool = True,
) -> Check:
    """`leaf` compiles a comparison, and is told whether it stands under an even number of `Not`."""
    if isinstance(condition, Comparison):
        return leaf(condition, affirmed)
    if isinstance(condition, Not):
        inner = compile_condition(condition.part, leaf, not affirmed)
        return lambda facts, mode, context: YES - inner(facts, mode, context)
    checks = [compile_condition(part, leaf, affirmed) for part in condition.parts]
    if len(checks) == 1:
        return checks[0]
    decisive = NO if isinstance(condition, AllOf) else YES

    def joined(facts: MemoryFacts, mode: str, context: Context) -> int:
        result = YES - decisive
        for check in checks:
            outcome = check(facts, mode, context)
            if outcome == decisive:
                return decisive
            if outcome == FAILED:
                result = FAILED
        return result

    return joined


def _descend(value: Any, steps: Field) -> Any:
    for step in steps:
        if not isinstance(value, dict):
            return None
        value = value.get(step)
    return value


def _ordering(holds: Callable[[Any, Any], bool], operand: Any) -> Callable[[Any], int]:
    read = read_instant if isinstance(operand, str) else _read_number
    bound = read(operand)
    return lambda value: FAILED if (number := read(value)) is None else YES * holds(number, bound)


def _read_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # NaN differs from itself, and has no order.
    return value if value == value else None
