"""Finding the few rules that could match, among thousands.

A rule is filed under values of which one must be present for it to hold. Any other is always tried.
"""

from collections import Counter
from collections.abc import Mapping

from memsieve.core.conditions import AllOf, Comparison, Condition, Context, Field, Not, key_of, reader_of
from memsieve.core.model import MemoryFacts

_Anchor = tuple[Field, object]


class Shelf:
    """Rule numbers by the value of a field."""

    def __init__(self, rules: Mapping[Field, dict[object, list[int]]]) -> None:
        self.fields = [(reader_of(field), by_value) for field, by_value in rules.items()]

    def find(self, facts: MemoryFacts, mode: str, context: Context) -> list[int]:
        found: list[int] = []
        for read, by_value in self.fields:
            value = read(facts, mode, context)
            if type(value) is str:
                found += by_value.get(value, ())
            elif isinstance(value, list | tuple):
                for key in set(map(key_of, value)):
                    found += by_value.get(key, ())
            elif value is not None:
                found += by_value.get(key_of(value), ())
        return found


def build_index(conditions: Mapping[int, Condition]) -> tuple[Shelf, Shelf, list[int]]:
    """The rules to look up once for a call, those to look up for each candidate, and the rest."""
    choices = {number: _choices(condition) for number, condition in conditions.items()}
    crowd = Counter(anchor for options in choices.values() for option in options for anchor in option)
    by_call: dict[Field, dict[object, list[int]]] = {}
    by_memory: dict[Field, dict[object, list[int]]] = {}
    unfiled = []
    for number, options in choices.items():
        if not options:
            unfiled.append(number)
            continue
        for field, key in min(options, key=lambda option: max(map(crowd.__getitem__, option), default=0)):
            shelf = by_memory if field[0] == "memory" else by_call
            shelf.setdefault(field, {}).setdefault(key, []).append(number)
    return Shelf(by_call), Shelf(by_memory), unfiled


def _choices(condition: Condition) -> list[set[_Anchor]]:
    """Sets of anchors, each such that the condition is `NO` when none of the set is present."""
    if isinstance(condition, Comparison):
        if condition.operator == "$in":
            return [{(condition.field, key_of(value)) for value in condition.operand}]
        return [{(condition.field, key_of(condition.operand))}] if condition.operator == "$has" else []
    if isinstance(condition, Not):
        return []
    parts = [_choices(part) for part in condition.parts]
    if isinstance(condition, AllOf):
        return [option for options in parts for option in options]
    return [{anchor for options in parts for anchor in options[0]}] if all(parts) else []
