"""What is to be done with a statement, whoever sends it."""

from hashlib import blake2s
from typing import Literal, NamedTuple

from msgspec import Struct

from memsieve.upstreams.postgres.faults import Guard, SqlError
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.syntax import Node

# Statements and portals that hold hidden columns have names that no client may use.
PRIVATE = b"memsieve_"
# What a session says of its caller, as `SET memsieve.user_id = ...`, and where conditions see it.
CONTEXT_SETTINGS = {
    "user_id": ("user", "id"),
    "agent_id": ("agent", "id"),
    "team_id": ("agent", "team_id"),
    "role": ("agent", "role"),
    "run_id": ("run", "id"),
}
TRACE_SETTING = "memsieve.trace_id"


def private_name(name: bytes) -> bytes:
    return PRIVATE + blake2s(name, digest_size=16).hexdigest().encode()


class Role(NamedTuple):
    """What a column of a result holds. A `copy` may repeat the text, and a `key` is one of the metadata."""

    holds: Literal["free", "vector", "text", "metadata", "key", "copy"]
    # The name that it must have, if a star stands for it.
    name: str | None = None
    key: Node | None = None
    as_json: bool = False


FREE = Role("free")


class Output(Struct, frozen=True):
    """A rewritten statement's result: the columns that were asked for, and then the hidden ones."""

    source: Source
    # To be filled with the statement's literals.
    template: bytes
    roles: tuple[Role, ...]
    # Where among the roles a star stands for an unknown number of other tables' columns.
    gap: int | None
    hidden: int


class Limit(NamedTuple):
    given: Node
    # The template of the same search with a higher limit: how much higher goes between the two.
    before: bytes
    after: bytes
    # How many of the literals are in `before`.
    literals: int


class Reading(Struct, frozen=True):
    search: bool
    limit: Limit | None
    alias: str
    condition: Node | None


class Writing(Struct, frozen=True):
    verb: Literal["INSERT", "UPDATE", "DELETE"]
    # The columns whose values come from the statement itself, in a new row and in a changed one.
    inserted: frozenset[str]
    updated: frozenset[str]
    # The constants and parameters that go into the text's column, and into the metadata's.
    texts: tuple[Node, ...]
    objects: tuple[Node, ...]


class Plan(Struct, frozen=True):
    guard: Guard = Guard.NOTHING
    permissions: tuple[str, ...] = ()
    # It tells of every owner's rows, or changes them, so no bound key may send it.
    spans_owners: bool = False
    # What `allow` lets it use unjudged.
    unjudged: tuple[str, ...] = ()
    # What it deletes wholesale, and the collections that it is known to leave empty.
    destroys: tuple[str, ...] = ()
    empties: tuple[str, ...] = ()
    # It may change the catalogue.
    reshapes: bool = False
    refusal: SqlError | None = None
    output: Output | None = None
    reading: Reading | None = None
    writing: Writing | None = None


# Told apart by identity: the first is forwarded and forgotten, and the session follows the others.
PASS, CONTROL, FOLLOWED = Plan(), Plan(), Plan()
