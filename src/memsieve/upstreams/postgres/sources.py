"""Where a governed table keeps its memories, and how a row of it becomes a candidate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from memsieve.config.settings import TableSettings, UpstreamSettings
from memsieve.core import jsonio
from memsieve.core.model import Candidate, Kind
from memsieve.upstreams.postgres.faults import refusal
from memsieve.upstreams.postgres.syntax import quoted
from memsieve.upstreams.postgres.wire import Cell

PRESETS = {
    "langchain": TableSettings(id="id", text="document", metadata="cmetadata"),
    "langchain_v2": TableSettings(id="langchain_id", text="content", metadata="langchain_metadata"),
    "llamaindex": TableSettings(id="id", text="text", metadata="metadata_", plain=("node_id",)),
    "mem0": TableSettings(id="id", text="payload.data", memory_kind="fact"),
}
OWNER_KEYS = ("user_id", "agent_id", "team_id", "run_id", "app_id")

_USUAL_TEXTS = ("content", "text", "document", "page_content", "body", "memory", "chunk")
VECTORS = ("vector", "halfvec", "sparsevec")
# The server's categories of booleans, dates, numbers and intervals.
_WORDLESS = ("B", "D", "N", "T")
# Labels that can't be read might be the strictest.
_UNREADABLE = {"authority_evidence_requirement": "blocked"}


class Column(NamedTuple):
    name: str
    type: str
    category: str
    # Whether it is named `id`, and is unique only together with other columns.
    shares_key: bool = False


class Source(Struct, frozen=True):
    schema: str
    name: str
    # What its rows' records are filed under.
    collection: str
    kind: Kind
    is_table: bool
    columns: tuple[str, ...]
    id: str
    # With `text_key`, the text is that key of the metadata, and `text` is the metadata's column.
    text: str
    text_key: str | None
    metadata: str | None
    # The other columns that the rules see, and whether each is fetched as JSON.
    extras: tuple[tuple[str, bool], ...]
    # The columns that can't hold the text or a copy of it.
    free: frozenset[str]
    vectors: frozenset[str]
    # The keys of the metadata that a placeholder keeps, beside its dates.
    owner_keys: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def fetched(self) -> list[str | None]:
        """The column behind each of `expressions`."""
        return [self.id, None if self.text_key else self.text, self.metadata, *(n for n, _ in self.extras)]

    def expressions(self, alias: str) -> list[bytes]:
        """What to select for `candidate`. JSON spells a date the same way under any `DateStyle`."""
        as_json = {name for name, wanted in self.extras if wanted}
        return [
            b"NULL"
            if name is None
            else (b"pg_catalog.to_json(%b.%b)" if name in as_json else b"%b.%b")
            % (quoted(alias), quoted(name))
            for name in self.fetched
        ]

    def candidate(self, cells: Sequence[Cell], nesting: int) -> Candidate:
        text, columns = cells[1].decode(errors="replace") if cells[1] else "", {}
        metadata = _read_metadata(cells[2], nesting) if cells[2] else {}
        if self.text_key is not None:
            text = metadata.pop(self.text_key, None) or ""
            metadata.pop("text_lemmatized", None)
            columns = {key: metadata[key] for key in OWNER_KEYS if key in metadata}
            if type(text) is not str:
                text, metadata = "", metadata | _UNREADABLE
        if self.extras:
            for (name, as_json), cell in zip(self.extras, cells[3:], strict=False):
                if cell is not None:
                    columns[name] = _read_scalar(cell) if as_json else cell.decode(errors="replace")
            # Rules are written on `memory.metadata`, wherever the table keeps a key.
            metadata = columns | metadata
        memory_id = (cells[0] or b"").decode(errors="replace")
        # A date in a table is the application's, and a reload brings the old one along.
        return Candidate(
            memory_id, text, metadata, columns, self.kind, self.collection, "pgvector", undated=True
        )


def source_of(
    name: tuple[str, str],
    root: str,
    columns: Sequence[Column],
    layout: TableSettings,
    settings: UpstreamSettings,
    *,
    is_table: bool,
) -> Source:
    preset = PRESETS[layout.preset] if layout.preset else TableSettings()
    by_name = {column.name.lower(): column for column in columns} | {
        column.name: column for column in columns
    }
    hint = (
        f"Say where {root} keeps its `id` and `text` under `tables`; `memsieve doctor` checks them. "
        "The id must be unique by itself."
    )

    def find(wanted: str | None, what: str) -> Column:
        column = by_name.get(wanted or "") or by_name.get((wanted or "").lower())
        if column is None:
            missing = f"has no column {wanted!r}" if wanted else f"has no known {what} column"
            raise refusal(f"{'.'.join(name)} is governed, and {missing}", hint)
        return column

    path = layout.text or preset.text or ""
    head, _, key = (path, "", "") if path in by_name else path.partition(".")
    identity, text = find(layout.id or preset.id, "id"), find(head, "text")
    if text.type not in ("json", "jsonb") if key else text.category != "S":
        raise refusal(f"the column {text.name} of {root} is of type {text.type}, which isn't its text", hint)
    # LangChain's newer store can be made without its metadata column.
    declared = layout.metadata or (preset.metadata if preset.metadata in by_name else None)
    metadata = text.name if key else declared and find(declared, "metadata").name
    owner = settings.fields.owner
    owner_keys = (*OWNER_KEYS, *([owner.removeprefix("metadata.")] if owner else []))
    plain = {identity.name, *owner_keys, *preset.plain, *(find(one, "plain").name for one in layout.plain)}
    vectors = {column.name for column in columns if column.type in VECTORS}
    wordless = {one.name for one in columns if one.category in _WORDLESS or one.type == "uuid"}
    extras = [
        (column.name, column.category in _WORDLESS)
        for column in columns
        if (column.name in wordless or column.category in "SE")
        and column.name not in (text.name, metadata)
        and (column.name != identity.name or column.name in owner_keys)
    ]
    return Source(
        *name,
        (layout.of if "." in layout.of else f"{name[0]}.{layout.of}") if layout.of else root,
        layout.memory_kind or settings.memory_kind or preset.memory_kind or "document",
        is_table,
        tuple(column.name for column in columns),
        identity.name,
        text.name,
        key or None,
        metadata,
        tuple(extras),
        frozenset((plain & by_name.keys() | vectors | wordless) - {text.name, metadata}),
        frozenset(vectors),
        owner_keys,
    )


def has_vector(columns: Sequence[Column]) -> bool:
    return any(column.type in VECTORS for column in columns)


def guess_layout(columns: Sequence[Column]) -> TableSettings | None:
    """A library's layout, or else the usual names."""
    # What is known of a memory is filed under its id, so a delete of one row would hide its namesakes.
    if any(one.name == "id" and one.shares_key and one.type != "uuid" for one in columns):
        return None
    present = {column.name for column in columns}
    for name, preset in PRESETS.items():
        optional = name == "langchain_v2" or preset.metadata is None
        needed = {preset.id, (preset.text or "").partition(".")[0], *([] if optional else [preset.metadata])}
        if needed <= present and (name != "mem0" or present == {*needed, "vector"}):
            return msgspec.convert({"preset": name}, TableSettings)
    strings = [column.name for column in columns if column.category == "S" and column.name != "id"]
    text = next((name for name in _USUAL_TEXTS if name in strings), strings[0] if len(strings) == 1 else None)
    objects = [column.name for column in columns if column.type in ("json", "jsonb")]
    metadata = "metadata" if "metadata" in objects else next(iter(objects), None)
    return TableSettings(id="id", text=text, metadata=metadata) if text and "id" in present else None


def _read_metadata(cell: bytes, nesting: int) -> dict[str, Any]:
    try:
        value = jsonio.ANY.decode(cell)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return dict(_UNREADABLE)
    if len(cell) > 2 * nesting and jsonio.may_nest_past(cell, nesting) and jsonio.nests_past(value, nesting):
        return dict(_UNREADABLE)
    return value if type(value) is dict else {}


def _read_scalar(cell: bytes) -> Any:
    try:
        return jsonio.ANY.decode(cell)
    except msgspec.DecodeError:
        # A `numeric` may be beyond any float.
        return cell.decode()
