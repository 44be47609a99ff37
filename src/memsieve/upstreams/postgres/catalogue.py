"""What the server's catalogue says of the names in a statement, and which of them can reach governed text."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from memsieve.config.settings import TableSettings, UpstreamSettings
from memsieve.upstreams.postgres.sources import Column, Source, guess_layout, has_vector, source_of

if TYPE_CHECKING:
    from memsieve.upstreams.postgres.plans import Plan
    from memsieve.upstreams.postgres.syntax import Shape

LOOK_UP = files(__package__).joinpath("catalogue.sql").read_bytes()
# How long an answer holds. DDL through this process ends it at once, and an unknown name is always asked for.
FRESH_SECONDS = 1.0
_KEPT = 20_000
# No relation can have this name. Under it are all that have a trigger, and so might send notifications.
NOTIFYING = ""

_WORD = re.compile(r'"((?:[^"]|"")+)"|([^\W\d][\w$]*)')
_BARE_WORD = re.compile(r"[^\W\d][\w$]*")
SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
# Extensions whose functions compute on their arguments and read no table.
_PURE_EXTENSIONS = frozenset(
    ("vector", "vectorscale", "pg_trgm", "uuid-ossp", "pgcrypto", "hstore", "citext", "unaccent", "ltree")
)
# They show samples of columns, stored pieces of long values, or other sessions' statements.
_REVEALING_RELATIONS = re.compile(r"pg_(stats\w*|statistic|statistic_ext_data|stat_activity|toast_\d+)")
# They run SQL that is given as a string, or read files, the log of changes or other sessions' statements.
_REVEALING_FUNCTIONS = re.compile(
    r"\w+_to_xml\w*|ts_stat|ts_rewrite|lo_import|pg_read_\w*file\w*|pg_logical_slot_\w+"
    r"|pg_stat_get_(backend_)?activity"
)

Name = tuple[str, str]


class Relation(Struct, frozen=True):
    schema: str
    name: str
    kind: str
    # `None` if it was dropped after this transaction's snapshot.
    visible: bool | None
    columns: tuple[Column, ...]
    parents: tuple[Name, ...]
    children: tuple[Name, ...]
    # The tables whose rows a delete from this one takes with it.
    cascades: tuple[Name, ...]
    # Those, and the tables whose rows a foreign key changes after a delete or an update of this one.
    alters: tuple[Name, ...]
    triggers: tuple[str, ...]
    # What its definition as a view, or its rules, use.
    reads: tuple[Name, ...]
    calls: tuple[str, ...]


class Function(Struct, frozen=True):
    schema: str
    name: str
    kind: str
    volatility: str
    language: str
    extension: str | None
    body: str
    columns: tuple[Column, ...]

    @property
    def is_native(self) -> bool:
        """Whether what it does is known without reading it."""
        if self.schema in SYSTEM_SCHEMAS or self.extension in _PURE_EXTENSIONS:
            return True
        return self.language == "c" and self.volatility == "i"


class _Answer(Struct):
    relations: list[Relation]
    functions: list[Function]


class _Entry(Struct):
    at: float
    relations: list[Relation] = []
    functions: list[Function] = []


def words_of(body: str) -> set[str]:
    """Every name that a routine's body might use, in its strings and comments too."""
    quoted = {match[1].replace('""', '"') for match in _WORD.finditer(body) if match[1]}
    return {
        word.encode()[:63].decode(errors="ignore") for word in quoted | set(_BARE_WORD.findall(body.lower()))
    }


def matches(pattern: str, thing: Relation | Function) -> bool:
    """A name without a schema is that name in any schema."""
    pattern = pattern.replace('"', "").replace("[", "[[]").lower()
    return fnmatchcase(f"{thing.schema}.{thing.name}".lower(), pattern if "." in pattern else f"*.{pattern}")


class Catalogue:
    def __init__(self, settings: UpstreamSettings) -> None:
        self.settings = settings
        # Each with the time until which it holds.
        self.plans: dict[Shape, tuple[Plan, float]] = {}
        # For names that several schemas have: a catalogue for each way in which a search path settles them.
        self.variants: dict[bytes, Catalogue] = {}
        self._entries: dict[str, _Entry] = {}

    def clear(self) -> None:
        self.plans.clear()
        self.variants.clear()
        self._entries.clear()

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._entries.pop(name, None)

    def survey(self, names: Iterable[str], now: float) -> tuple[list[str], float]:
        """What must be looked up to judge these names, and else until when the judgement holds."""
        seen, missing, oldest = set(names), [], now
        waiting = list(seen)
        while waiting:
            name = waiting.pop()
            entry = self._entries.get(name)
            if entry is None or entry.at <= now - FRESH_SECONDS:
                missing.append(name)
            else:
                oldest = min(oldest, entry.at)
            # An outdated entry still tells what else to ask for in the same trip.
            further = set(_mentions(entry)) - seen if entry else set()
            seen |= further
            waiting += further
        return missing, oldest + FRESH_SECONDS

    def learn(self, names: Iterable[str], answer: bytes | str, now: float) -> None:
        if len(self._entries) > _KEPT:
            self._entries = {name: one for name, one in self._entries.items() if one.at > now - FRESH_SECONDS}
        found, entries = msgspec.json.decode(answer, type=_Answer), {name: _Entry(now) for name in names}
        for relation in found.relations:
            for name in {relation.name, NOTIFYING if relation.triggers else relation.name} & entries.keys():
                entries[name].relations.append(relation)
        for function in found.functions:
            entries[function.name].functions.append(function)
        self._entries |= entries

    def relations(self, name: str, schema: str | None = None) -> list[Relation]:
        found = self._entries[name].relations
        if schema == "pg_temp":
            return [one for one in found if one.schema.startswith("pg_temp_")]
        return [one for one in found if schema in (None, one.schema)]

    def functions(self, name: str, schema: str | None = None) -> list[Function]:
        return [one for one in self._entries[name].functions if schema in (None, "pg_temp", one.schema)]

    def is_allowed(self, thing: Relation | Function) -> bool:
        return any(matches(pattern, thing) for pattern in self.settings.allow)

    def declaration(self, thing: Relation | Function) -> tuple[Relation | Function, TableSettings] | None:
        """How it is governed, and by whose declaration: a partition is by its parent's."""
        settings = self.settings
        if isinstance(thing, Function):
            declared = settings.functions
        elif thing.kind in "tS" or thing.schema in SYSTEM_SCHEMAS:
            return None
        else:
            for parent in self._named(thing.parents):
                if found := self.declaration(parent):
                    return found
            declared = settings.tables
            if (
                not declared
                and thing.kind in "rp"
                and has_vector(thing.columns)
                and not self.is_allowed(thing)
            ):
                return thing, guess_layout(thing.columns) or TableSettings()
        # The most exact pattern wins.
        patterns = [pattern for pattern in declared if matches(pattern, thing)]
        best = min(patterns, key=lambda pattern: ("*" in pattern, -len(pattern)), default=None)
        return None if best is None else (thing, declared[best])

    def source(self, thing: Relation | Function) -> Source | None:
        if (found := self.declaration(thing)) is None:
            return None
        root, layout = found
        is_table = isinstance(thing, Relation) and thing.kind in "rp"
        names = (thing.schema, thing.name), f"{root.schema}.{root.name}"
        return source_of(*names, thing.columns, layout, self.settings, is_table=is_table)

    def reaches(self, things: Iterable[Relation | Function]) -> bool:
        """Whether any of them is governed, or could give out governed text."""
        return any(self.declaration(thing) or _is_revealing(thing) for thing in self.reached(things))

    def reached(self, things: Iterable[Relation | Function]) -> Iterator[Relation | Function]:
        """These, and all that they use."""
        seen = set(things)
        waiting = list(seen)
        while waiting:
            thing = waiting.pop()
            yield thing
            further: set[Relation | Function]
            if isinstance(thing, Relation):
                further = {*self._named(thing.children + thing.reads), *self.called(thing.calls)}
            else:
                further = set() if thing.is_native else set(self.mentioned(thing.body))
            waiting += further - seen
            seen |= further

    def cascades_to_governed(self, relation: Relation, *, deleting: bool) -> bool:
        seen, waiting = {relation}, [relation]
        while waiting:
            one = waiting.pop()
            further = set(self._named(one.cascades if deleting else one.alters)) - seen
            if any(map(self.declaration, further)):
                return True
            seen |= further
            waiting += further
        return False

    def called(self, names: Iterable[str]) -> list[Function]:
        return [function for name in names for function in self.functions(name)]

    def mentioned(self, body: str) -> Iterator[Relation | Function]:
        for word in words_of(body):
            yield from self.relations(word)
            yield from self.functions(word)

    def _named(self, names: Iterable[Name]) -> list[Relation]:
        return [relation for schema, name in names for relation in self.relations(name, schema)]


def is_opaque(language: str, body: str) -> bool:
    """Whether a routine can use names that aren't in its body."""
    return language not in ("sql", "plpgsql") or "execute" in words_of(body) or 'u&"' in body.lower()


def notifies(thing: Relation | Function) -> bool:
    return isinstance(thing, Function) and "notif" in f"{thing.name} {thing.body}".lower()


def _is_revealing(thing: Relation | Function) -> bool:
    if isinstance(thing, Relation):
        is_system = thing.schema in ("pg_catalog", "pg_toast")
        return thing.visible is None or (is_system and bool(_REVEALING_RELATIONS.fullmatch(thing.name)))
    if thing.is_native:
        return bool(_REVEALING_FUNCTIONS.fullmatch(thing.name))
    return is_opaque(thing.language, thing.body)


def _mentions(entry: _Entry) -> Iterator[str]:
    for one in entry.relations:
        yield from (name for _, name in one.parents + one.children + one.alters + one.reads)
        yield from one.calls + one.triggers
    for function in entry.functions:
        if not function.is_native:
            yield from words_of(function.body)
