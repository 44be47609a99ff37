"""The ledger as a flat table, one row for each admission. It has no text."""

import csv
import io
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, json, structs

from memsieve.core.entries import Retrieval
from memsieve.core.errors import StoreError
from memsieve.ledger.reading import is_intact, read_entry
from memsieve.ledger.verify import Advance, quietly
from memsieve.stores.base import Store
from memsieve.stores.rows import linker_for


class Row(Struct, gc=False):
    trace_id: str
    at: str
    tenant: str
    client: str
    upstream: str | None
    route: str
    mode: str
    enforcement: str
    policy: str
    run_id: str | None
    agent_id: str | None
    user_id: str | None
    memory_id: str
    digest: str
    verdict: str
    reasons: tuple[str, ...]
    shadow: tuple[str, ...]
    delivered: str
    in_prompt: bool
    source_trust: str
    trust_from: str
    lifecycle_hint: str
    # Whether the entry's tag is right.
    intact: bool


_encoder = json.Encoder()
# What a spreadsheet takes for the start of a formula, with the full-width forms.
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
# Where a spreadsheet set to another separator would begin a new cell.
_SEPARATORS = ";\t\r\n"


async def export_admissions(
    store: Store,
    tenant: str,
    form: Literal["jsonl", "csv"],
    since: float = float("-inf"),
    until: float = float("inf"),
    advance: Advance = quietly,
) -> AsyncIterator[bytes]:
    if form == "csv":
        yield _csv([Row.__struct_fields__])
    linker, unreadable = linker_for(store.keys, tenant), 0
    async for page in store.pages(tenant):
        rows = []
        for stored in page:
            entry = read_entry(stored)
            unreadable += entry is None
            if isinstance(entry, Retrieval) and since <= entry.at < until:
                rows += _rows(tenant, entry, is_intact(linker, stored))
        if rows:
            if form == "csv":
                yield _csv(map(_cell, structs.astuple(row)) for row in rows)
            else:
                yield _encoder.encode_lines(rows)
        advance(len(page))
    if unreadable:
        raise StoreError(
            f"{unreadable:,} of the entries can't be read, and are left out; run `memsieve ledger verify`",
            code="ledger_damaged",
        )


def _rows(tenant: str, entry: Retrieval, intact: bool) -> list[Row]:
    at = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds")
    how = entry.upstream, entry.route, entry.mode, entry.enforcement, entry.policy
    shared = entry.trace_id, at, tenant, entry.client, *how, entry.run_id, entry.agent_id, entry.user_id
    return [
        Row(
            *shared,
            one.memory_id,
            one.digest,
            one.verdict,
            one.reasons,
            one.shadow,
            one.delivered,
            one.in_prompt,
            one.facts.source_trust,
            one.facts.trust_from,
            one.facts.lifecycle_hint,
            intact,
        )
        for one in entry.admissions
    ]


def _cell(value: str | tuple[str, ...] | bool | None) -> str:
    if not value:
        return "false" if value is False else ""
    if value is True:
        return "true"
    text = value if isinstance(value, str) else " ".join(value)
    if text[0].isalnum() and text.isprintable() and ";" not in text:
        return text
    text = _defuse(text)
    for separator in _SEPARATORS:
        text = separator.join(map(_defuse, text.split(separator)))
    return text


def _defuse(text: str) -> str:
    return f"'{text}" if text.lstrip('"\0 \t\r\n\xa0').startswith(_FORMULA) else text


def _csv(rows: Iterable[Iterable[str]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()
