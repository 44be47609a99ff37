"""Metadata keys that look as if they should count against a memory, and don't yet."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, json

from memsieve.core.dates import read_instant
from memsieve.core.model import Judgement

_HINTS_KEPT = 30
_VALUES_KEPT = 20
_LONGEST_KEY = 64
_DEEPEST = 3
_ENDED = re.compile(
    "archived|contested|deleted|deprecated|disputed|expired|failed|inactive|invalid|merged|obsolete|outdated"
    "|replaced|retired|retracted|stale|superseded|suppressed",
    re.IGNORECASE,
)
# Only a key that is a plain word is repeated to the operator.
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z_-]*[0-9]{0,3}")
_ADDRESS = re.compile(r"\s*(https?://|www\.)", re.IGNORECASE)
_REPLACED_KEY = re.compile(r"(replaced|superseded|obsoleted?|deprecated|archived|deleted|retracted)")
_EXPIRY_KEY = re.compile(r"expir|until|valid_?t(o|hrough|ill)|ttl|end_?date|ends_?at")
_STATUS_KEY = re.compile(r"status|state|lifecycle")

Sign = Literal["address", "expiry", "replaced", "status"]


class Hint(Struct):
    key: str
    sign: Sign
    memories: int = 0
    example: str = ""
    # The values that were seen, as JSON, where a rule must name them.
    values: list[str] = []


def note_signs(hints: list[Hint], judgement: Judgement, now: float) -> None:
    for key, value in _leaves(judgement.candidate.metadata):
        sign = _sign(key.rpartition(".")[2].lower(), value, now)
        if sign is None:
            continue
        hint = next((one for one in hints if one.key == key and one.sign == sign), None)
        if hint is None:
            if len(hints) >= _HINTS_KEPT:
                continue
            hints.append(hint := Hint(key, sign, example=judgement.candidate.id))
        hint.memories += 1
        if (sign == "status" or value is True) and len(hint.values) < _VALUES_KEPT:
            hint.values = sorted({*hint.values, json.encode(value).decode()})


def advice(hint: Hint) -> str:
    if hint.sign == "address":
        return f"holds a web address. If that marks scraped text, set `fields: {{origin: {hint.key}}}`"
    if hint.sign == "expiry":
        return f"holds a date that has passed. If that ends the memory, set `fields: {{expiry: {hint.key}}}`"
    test = f"{{$in: [{', '.join(hint.values)}]}}" if hint.values else "{$exists: true}"
    return (
        "looks like a mark of a retired memory. If so, add a rule with "
        f"`if: {{memory.metadata.{hint.key}: {test}}}` and `then: {{verdict: do_not_use}}`"
    )


def _leaves(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if value and len(key) <= _LONGEST_KEY and _PLAIN_KEY.fullmatch(key):
            if type(value) is not dict:
                yield prefix + key, value
            elif prefix.count(".") < _DEEPEST:
                yield from _leaves(value, f"{prefix}{key}.")


def _sign(key: str, value: Any, now: float) -> Sign | None:
    if type(value) is str and _ADDRESS.match(value):
        return "address"
    if _REPLACED_KEY.search(key):
        return "replaced"
    if _STATUS_KEY.search(key) and type(value) is str and _ENDED.fullmatch(value):
        return "status"
    if _EXPIRY_KEY.search(key) and (read_instant(value, end_of_day=True) or now) < now:
        return "expiry"
    return None
