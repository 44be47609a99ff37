"""Listing all of a Mem0 store, in each of its protocols."""

from collections.abc import AsyncIterator, Sequence
from itertools import combinations
from typing import Any
from urllib.parse import urlencode

from msgspec import Raw, Struct, json

from memsieve.core.callers import name_of
from memsieve.upstreams.listing import Batch, Source
from memsieve.upstreams.messages import Request

_PAGE_ROWS = 200
_PASSES = 2
_SPARE_SETBACKS = 100
_SCOPE_ROWS = 1000
# The self-hosted server finds its entities by reading this many rows, and no more.
_CENSUS_ROWS = 10_000
_OTHER_OWNERS = ("agent_id", "app_id", "run_id")


class _Page(Struct):
    count: int
    next: str | None
    results: list[Raw]


class _Results(Struct):
    results: list[Raw]


class _Head(Struct):
    id: str | int
    user_id: Any = None
    agent_id: Any = None
    run_id: Any = None


class _Entity(Struct):
    id: str
    type: str
    total_memories: int


class _HostedCursor(Struct):
    offset: int = 0
    page_rows: int = _PAGE_ROWS
    passes: int = 0
    setbacks: int = 0
    # The lowest count that the store has given in this pass.
    fewest: int | None = None


class _OwnCursor(Struct):
    # Owners are written as `user:alice`, and are listed in that order.
    after: str = ""
    # How many rows were found of each owner who has too many for one listing.
    found: dict[str, int] = {}
    full: list[str] = []


_HEADS = json.Decoder(_Head)


async def hosted(source: Source, user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]:
    """Pages go by position, which shifts as rows come and go. So each page overlaps the one before."""
    at = _HostedCursor() if cursor is None else json.decode(cursor, type=_HostedCursor)
    body = json.encode({"filters": _filters(user), "show_expired": True})
    while at.passes < _PASSES:
        number, size = _overlapping(at.offset, at.page_rows)
        start = (number - 1) * size
        request = Request("POST", "/v3/memories/", f"page={number}&page_size={size}", body=body)
        reply = await source.get(request, tolerating=(404,) if start else ())
        page = json.decode(reply.body, type=_Page) if reply.ok else _Page(0, None, [])
        rows = _with_ids(page.results)
        if page.next is not None and 1 < len(rows) < size == at.page_rows and not start:
            # The store has a smaller bound on a page than the one that it documents.
            at.page_rows = len(rows)
        adrift = start > 0 and not (rows and source.has_seen(rows[0][0]))
        if adrift and at.setbacks < _SPARE_SETBACKS + 2 * source.seen // at.page_rows:
            at.offset, at.setbacks = max(start - at.page_rows // 2, 0), at.setbacks + 1
            continue
        at.fewest = page.count if at.fewest is None else min(at.fewest, page.count)
        is_last = page.next is None or start + len(rows) <= at.offset
        at.offset = start + len(rows)
        gaps = []
        if is_last:
            # An order that isn't stable can still hide rows, and the store's own count shows it.
            missing = at.fewest - source.seen - len({name for name, _ in rows if not source.has_seen(name)})
            is_done = missing <= 0 and not adrift
            at = _HostedCursor(page_rows=at.page_rows, passes=_PASSES if is_done else at.passes + 1)
            if at.passes == _PASSES and not is_done:
                what = f"{missing:,} of its memories" if missing > 0 else "some memories"
                gaps.append(f"the store's pages kept shifting, and left out {what}; scan again, or by --user")
        yield Batch(rows, json.encode(at), page.count, gaps)


def _filters(user: str | None) -> dict[str, Any]:
    if user is None:
        return {"OR": [{column: "*"} for column in ("user_id", *_OTHER_OWNERS)]}
    # Mem0 has documented that a filter on a user alone leaves out rows that also name another owner.
    groups = (
        group for count in range(len(_OTHER_OWNERS) + 1) for group in combinations(_OTHER_OWNERS, count)
    )
    return {"OR": [{"AND": [{"user_id": user}, *({column: "*"} for column in group)]} for group in groups]}


def _overlapping(offset: int, most: int) -> tuple[int, int]:
    """The number and size of the page that holds the row before `offset`, and reaches furthest."""
    pages = ((max(offset - 1, 0) // size + 1, size) for size in range(most, most // 2, -1))
    return max(pages, key=lambda page: page[0] * page[1])


async def self_hosted(source: Source, user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]:
    """There is no paging. An owner with too many rows may still be whole through its agents and runs."""
    at = _OwnCursor() if cursor is None else json.decode(cursor, type=_OwnCursor)
    entities = json.decode((await source.get(Request("GET", "/entities"))).body, type=list[_Entity])
    totals = {f"{entity.type}:{entity.id}": entity.total_memories for entity in entities}
    own, owners = f"user:{user}", sorted(totals)
    if user is not None:
        is_large = totals.get(own, 0) > _SCOPE_ROWS
        owners = [*(one for one in owners if is_large and not one.startswith("user:")), own]
    large = {one for one in owners if totals.get(one, 0) >= _SCOPE_ROWS and (user is None or one == own)}
    total = totals.get(own) if user else sum(one.total_memories for one in entities if one.type == "user")

    for owner in owners:
        if owner <= at.after:
            continue
        kind, _, name = owner.partition(":")
        scope = {f"{kind}_id": name} | ({} if user is None else {"user_id": user})
        query = urlencode({**scope, "top_k": _SCOPE_ROWS, "show_expired": "true"})
        reply = await source.get(Request("GET", "/memories", query), tolerating=(400, 422))
        rows = json.decode(reply.body, type=_Results).results if reply.ok else []
        for head in map(_HEADS.decode, rows) if large else ():
            if not source.has_seen(str(head.id)):
                for one in large.intersection(_owners_of(head)):
                    at.found[one] = at.found.get(one, 0) + 1
        if len(rows) >= _SCOPE_ROWS and (user is None or owner == own):
            at.full.append(owner)
        at.after = owner
        gaps = [] if reply.ok else [f"{_named(owner)} can't be listed: the server answered {reply.status}"]
        yield Batch(_with_ids(rows), json.encode(at), total and max(total, source.seen + len(rows)), gaps)

    yield Batch((), json.encode(at), gaps=_gaps(at, totals, source.seen, everyone=user is None))


def _gaps(at: _OwnCursor, totals: dict[str, int], seen: int, *, everyone: bool) -> list[str]:
    short = {owner: max(totals.get(owner, 0) - at.found.get(owner, 0), 0) for owner in at.full}
    # A row counts once for each of its owners, so the sum alone would raise false alarms.
    is_cut = sum(totals.values()) >= _CENSUS_ROWS and (
        not everyone or seen + sum(short.values()) >= _CENSUS_ROWS
    )
    gaps = [
        f"{_named(owner)} can't be listed whole: the server gives {_SCOPE_ROWS:,} memories of an owner at "
        f"most, and {f'{missing:,} more were' if missing and not is_cut else 'any others were'} not read"
        for owner, missing in short.items()
        if missing or is_cut or owner not in at.found
    ]
    if is_cut and everyone:
        gaps.append(
            f"the server names the owners of its first {_CENSUS_ROWS:,} memories only; "
            "any other user must be named with --user"
        )
    return gaps


def _owners_of(head: _Head) -> list[str]:
    named = (("user", head.user_id), ("agent", head.agent_id), ("run", head.run_id))
    return [f"{kind}:{name_of(name)}" for kind, name in named if name is not None]


def _named(owner: str) -> str:
    kind, _, name = owner.partition(":")
    return f"{kind} {name[:100]!r}"


def _with_ids(rows: Sequence[Raw]) -> list[tuple[str, Raw]]:
    return [(str(_HEADS.decode(row).id), row) for row in rows]
