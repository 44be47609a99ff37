"""The terms of a route table, which is all that the proxy knows of a store.

The functions in a table only translate, with further calls where one reply isn't enough.
Those that read a reply raise `ShapeError` on anything unexpected.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from memsieve.config.settings import Limits
from memsieve.core.callers import Permitted
from memsieve.core.fields import Fields
from memsieve.core.model import Candidate, Judgement, Kind
from memsieve.core.records import Scope, Sweep
from memsieve.upstreams.listing import Store, Walk
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.recent import Recent

# A row, in whatever form its table's layout reads.
Row = Any


class ShapeError(Exception):
    """A reply isn't what its route promises. The message says how, without quoting it."""


# Reasons to refuse a route.
ADMINISTRATION = "it administers the store, which an application's key is not for"
BLENDED = "its reply blends memories into text that can't be judged one by one"
RAW = "its reply holds raw conversations and requests, which can't be judged one by one"
STEERS = "it sets text that would steer the store, or reach the agent, unjudged"
UNSEEN = "it writes rows that memsieve never sees, and that lose what is on record against them"


class Calls(Store, Protocol):
    """The store, as one caller's request may call it."""

    @property
    def recent(self) -> Recent:
        """Shared by all of an upstream's requests, so nothing in it may be shown to a caller."""

    async def forward(self, request: Request, *, tolerating: Sequence[int] = ()) -> Reply:
        """As `get`, in the caller's version of the protocol."""


class Place(NamedTuple):
    """Whose memories a request is about, where the store files them by owner."""

    user: str | None = None
    graph: str | None = None
    thread: str | None = None
    # Another name by which callers may know the user.
    alias: str | None = None
    # Whether the user and the graph are named by UUIDs that rows repeat.
    by_uuid: bool = False


NOWHERE = Place()


class Asked(Struct, gc=False):
    """A request that has found its route."""

    request: Request
    # The values of the route's `{names}`, decoded.
    params: dict[str, str]
    fields: Fields
    limits: Limits
    calls: Calls
    place: Place = NOWHERE


class Page(NamedTuple):
    rows: Sequence[Row]
    # Makes the reply's body from the rows that remain, or gives `None` for the store's "not found".
    rebuild: Callable[[list[Any]], bytes | None]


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
    # The only namespace whose rows the reply may hold.
    namespace: str | None = None
    # The largest reply that the store gives, if it refuses a search that would pass it.
    most_bytes: int | None = None
    # Whether the caller's own request brings less than whole rows.
    partial: bool = False
    # Takes the place of `widened` and the route's `page`, where whole rows may take several calls.
    gather: Callable[[int | None], Awaitable[tuple[Reply, Page]]] | None = None


class Layout(Protocol):
    """Where a store's rows keep what."""

    def read(self, row: Row, fields: Fields, kind: Kind | None, collection: str, nesting: int) -> Candidate:
        """`kind` is the one in the config, if any."""

    def show(self, row: Row, judgement: Judgement, projection: Sequence[str] | None) -> Any:
        """The row as the judgement's delivery allows, ready to be encoded."""


class Mentions(NamedTuple):
    """A reply that quotes memories without being them, such as a history."""

    # Each as a memory's id and a text.
    quotes: Sequence[tuple[str, str]]
    # Makes the body. A quote is missing from the mapping if its memory is absent.
    rebuild: Callable[[Mapping[tuple[str, str], Judgement]], bytes]


# From a collection and ids, those of the rows that the store has, by the id that was asked for.
Find = Callable[[Calls, str, Sequence[str]], Awaitable[Mapping[str, Row]]]


class Sources(NamedTuple):
    """What the store derived a row from."""

    rows: Sequence[Row]
    # Whether its text may repeat any of them, and outlives them. Otherwise each one supports all of it.
    blended: bool = False
    # Whether there are no others.
    complete: bool = True


class Selection(NamedTuple):
    """The rows that a change names by a filter."""

    # The owners that the filter implies.
    scope: Scope
    # The rows that match now, and whether those are all.
    rows: Callable[[], Awaitable[tuple[Sequence[Row], bool]]]


class Offer(NamedTuple):
    """What a write supplies for one row. An update has the row's id, and may have no text."""

    candidate: Candidate
    has_text: bool = True
    had_marker: bool = False
    # Gives the row as it will be after the update, where the update may be of a part of its text.
    merge: Callable[[Candidate], Candidate] | None = None


class Offers(NamedTuple):
    # With markers and verdict keys taken out.
    request: Request
    offers: Sequence[Offer]
    # Whether the rows' owner is certain from the request, and whether the result may come later.
    one_owner: bool = True
    deferred: bool = False
    # With this, the one offer is for each of these rows.
    selection: Selection | None = None
    # The store is only to say what it would change.
    dry_run: bool = False
    # Finds these rows sooner than the protocol's own `find`.
    find: Find | None = None
    # A read whose reply is to be joined to the write's.
    then: "Read | None" = None
    # The owners for whom the store draws facts from this write, with no link back to it.
    untraced: Sequence[Scope] = ()
    # Where the store copies each offer into a row that it doesn't name: from the positions of the untrusted
    # ones, the request that labels their copies so, or `None` if there is no room for a label.
    labelled: Callable[[Sequence[int]], Request | None] | None = None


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
    # Rows may yet appear that no reply names.
    open_ended: bool = False


class Removal(NamedTuple):
    request: Request
    memory_ids: Sequence[str] = ()
    linked: bool = False
    # A whole scope. Its time is filled in later.
    sweep: Sweep | None = None
    collection: str = ""
    # Whose the swept rows are, if their scope doesn't say.
    owners: Scope | None = None
    # Names the rows of a filter. Where the store lags, `sweep` covers those that it can't name yet.
    selection: Selection | None = None
    find: Find | None = None
    # The ids of rows that may go on repeating what is deleted.
    echoes: Callable[[], Awaitable[Sequence[str]]] | None = None


@dataclass(frozen=True)
class Route:
    # Such as `GET /v1/memories/{id}/`. This is its name in the ledger and in `allow_routes`.
    name: str


@dataclass(frozen=True)
class Harmless(Route):
    """Its reply holds no memory text."""

    permission: str | None = "read"
    # Whether it can tell of other users, which a key that is bound to one may not learn.
    spans_owners: bool = False
    # Makes the body harmless: with no address that leads around the proxy, and no text.
    rewrite: Callable[[Asked, bytes], bytes] | None = None
    # Gives the reason, if this request is to be refused after all.
    objection: Callable[[Asked], str | None] | None = None


@dataclass(frozen=True)
class Refused(Route):
    why: str
    # Whether it only reads, so that the `unfiltered` permission opens it.
    reads: bool = False


def refusing(path: str, why: str) -> list[Refused]:
    """With any method."""
    return [Refused(f"{method} {path}", why) for method in ("GET", "POST", "PUT", "PATCH", "DELETE")]


@dataclass(frozen=True)
class Read(Route):
    query: Callable[[Asked], Query]
    page: Callable[[Asked, bytes], Page]
    search: bool = False
    # Whether it gives nothing but ids, so that no memory is retrieved.
    ids_only: bool = False


@dataclass(frozen=True)
class Quote(Route):
    mentions: Callable[[Asked, bytes], Mentions]
    # The parameter that names a deferred write, if the route reports on one.
    ticket: str | None = None


@dataclass(frozen=True)
class Add(Route):
    offers: Callable[[Asked], Offers]
    # Also gives the body to pass on, which holds no text of older memories.
    outcome: Callable[[Asked, Offers, bytes], Awaitable[tuple[Outcome, bytes]]]


@dataclass(frozen=True)
class Upsert(Route):
    """It writes whole rows, under ids of the caller's choosing."""

    offers: Callable[[Asked], Offers]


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
    find: Find
    # The store's answer when a row doesn't exist: to a read, and to a write.
    missing: Reply
    missing_for_write: Reply
    # A cheap request that succeeds if the store speaks this protocol and takes the key.
    probe: Request
    # The request for the state of a deferred write, and its meaning.
    ticket: tuple[Callable[[str], Request], Callable[[bytes], Outcome]] | None = None
    # How to list every row, for `scan` and `baseline`.
    walk: Walk | None = None
    # Added to calls of memsieve's own.
    own_headers: dict[str, str] = field(default_factory=dict)
    # Whether a row can't be found for a while after it was written.
    lags: bool = False
    # Whether an update succeeds though there is no such row.
    updates_blindly: bool = False
    # Whether a batch that is refused has changed nothing.
    atomic: bool = False
    # Works out a request's place. It is told whether the caller names a user.
    situate: Callable[[Asked, bool], Awaitable[Place]] | None = None
    # For each row, its sources, or `None` if it has none that can be told.
    trace: Callable[[Calls, Sequence[Candidate]], Awaitable[Sequence[Sources | None]]] | None = None


class Directory(NamedTuple):
    """For a store whose data is on other hosts than its `url`, which names them."""

    # From a path, the name of its host and the path there; or `None` if the path is for `url` itself.
    split: Callable[[str], tuple[str, str] | None]
    # The request for a host by its name, and the host in the reply.
    describe: Callable[[str], Request]
    host_in: Callable[[bytes], str | None]


@dataclass(frozen=True, kw_only=True)
class StoreKind:
    """What `kind:` names in the config."""

    apis: Sequence[Api]
    # The store's error shape, from a status, a code and a message.
    error_body: Callable[[int, str, str], Any]
    # The keys of a reply that is only a message, as errors and acknowledgements are.
    message_keys: frozenset[str]
    # The request headers that are passed on, beside the usual ones.
    headers: frozenset[str]
    # Those that carry or derive from the caller's key. They are passed on only if no key is swapped in.
    key_headers: frozenset[str]
    directory: Directory | None = None
