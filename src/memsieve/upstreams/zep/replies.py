"""Taking the rows out of a reply that may hold several kinds, and putting back those that remain.

A `Spec` mirrors the reply: a shape for a row, a list of one spec for a list, and a dict for an object.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import json

from memsieve.upstreams.routes import Asked, Page, Place, ShapeError
from memsieve.upstreams.zep.rows import EDGE, NODE, Item, Shape, Shown, Slot, Values

Spec = Any
# For a value that holds no memory.
AS_IS = object()

# Any other text beside the rows could repeat one of them.
_PLAIN_KEYS = frozenset(
    ("next_cursor", "truncation_reason", "user_id", "user_uuid", "session_id", "thread_created_at")
)
_ENDS = ("source_node", "target_node")
_LONGEST_NAME_WORDS = 5


def items_in(spec: Spec, value: Any, place: Place) -> list[Item]:
    if value is None and type(spec) is dict:
        raise ShapeError("it is not an object")
    items: list[Item] = []
    _take(spec, value, (), place, items)
    return items


def refilled(spec: Spec, value: Any, items: Sequence[Item], shown: Sequence[Shown]) -> Any:
    """The reply with only these rows, or `None` if it was about one row and that is absent."""
    hidden = {item.id for item in items if item.shape is NODE}
    hidden.difference_update(one.item.id for one in shown if hidden and one.is_readable)
    slots: dict[Slot, list[Values]] = {}
    for one in shown:
        row = _without_stray_names(one.row, hidden) if one.item.shape is EDGE else one.row
        slots.setdefault(one.item.slot, []).append(row)
    return _put(spec, value, (), slots)


def page_of(spec: Spec) -> Callable[[Asked, bytes], Page]:
    def page(asked: Asked, body: bytes) -> Page:
        value = json.decode(body)
        items = items_in(spec, value, asked.place)
        return Page(items, lambda shown: encoded(refilled(spec, value, items, shown)))

    return page


def encoded(value: Any) -> bytes | None:
    return None if value is None else json.encode(value)


def _take(spec: Spec, value: Any, slot: Slot, place: Place, items: list[Item]) -> None:
    if value is None or spec is AS_IS:
        return
    holder: type[Any] = list if type(spec) is list else dict
    if not isinstance(value, holder):
        where = f"`{'.'.join(map(str, slot))}`" if slot else "it"
        raise ShapeError(f"{where} is not {'a list' if holder is list else 'an object'}")
    if type(spec) is Shape:
        items.append(Item(spec, value, place, slot, len(items)))
    elif type(spec) is list:
        for position, entry in enumerate(value):
            _take(spec[0], entry, slot if type(spec[0]) is Shape else (*slot, position), place, items)
    else:
        # An empty list may be left out, but rows under another key must not pass for none.
        if spec.keys().isdisjoint(value) and any(isinstance(one, list) and one for one in value.values()):
            raise ShapeError(f"it has no `{next(iter(spec))}`")
        for key, inner in spec.items():
            _take(inner, value.get(key), (*slot, key), place, items)


def _put(spec: Spec, value: Any, slot: Slot, slots: dict[Slot, list[Values]]) -> Any:
    if spec is AS_IS:
        return value
    if type(spec) is Shape:
        return slots.get(slot, [None])[0]
    if type(spec) is list:
        if type(spec[0]) is Shape:
            return slots.get(slot, [])
        entries = (_put(spec[0], entry, (*slot, at), slots) for at, entry in enumerate(value or ()))
        return [entry for entry in entries if entry is not None]
    if value is None:
        return None
    kept = {
        key: _put(spec[key], inner, (*slot, key), slots) if key in spec else inner
        for key, inner in value.items()
        if key in spec or isinstance(inner, int | float | None) or (key in _PLAIN_KEYS and type(inner) is str)
    }
    subjects = [key for key, inner in spec.items() if type(inner) is Shape and value.get(key) is not None]
    return None if subjects and all(kept[key] is None for key in subjects) else kept


def _without_stray_names(edge: Values, hidden: set[str]) -> Values:
    """An edge repeats the present names of its nodes, which were not judged with its fact."""
    for end in _ENDS:
        name = edge.get(f"{end}_name")
        if not name or (type(name) is str and name in edge["fact"]):
            continue
        if (
            type(name) is not str
            or edge.get(f"{end}_uuid") in hidden
            or len(name.split()) > _LONGEST_NAME_WORDS
        ):
            edge = {**edge, f"{end}_name": None}
    return edge


def only_ids(asked: Asked, body: bytes) -> bytes:
    """For tasks, whose parameters, results and errors can quote what was written."""

    def kept(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: kept(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [one for inner in value if (one := kept(inner, key)) is not None]
        is_plain = key in ("status", "type", "stage", "code", "next_cursor") or key.endswith(
            ("uuid", "uuids", "_id", "_at")
        )
        return value if is_plain or not isinstance(value, str) else None

    return json.encode(kept(json.decode(body), ""))


def without_facts(asked: Asked, body: bytes) -> bytes:
    """A session of the Community Edition can list facts, as bare strings."""

    def kept(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(kept, value))
        if not isinstance(value, dict):
            return value
        nested = {"sessions": kept(value["sessions"])} if "sessions" in value else {}
        return value | nested | ({"facts": []} if value.get("facts") else {})

    return json.encode(kept(json.decode(body)))
