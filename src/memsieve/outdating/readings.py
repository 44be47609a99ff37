"""Reading a fact once: its statements, as digests that only its owner's other facts share."""

from collections.abc import Callable
from functools import cache

from msgspec import Struct

from memsieve.config.settings import Updates
from memsieve.core.callers import name_of
from memsieve.core.claims import Claims, find_field
from memsieve.core.conditions import compile_pattern
from memsieve.core.facts import AUDIENCES
from memsieve.core.model import Candidate
from memsieve.core.statements import Statement
from memsieve.detectors.normalise import plain
from memsieve.detectors.relative_dates import shelf_life_days
from memsieve.detectors.updates import MOST_STATEMENTS, read_statements

# By `Reading.weight`: about 20,000 facts of one sentence, and 60 MB.
WEIGHT_KEPT = 30_000
_KEYS_A_WEIGHT = 8
# A digest is compared only with those of the same owner and slot.
_DIGEST_CHARS = 10

Declared = tuple[tuple[str, str], ...]


class Reading(Struct, frozen=True, gc=False):
    statements: tuple[Statement, ...]
    # The keys that it is filed under, and those that its rivals are.
    keys: frozenset[str]
    rival_keys: frozenset[str]
    shelf_life_days: float | None

    @property
    def weight(self) -> int:
        return 1 + len(self.keys) // _KEYS_A_WEIGHT


class Readings:
    def __init__(self, digest: Callable[[str], str], settings: Updates) -> None:
        self._digest = digest
        self._guess = settings.guess
        slots = settings.slots.items()
        self.keyed = [(name, slot.key, slot.value) for name, slot in slots if slot.key]
        self._patterns = [(name, compile_pattern(slot.pattern)) for name, slot in slots if slot.pattern]
        self._kept: dict[tuple[str, str, Declared], Reading] = {}
        self._weight = 0

    def declared(self, candidate: Candidate) -> Declared:
        """The slots that its metadata names. An empty value stands for the text."""
        found = []
        for name, key, value_key in self.keyed:
            if (slot := name_of(find_field(candidate, key))) is not None:
                value = name_of(find_field(candidate, value_key))
                found.append((self._digest(f"{name}\0{slot}"), self._digest(_evened(value)) if value else ""))
        return tuple(found)

    def read(self, text: str, digest: str, circle: str, declared: Declared) -> Reading:
        reading = self._kept.get((digest, circle, declared))
        if reading is None:
            if self._weight >= WEIGHT_KEPT:
                self._kept, self._weight = {}, 0
            reading = self._kept[digest, circle, declared] = self._read(text, circle, declared)
            self._weight += reading.weight
        return reading

    def _read(self, text: str, circle: str, declared: Declared) -> Reading:
        statements = [_exactly(slot, value or _evened(text)) for slot, value in declared]
        for name, pattern in self._patterns:
            if match := pattern.search(plain(text).encode()):
                groups = [_evened((group or b"").decode(errors="replace")) for group in match.groups()]
                value = groups.pop(pattern.groupindex[b"value"] - 1)
                statements.append(_exactly("\0".join((name, *groups)), value))
        if not statements and self._guess:
            statements = read_statements(text)
        veil = cache(lambda word: self._digest(f"{circle}\0{word}")[:_DIGEST_CHARS])
        veiled = tuple([statement.veiled(veil) for statement in statements[:MOST_STATEMENTS]])
        pairs = [pair for statement in veiled for pair in statement.filing()]
        keys, rival_keys = zip(*pairs, strict=True) if pairs else ((), ())
        return Reading(veiled, frozenset(keys), frozenset(rival_keys), shelf_life_days(text))


def owner_of(claims: Claims) -> str:
    """Where trust is bound to no owner, a row may still name one."""
    return claims.owner or (f"user:{claims.user_id}" if claims.user_id else "")


def circle_of(candidate: Candidate, claims: Claims) -> str:
    """What sets apart the facts of one owner: a namespace, a speaker, or for want of an owner, a run."""
    columns, metadata, scope = candidate.columns, candidate.metadata, claims.labels.scope
    parts = [
        candidate.collection,
        claims.namespace or (None if scope in AUDIENCES else scope),
        columns.get("actor_id"),
    ]
    if claims.user_id is None:
        parts += [claims.team_id, *(columns.get(key) or metadata.get(key) for key in ("run_id", "app_id"))]
    return "\0".join([name_of(part) or "" if part else "" for part in parts]).rstrip("\0")


def _exactly(slot: str, value: str) -> Statement:
    return Statement("exactly", slot, value=frozenset((value,)))


def _evened(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")
