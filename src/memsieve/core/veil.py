"""What the ledger keeps of metadata and context: enough to test equality, and nothing to read.

Text becomes `~` and a keyed digest, and a number that could be a PIN or a card `#` and one.
"""

import math
import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from msgspec.structs import replace

from memsieve.core.model import MemoryFacts

# In place of a value, as a list's last item, or as a key: something was left out here.
CUT = "…"
VEILED_FACTS = ("metadata", "source", "scope", "role")

_MOST_KEYS = 32
_MOST_ITEMS = 16
_DEEPEST = 4
_MOST_VALUES = 128
_DIGEST_CHARS = 12
_SMALLEST_PIN = 100
_MOST_CACHED = 16_384
_LONGEST_CACHED = 128
# Any other key may itself be somebody's words, or a token.
_is_field_name = re.compile(r"[a-z_]{1,24}").fullmatch


class Veil:
    def __init__(self, digest: Callable[[str], str]) -> None:
        self._digest = digest
        self._texts: dict[str, str] = {}
        self._keys: dict[str, str] = {}

    def __call__(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        return self._mapping(mapping, 1, [_MOST_VALUES])

    def facts(self, facts: MemoryFacts) -> MemoryFacts:
        veiled = replace(facts, id="", text="", metadata=self(facts.metadata) if facts.metadata else {})
        if facts.source is not None:
            veiled.source = self.text(facts.source)
        if facts.scope is not None:
            veiled.scope = self.text(facts.scope)
        if facts.role is not None:
            veiled.role = self.text(facts.role)
        if facts.secret:
            # It may be in any of these.
            veiled.user_id = veiled.agent_id = veiled.team_id = None
        return veiled

    def text(self, text: str) -> str:
        return self._texts.get(text) or _keep(self._texts, text, self._hide("~", text))

    def key(self, key: str) -> str:
        return self._keys.get(key) or _keep(self._keys, key, key if _is_field_name(key) else self.text(key))

    def scalar(self, value: object) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool):
            return value
        if not isinstance(value, int | float) or (isinstance(value, float) and not math.isfinite(value)):
            return CUT
        if abs(value) < _SMALLEST_PIN:
            return value
        return self._hide("#", hex(int(value)) if value == int(value) else repr(value))

    def _hide(self, mark: str, text: str) -> str:
        return mark + self._digest(mark + text)[:_DIGEST_CHARS]

    def _mapping(self, mapping: Mapping[Any, Any], depth: int, room: list[int]) -> dict[str, Any]:
        veiled: dict[str, Any] = {}
        keys, texts = self._keys, self._texts
        room[0] -= min(len(mapping), _MOST_KEYS)
        for key, value in islice(mapping.items(), _MOST_KEYS):
            if isinstance(key, str):
                cached = texts.get(value) if type(value) is str else None
                veiled[keys.get(key) or self.key(key)] = cached or self._value(value, depth, room)
        if len(mapping) > _MOST_KEYS:
            veiled[CUT] = CUT
        return veiled

    def _value(self, value: object, depth: int, room: list[int]) -> Any:
        if not isinstance(value, dict | list | tuple):
            return self.scalar(value)
        if depth >= _DEEPEST or room[0] <= 0:
            return CUT
        if isinstance(value, dict):
            return self._mapping(value, depth + 1, room)
        room[0] -= min(len(value), _MOST_ITEMS)
        items = [self._value(item, depth + 1, room) for item in value[:_MOST_ITEMS]]
        return [*items, CUT] if len(value) > _MOST_ITEMS else items


def _keep(cache: dict[str, str], plain: str, veiled: str) -> str:
    if len(plain) <= _LONGEST_CACHED:
        if len(cache) >= _MOST_CACHED:
            cache.clear()
        cache[plain] = veiled
    return veiled
