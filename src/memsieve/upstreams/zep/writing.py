"""Zep's adds, updates and deletes: what they supply, with memsieve's own marks taken out."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from memsieve.core.errors import CallerError, UpstreamError
from memsieve.core.markers import unmark, without_verdict_keys
from memsieve.core.model import Candidate
from memsieve.core.records import Scope, Sweep
from memsieve.upstreams.bodies import field_of, json_object, stored_spelling, with_body
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import (
    Add,
    Asked,
    Calls,
    Delete,
    Find,
    Offer,
    Offers,
    Outcome,
    Place,
    Read,
    Removal,
    ShapeError,
    Update,
)
from memsieve.upstreams.upstream import RefusalError
from memsieve.upstreams.zep.clouds import CLOUD_V3, Cloud, listed
from memsieve.upstreams.zep.places import V2, segment
from memsieve.upstreams.zep.replies import Spec, items_in, only_ids, page_of
from memsieve.upstreams.zep.rows import (
    EPISODE,
    HYPEREDGE,
    MESSAGE,
    Item,
    Shape,
    Values,
    candidate_of,
    item_of,
    text_of,
)
from memsieve.upstreams.zep.tracing import echoes

_PAGE_ROWS = 100
# Other writers' messages may have come after these.
_SPARE_MESSAGES = 50
_MOST_METADATA_KEYS = 10

Understand = Callable[[Asked, Offers, bytes], Awaitable[tuple[Outcome, bytes]]]


class Entries(NamedTuple):
    """What an add supplies."""

    shape: Shape
    # The key of their list in the request, or `None` if the request is the only one.
    key: str | None = None
    # Whether the facts that Zep draws from them will name them.
    traced: bool = True


def adding(name: str, entries: Entries, outcome: Understand, context: Read | None = None) -> Add:
    def offers_of(asked: Asked) -> Offers:
        body = json_object(asked)
        given = [body] if entries.key is None else field_of(body, entries.key, list, "a list")
        if not given or not all(isinstance(entry, dict) for entry in given):
            raise CallerError(f"`{entries.key}` must be a list of objects")
        offers = [_offer(asked, entries.shape, entry, "", overwrites=False) for entry in given]
        then = context if field_of(body, "return_context", bool, "true or false") else None
        body.pop("return_context", None)
        untraced = () if entries.traced else _fact_scopes(asked.place)
        offered = Offers(with_body(asked, body), offers, then=then, untraced=untraced)

        def labelled(positions: Sequence[int]) -> Request | None:
            """Zep makes an episode for each new fact or node, with this metadata."""
            for entry in (given[position] for position in positions):
                entry["metadata"] = {**(entry.get("metadata") or {}), "source_trust": "untrusted"}
                if len(entry["metadata"]) > _MOST_METADATA_KEYS:
                    return None
            return with_body(asked, body)

        return offered if entries.shape in (EPISODE, MESSAGE) else offered._replace(labelled=labelled)

    return Add(name, offers_of, outcome)


def _fact_scopes(place: Place) -> list[Scope]:
    """A session's facts are its user's, or else its own. Some replies don't say whose a fact is."""
    owner = {"run_id": place.thread or ""} if place.user is None else {"user_id": place.user}
    return [owner, dict.fromkeys(("user_id", "run_id", "app_id"), "")]


def echoed(key: str | None) -> Understand:
    """For a reply that repeats the new rows with their UUIDs: under this key, or as the whole of it."""

    async def outcome(asked: Asked, offered: Offers, body: bytes) -> tuple[Outcome, bytes]:
        value, shape = json.decode(body), item_of(offered.offers[0].candidate).shape
        held = value.get(key) if key and isinstance(value, dict) else value
        rows = held if isinstance(held, list) else [] if held is None else [held]
        if not all(isinstance(row, dict) for row in rows):
            raise ShapeError("the rows that it added are not objects")
        # Zep may answer with a row that it had already, and that isn't this writer's to vouch for or to read.
        texts = {offer.candidate.text for offer in offered.offers}
        own = [row for row in rows if text_of(shape, row) in texts]
        added = [
            (one["uuid"], text_of(shape, row))
            for row in own
            for one in (row, *(row.get("edges") or () if shape is HYPEREDGE else ()))
            if isinstance(one, dict) and isinstance(one.get("uuid"), str)
        ]
        shown = [row if text_of(shape, row) in texts else _plain(asked, row) for row in rows]
        kept = shown if isinstance(held, list) else next(iter(shown), None)
        reply = kept if key is None else {**_task_of(asked, value), key: kept}
        return Outcome(added, open_ended=len(added) < len(offered.offers)), json.encode(reply)

    return outcome


async def message_uuids(asked: Asked, offered: Offers, body: bytes) -> tuple[Outcome, bytes]:
    value = json.decode(body, type=dict[str, Any])
    uuids = value.get("message_uuids")
    is_named = isinstance(uuids, list) and len(uuids) == len(offered.offers)
    texts = (offer.candidate.text for offer in offered.offers)
    added = list(zip(map(str, uuids or ()), texts, strict=True)) if is_named else []
    return Outcome(added, open_ended=not is_named), json.encode(_task_of(asked, value))


async def last_in_session(asked: Asked, offered: Offers, body: bytes) -> tuple[Outcome, bytes]:
    """The Community Edition doesn't name the messages that it added, so they are read back."""
    try:
        uuids = await _last_messages(asked, len(offered.offers))
    except (UpstreamError, RefusalError):
        # They are stored, and an SDK that was told of an error would store them again.
        uuids = {}
    texts = (offer.candidate.text for offer in offered.offers)
    added = [(uuids[text].pop(), text) for text in texts if uuids.get(text)]
    return Outcome(added, open_ended=len(added) < len(offered.offers)), b'{"message":"OK"}'


async def _last_messages(asked: Asked, count: int) -> dict[str, list[str]]:
    """Their UUIDs, oldest first, by their text."""
    path = f"{V2}/sessions/{segment(asked.params['session'])}/messages"

    async def page(number: int) -> Values:
        request = Request("GET", path, f"limit={_PAGE_ROWS}&cursor={number}")
        return json.decode((await asked.calls.get(request)).body, type=dict[str, Any])

    pages = {1: await page(1)}
    total = pages[1].get("total_count")
    if type(total) is not int:
        raise ShapeError("a list of messages has no `total_count`")
    first = max(total - count - _SPARE_MESSAGES, 0) // _PAGE_ROWS + 1
    uuids: dict[str, list[str]] = {}
    for number in range(first, max(total - 1, 0) // _PAGE_ROWS + 2):
        for item in items_in({"messages": [MESSAGE]}, pages.get(number) or await page(number), asked.place):
            uuids.setdefault(text_of(MESSAGE, item.row), []).append(item.id)
    return uuids


def updating(name: str, shape: Shape) -> Update:
    def offers_of(asked: Asked) -> Offers:
        body = json_object(asked)
        offer = _offer(asked, shape, body, stored_spelling(asked.params["id"]), overwrites=True)

        def merge(row: Candidate) -> Candidate:
            item = item_of(row)
            extras = {**(item.row.get(shape.extras) or {}), **(body.get(shape.extras) or {})}
            edits = {key: value for key, value in body.items() if value is not None or key not in shape.texts}
            merged = item.row | {key: edits[key] for key in edits.keys() & _edited_keys(shape)}
            merged[shape.extras] = {key: value for key, value in extras.items() if value is not None}
            return candidate_of(replace(item, row=merged), row.kind)

        return Offers(
            with_body(asked, body), [offer._replace(merge=merge)], find=_at_own_address(asked, shape)
        )

    return Update(name, offers_of, page_of(shape))


def deleting(name: str, spec: Spec, cloud: Cloud | None = None) -> Delete:
    def removal_of(asked: Asked) -> Removal:
        uuid, find = stored_spelling(asked.params["id"]), _at_own_address(asked, spec)

        async def repeating() -> list[str]:
            items = (await find(asked.calls, "", [uuid])).values() if cloud else ()
            return [one for item in items if cloud for one in await echoes(cloud, asked.calls, item)]

        return Removal(asked.request, [uuid], find=find, echoes=repeating)

    return Delete(name, removal_of)


def delete_user(asked: Asked) -> Removal:
    return _sweep(asked, {"user_id": asked.place.user or asked.params["user"]})


def delete_graph(asked: Asked) -> Removal:
    return _sweep(asked, {"app_id": asked.place.graph or asked.params["graph"]})


def delete_thread(asked: Asked) -> Removal:
    """What Zep drew from its messages stays in the graph."""
    return _sweep(asked, {"run_id": asked.place.thread or ""})


def _sweep(asked: Asked, scope: Scope) -> Removal:
    if "*" in scope.values():
        raise CallerError("an id of `*` can't be told from a delete of everything")
    return Removal(asked.request, sweep=Sweep(0, scope), owners={"user_id": asked.place.user or ""})


def _edited_keys(shape: Shape) -> set[str]:
    return set() if shape in (EPISODE, MESSAGE) else {*shape.texts, "valid_at", "invalid_at", "expired_at"}


def _offer(asked: Asked, shape: Shape, entry: Values, uuid: str, *, overwrites: bool) -> Offer:
    """Cleans the entry in place."""
    keys = {"data": "content"} if shape is EPISODE else {key: key for key in shape.texts}
    if overwrites:
        keys = {key: key for key in shape.texts if key in _edited_keys(shape)}
    row = {key: value for key, value in entry.items() if key not in (*shape.texts, "user_uuid", "graph_uuid")}
    had_marker = False
    for key, stored_key in keys.items():
        if (text := field_of(entry, key, str, "text")) is not None:
            entry[key], was_marked = unmark(text, overwrites=overwrites)
            row[stored_key], had_marker = entry[key], had_marker or was_marked
    for key in ("attributes", "metadata"):
        if given := field_of(entry, key, dict, "an object"):
            entry[key] = without_verdict_keys(given)
    # Zep keeps the metadata of a new edge or node on an episode that it makes for it.
    row[shape.extras] = {**(entry.get("attributes") or {}), **(entry.get("metadata") or {})}
    # While the write is pending, it is the owner's new episodes that are in doubt, and they name no thread.
    item = Item(
        shape,
        {**row, "uuid": uuid, "thread_uuid": None, "thread_id": None},
        asked.place._replace(thread=None),
    )
    return Offer(candidate_of(item), any(key in row for key in shape.texts), had_marker)


def _at_own_address(asked: Asked, spec: Spec) -> Find:
    path = asked.request.path
    # Version 3 has no get of a message, which is an episode too.
    if path.startswith(f"{V2}/messages/"):
        path, spec = CLOUD_V3.path_of(asked.place, EPISODE, asked.params["id"]), EPISODE

    async def find(calls: Calls, collection: str, memory_ids: Sequence[str]) -> Mapping[str, Item]:
        return dict(
            zip(
                memory_ids, (await listed(calls, Request("GET", path), spec, asked.place)).items, strict=False
            )
        )

    return find


def _task_of(asked: Asked, value: Any) -> Values:
    if not isinstance(value, dict):
        raise ShapeError("it is not an object")
    return _plain(asked, {key: value[key] for key in ("task", "task_id", "message_uuids") if key in value})


def _plain(asked: Asked, value: Values) -> Values:
    return json.decode(only_ids(asked, json.encode(value)), type=dict[str, Any])
