"""The terms of a route table, which is all that the proxy knows of a store.

The functions in a table only translate. Those that read a reply raise `ShapeError` on anything unexpected.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from msgspec import Raw, Struct

from memsieve.config.settings import Limits
from memsieve.core.callers import Permitted
from memsieve.core.fields import Fields
from memsieve.core.model import Candidate, Judgement, Kind
from memsieve.core.records import Sweep
from memsieve.upstreams.listing import Walk
from memsieve.upstreams.messages import Reply, Request


class ShapeError(Exception):
    """A reply isn't what its route promises. The message says how, without quoting it."""


class Asked(Struct, gc=False):
    """A request that has found its route."""

    request: Request
    # The values of the route's `{names}`, decoded.
    params: dict[str, str]
    fields: Fields
    limits: Limits


class Query(Struct, gc=False):
    """What a read asks for."""

    # The request that brings whole rows, and this many of them unless that is `None`.
    widened: Callable[[int | None], Request]
    text: str = ""
    users: Permitted = None
    agents: Permitted = None
    # How many rows a search wants, and the most that the store gives.
    want: int | None = None
    most: int = 0
    # The only fields that the caller is to get.
    projection: Sequence[str] | None = None
    collection: str = ""


class Page(NamedTuple):
    rows: Sequence[Raw]
    # Makes the reply's body from the rows that remain, or gives `None` for the store's "not found".
    rebuild: Callable[[list[Any]], bytes | None]


class Layout(Protocol):
    """Where a store's rows keep what."""

    def read(self, row: Raw, fields: Fields, kind: Kind, collection: str, nesting: int) -> Candidate: ...

    def show(self, row: Raw, judgement: Judgement, projection: Sequence[str] | None) -> Any:
        """The row as the judgement's delivery allows, ready to be encoded."""


class Mentions(NamedTuple):
    """A reply that quotes memories without being them, such as a history."""

    # Each as a memory's id and a text.
    quotes: Sequence[tuple[str, str]]
    # Makes the body. A quote is missing from the mapping if its memory is absent.
    rebuild: Callable[[Mapping[tuple[str, str], Judgement]], bytes]


class Offer(NamedTuple):
    """What a write supplies for one row. An update has the row's id, and may have no text."""

    candidate: Candidate
    has_text: bool = True
    had_marker: bool = False


class Offers(NamedTuple):
    # With markers and verdict keys taken out.
    request: Request
    offers: Sequence[Offer]
    # Whether the rows' owner is certain from the request, and whether the result may come later.
    one_owner: bool = True
    deferred: bool = False


class Outcome(NamedTuple):
    """What became of an add."""

    # Each as an id and the text that was stored.
    added: Sequence[tuple[str, str]] = ()
    # Older memories that the store changed or removed on its own.
    changed: Sequence[str] = ()
    removed: Sequence[str] = ()
    # Names of work that isn't done yet.
    tickets: Sequence[str] = ()
    failed: bool = False


class Removal(NamedTuple):
    request: Request
    memory_ids: Sequence[str] = ()
    linked: bool = False
    # A whole scope. Its time is filled in later.
    sweep: Sweep | None = None
    collection: str = ""


@dataclass(frozen=True)
class Route:
    # Such as `GET /v1/memories/{id}/`. This is its name in the ledger and in `allow_routes`.
    name: str


@dataclass(frozen=True)
class Harmless(Route):
    """Its reply holds no memory text."""

    permission: str | None = "read"
    # Whether it tells of every user, which a key that is bound to one may not learn.
    spans_owners: bool = False


@dataclass(frozen=True)
class Refused(Route):
    why: str
    # Whether it only reads, so that the `unfiltered` permission opens it.
    reads: bool = False


@dataclass(frozen=True)
class Read(Route):
    query: Callable[[Asked], Query]
    page: Callable[[Asked, bytes], Page]
    search: bool = False


@dataclass(frozen=True)
class Quote(Route):
    mentions: Callable[[Asked, bytes], Mentions]
    # The parameter that names a deferred write, if the route reports on one.
    ticket: str | None = None


@dataclass(frozen=True)
class Add(Route):
    offers: Callable[[Asked], Offers]
    # Also gives the body to pass on, which holds no text of older memories.
    outcome: Callable[[bytes], tuple[Outcome, bytes]]


@dataclass(frozen=True)
class Update(Route):
    offers: Callable[[Asked], Offers]
    # Set if the reply is the whole row, which is then governed like a get.
    page: Callable[[Asked, bytes], Page] | None = None


@dataclass(frozen=True)
class Delete(Route):
    removal: Callable[[Asked], Removal]


@dataclass(frozen=True, kw_only=True)
class Api:
    """One wire protocol of a store."""

    title: str
    routes: Sequence[Route]
    layout: Layout
    # The header that carries the store's key.
    credential: Callable[[str], tuple[str, str]]
    # The request for one row by its collection and id, and how to find the row in the reply.
    locate: Callable[[str, str], Request]
    located: Callable[[bytes], Raw | None]
    # The store's answer when a row doesn't exist: to a read, and to a write.
    missing: Reply
    missing_for_write: Reply
    # A cheap request that succeeds if the store speaks this protocol and takes the key.
    probe: Request
    # The request for the state of a deferred write, and its meaning.
    ticket: tuple[Callable[[str], Request], Callable[[bytes], Outcome]] | None = None
    # How to list every row, for `scan` and `baseline`.
    walk: Walk | None = None


@dataclass(frozen=True, kw_only=True)
class StoreKind:
    """What `kind:` names in the config."""

    apis: Sequence[Api]
    memory_kind: Kind
    # The store's error shape, from a status, a code and a message.
    error_body: Callable[[int, str, str], Any]
    # The keys of a reply that is only a message, as errors and acknowledgements are.
    message_keys: frozenset[str]
    # The request headers that are passed on, beside the usual ones.
    headers: frozenset[str]
    # Those that carry or derive from the caller's key. They are passed on only if no key is swapped in.
    key_headers: frozenset[str]
