"""A Mem0 memory as a candidate, and back."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from memsieve.core import jsonio
from memsieve.core.fields import Fields
from memsieve.core.markers import shown_text, verdict_keys, without_copies
from memsieve.core.model import Candidate, Judgement, Kind
from memsieve.upstreams.routes import ShapeError
from memsieve.upstreams.showing import bare_row

_ROW = msgspec.json.Decoder(dict[str, Any])
_OWNER_KEYS = ("id", "user_id", "agent_id", "app_id", "run_id", "session_id")
_TIME_KEYS = ("created_at", "updated_at", "expiration_date")
_POINTER_KEYS = ("score", "score_breakdown", "score_details", "categories", "role", "actor_id", "replaced_by")


def candidate_of(row: dict[str, Any], kind: Kind = "fact") -> Candidate:
    memory_id, text, metadata = row.get("id"), row.get("memory", False), row.get("metadata")
    if type(memory_id) is not str and type(memory_id) is not int:
        raise ShapeError("a row has no `id`")
    if type(text) is not str and text is not None:
        raise ShapeError("a row has no text in `memory`")
    if type(metadata) is not dict and metadata is not None:
        raise ShapeError("a row's `metadata` is not an object")
    # The hosted API has two names for a run.
    columns = {**row, "run_id": row["session_id"]} if row.get("session_id") and not row.get("run_id") else row
    return Candidate(str(memory_id), text or "", metadata or {}, columns, kind, "", "mem0")


class Mem0Layout:
    def read(self, row: Raw, fields: Fields, kind: Kind | None, collection: str, nesting: int) -> Candidate:
        candidate = candidate_of(_ROW.decode(row), kind or "fact")
        if jsonio.nests_past(candidate.metadata, nesting):
            raise ShapeError(f"a row's metadata is nested more than {nesting} deep (`limits.nesting`)")
        return candidate

    def show(self, row: Raw, judgement: Judgement, projection: Sequence[str] | None) -> Any:
        columns = judgement.candidate.columns
        if judgement.delivered == "full" and projection is None and "input" not in columns:
            return row
        shown = _rewritten(_ROW.decode(row) if "session_id" in columns else columns, judgement)
        return shown if projection is None else {key: shown[key] for key in projection if key in shown}


def _rewritten(row: dict[str, Any], judgement: Judgement) -> dict[str, Any]:
    if "input" in row:
        # The conversation that the memory came from holds other memories too, which can't be told apart.
        row = {**row, "input": []}
    if judgement.delivered == "full":
        return row
    metadata = judgement.candidate.metadata
    if judgement.delivered == "marked":
        shown = dict(row)
        if "text_lemmatized" in metadata:
            metadata = {key: value for key, value in metadata.items() if key != "text_lemmatized"}
    elif judgement.delivered == "pointer":
        shown = {**bare(row), **{key: row[key] for key in _POINTER_KEYS if key in row}}
        metadata = without_copies(metadata, judgement.candidate.text)
    else:
        shown, metadata = bare(row), {}
    shown["memory"] = shown_text(judgement)
    shown["metadata"] = {**metadata, **verdict_keys(judgement)}
    return shown


def bare(row: dict[str, Any]) -> dict[str, Any]:
    return bare_row(row, _OWNER_KEYS, _TIME_KEYS)
