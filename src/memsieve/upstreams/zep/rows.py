"""Each kind of row that Zep has as a candidate, and back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from memsieve.core import jsonio
from memsieve.core.fields import Fields
from memsieve.core.markers import PLACEHOLDER, shown_text, verdict_keys, without_copies
from memsieve.core.model import Candidate, Judgement, Kind
from memsieve.upstreams.routes import Place, ShapeError
from memsieve.upstreams.showing import bare_row, marker_of

Values = dict[str, Any]
# Where a row stands in its reply, as keys and positions.
Slot = tuple[str | int, ...]


class Shape(NamedTuple):
    name: str
    # The keys of its text. The last is the main one.
    texts: tuple[str, ...]
    kind: Kind
    # The key of its metadata.
    extras: str = "metadata"


EDGE = Shape("edge", ("fact",), "fact", "attributes")
HYPEREDGE = Shape("hyperedge", ("fact",), "fact", "attributes")
EPISODE = Shape("episode", ("content",), "document")
MESSAGE = Shape("message", ("content",), "message")
NODE = Shape("node", ("name", "summary"), "document", "attributes")
OBSERVATION = Shape("observation", ("name", "summary"), "document", "attributes")
THREAD_SUMMARY = Shape("thread summary", ("summary",), "document")
DOCUMENT_SUMMARY = Shape("document summary", ("summary",), "document")
# The Community Edition's.
FACT = Shape("fact", ("fact",), "fact")
SESSION_SUMMARY = Shape("session summary", ("content",), "document")

_OF_A_THREAD = (MESSAGE, THREAD_SUMMARY, SESSION_SUMMARY)
_ROLES = ("norole", "system", "assistant", "user", "function", "tool")
_DATE_KEYS = ("created_at", "valid_at", "invalid_at", "expired_at")
_TIME_KEYS = (*_DATE_KEYS, "updated_at", "reference_time", "last_summarized_at")
_ID_KEYS = (
    *("uuid", "graph_uuid", "user_uuid", "thread_uuid", "thread_id", "hyperedge_uuid"),
    *("source_node_uuid", "target_node_uuid", "episode_uuids", "episodes", "episode_ids"),
    *("episode_uuids_truncated", "episodes_truncated", "processed", "score", "relevance"),
)


class Item(Struct, gc=False):
    shape: Shape
    row: Values
    place: Place
    slot: Slot = ()
    position: int = 0

    @property
    def id(self) -> str:
        memory_id = self.row.get("uuid")
        if type(memory_id) is not str:
            raise ShapeError(f"a row ({self.shape.name}) has no `uuid`")
        return memory_id

    @property
    def thread(self) -> str | None:
        thread = self.row.get("thread_uuid") or self.row.get("thread_id") or self.place.thread
        return thread if isinstance(thread, str) else None


class Shown(NamedTuple):
    item: Item
    row: Values
    judgement: Judgement

    @property
    def is_readable(self) -> bool:
        return self.judgement.delivered in ("full", "marked")


def item_of(candidate: Candidate) -> Item:
    item: Item = candidate.columns["item"]
    return item


def text_of(shape: Shape, row: Values) -> str:
    if len(shape.texts) == 1 and type(text := row.get(shape.texts[0])) is str:
        return text
    parts = [row.get(key) for key in shape.texts]
    if not all(isinstance(part, str | None) for part in parts):
        raise ShapeError(f"the text of a row ({shape.name}) is not a string")
    return "\n".join(filter(None, parts))


def candidate_of(item: Item, kind: Kind | None = None) -> Candidate:
    """UUIDs are unique across graphs, and not every reply names the graph, so there are no collections."""
    shape, row, place = item.shape, item.row, item.place
    metadata = row.get(shape.extras) or {}
    if type(metadata) is not dict:
        raise ShapeError(f"the `{shape.extras}` of a row ({shape.name}) is not an object")
    columns = {key: row[key] for key in _DATE_KEYS if key in row}
    user, graph = place.user, place.graph
    if place.by_uuid:
        user, graph = row.get("user_uuid") or user, row.get("graph_uuid") or graph
        columns["namespace"] = graph
    # A delete of a graph or of a thread is filed as an app's or a run's.
    columns |= {"user_id": user, "app_id": graph, "item": item}
    own_kind = shape.kind
    if shape is EPISODE or shape is MESSAGE:
        columns["role"] = role = row.get("role_type") or row.get("role")
        own_kind = "message" if role or row.get("source") == "message" else own_kind
        if description := row.get("source_description"):
            metadata = {"source": description, **metadata, "source_description": description}
        if isinstance(policy := row.get("content_policy"), dict) and policy.get("violated"):
            columns["evidence_requirement"] = "blocked"
    # The Community Edition files facts under their session if that has no user.
    if shape in _OF_A_THREAD or (shape is FACT and user is None):
        columns["run_id"] = item.thread
    return Candidate(
        item.id,
        text_of(shape, row),
        metadata,
        columns,
        kind or own_kind,
        "",
        "zep",
        # The Community Edition dates a fact by when it became true.
        undated=shape is FACT,
        fixed_owner=True,
    )


class ZepLayout:
    def read(self, row: Item, fields: Fields, kind: Kind | None, collection: str, nesting: int) -> Candidate:
        if row.shape.texts[0] not in row.row and row.shape.texts != ("summary",):
            raise ShapeError(f"a row ({row.shape.name}) has no text in `{row.shape.texts[0]}`")
        candidate = candidate_of(row, kind)
        if candidate.metadata and jsonio.nests_past(candidate.metadata, nesting):
            raise ShapeError(f"a row's metadata is nested more than {nesting} deep (`limits.nesting`)")
        return candidate

    def show(self, row: Item, judgement: Judgement, projection: Sequence[str] | None) -> Shown:
        return Shown(row, row.row if judgement.delivered == "full" else _rewritten(row, judgement), judgement)


def _rewritten(item: Item, judgement: Judgement) -> Values:
    shape, row, text = item.shape, item.row, judgement.candidate.text
    extras = row.get(shape.extras) or {}
    if judgement.delivered == "marked" and text:
        key = next(key for key in reversed(shape.texts) if row.get(key))
        shown = {**row, key: marker_of(judgement) + row[key]}
    else:
        shown = bare_row(row, _ID_KEYS, _TIME_KEYS)
        shown |= {key: row[key] for key in ("role", "role_type") if row.get(key) in _ROLES}
        if "name" in row and shape is not MESSAGE:
            shown["name"] = PLACEHOLDER
        shown[shape.texts[-1]] = "" if judgement.delivered == "marked" else shown_text(judgement)
        extras = without_copies(extras, text) if judgement.delivered == "pointer" else {}
    shown[shape.extras] = {**extras, **verdict_keys(judgement)}
    return shown
