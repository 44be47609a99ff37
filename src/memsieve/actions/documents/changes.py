"""Writes and deletes that the caller makes itself: checked and put on the ledger before, recorded after.

They name no upstream. What is on record of an upstream changes only when its proxy has seen the store change.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from memsieve.actions.documents.model import (
    DEFAULT_COLLECTION,
    TEXT_PREFIX,
    Collection,
    Document,
    DocumentId,
    text_id,
)
from memsieve.actions.govern.request import Authority, labels_of
from memsieve.actions.registry import Call, Input
from memsieve.core.callers import Caller, identify
from memsieve.core.claims import Claims, read_claims
from memsieve.core.errors import CallerError, ForbiddenError, LimitError
from memsieve.core.facts import Terms, is_foreign
from memsieve.core.judge import binding_of
from memsieve.core.labels import LABEL_NAMES, defaults_for, lower, restrictions
from memsieve.core.markers import unmark, without_verdict_keys
from memsieve.core.model import Candidate
from memsieve.core.provenance import vouch
from memsieve.core.records import Record, record_name

if TYPE_CHECKING:
    from memsieve.trust.attestations import Draft

# From an id to its text's id, and from that to the id under which the text was last written.
_ID_TABLE = "text_ids"


class Change(Input, kw_only=True):
    stage: Annotated[Literal["before", "after"], Meta(description="Whether the store has made the change.")]
    collection: Collection = DEFAULT_COLLECTION
    user_id: Annotated[str | None, Meta(description="Who is asking: another user's document is refused.")] = (
        None
    )


class Attest(Change, kw_only=True):
    documents: Annotated[
        list[Document], Meta(description="The same at both stages, and afterwards with the store's ids.")
    ]
    authority: Annotated[
        Authority | None, Meta(description="The writer's word for them all. Their metadata can lower it.")
    ] = None


class Forget(Change, kw_only=True):
    ids: list[DocumentId]


class Correction(Struct, omit_defaults=True, gc=False):
    position: int
    text: Annotated[str | None, Meta(description="The text to store: it had a marker.")] = None
    labels: Annotated[dict[str, str], Meta(description="To store in its metadata.")] = {}


class Attested(Struct, omit_defaults=True, gc=False):
    corrections: list[Correction] = []
    trace_id: str | None = None


class Forgotten(Struct, omit_defaults=True, gc=False):
    trace_id: str | None = None


async def attest(call: Call, request: Attest) -> Attested:
    _check_count(call, len(request.documents))
    caller = _caller(call, request)
    drafts = [_draft(call, caller, request, document) for document in request.documents]
    ids = [draft.candidate.id for draft in drafts if draft.candidate.id]
    if caller.users is not None:
        _check_owner(caller, [one for one in await _records(call, request, ids) if one is not None])
    if request.stage == "after":
        await _record(call, request, drafts)
        return Attested()
    details = {"collection": request.collection, "memory_ids": ids, "texts": len(drafts)}
    trace_id = await call.runtime.firewall.record_event(call.client, "add", details)
    corrections = (
        _correction(call, position, *pair)
        for position, pair in enumerate(zip(request.documents, drafts, strict=True))
    )
    return Attested([one for one in corrections if one.text is not None or one.labels], trace_id)


async def forget(call: Call, request: Forget) -> Forgotten:
    _check_count(call, len(request.ids))
    runtime, tenant, caller = call.runtime, call.client.tenant, _caller(call, request)
    if caller.users is not None:
        _check_owner(caller, await _records(call, request, request.ids))
    if request.stage == "before":
        details = {"collection": request.collection, "memory_ids": request.ids}
        return Forgotten(await runtime.firewall.record_event(call.client, "delete", details))
    ids = [*request.ids, *await _texts_gone(call, request)]
    await runtime.books.tombstones.bury(tenant, "", request.collection, ids, time.time(), linked=False)
    return Forgotten()


async def _texts_gone(call: Call, request: Forget) -> list[str]:
    """Not a text that lives on under a later id: indexing adds the new version, then deletes the old."""
    twins = await _linked(call, request, [one for one in request.ids if not one.startswith(TEXT_PREFIX)])
    heirs = list(set(await _linked(call, request, twins)).difference(request.ids))
    records = await _records(call, request, heirs)
    living = [one for one, record in zip(heirs, records, strict=True) if record and record.deleted_at is None]
    kept = set(await _linked(call, request, living))
    return [twin for twin in twins if twin not in kept]


async def _linked(call: Call, request: Change, ids: Sequence[str]) -> list[str]:
    from memsieve.trust.records import Table

    found = await call.runtime.records.read(call.client.tenant, Table(_ID_TABLE, str), _names(request, ids))
    return [one for one in found if one]


def _caller(call: Call, request: Change) -> Caller:
    return identify(call.client, {"user": {"id": request.user_id}})


def _draft(call: Call, caller: Caller, request: Attest, document: Document) -> "Draft":
    from memsieve.trust.attestations import Draft

    most = call.settings.limits.text_chars
    if len(document.text) > most:
        raise LimitError(f"a text is longer than the {most:,} characters of `limits.text_chars`")
    # A new document may mention a placeholder, even under an id of its own choosing.
    text, had_marker = unmark(document.text, overwrites=False)
    metadata = without_verdict_keys(document.metadata)
    candidate = Candidate(document.id or "", text, metadata, kind="document", collection=request.collection)
    claims = read_claims(candidate)
    if is_foreign(claims.user_id, claims, claims.labels.scope, caller, Terms()):
        raise ForbiddenError(
            "a document names no `user_id`, or one that this caller may not write for", code="wrong_owner"
        )
    authority = labels_of(request.authority, None)
    if authority.unreadable:
        raise CallerError("`authority` has a value that is not one of its label's")
    said = replace(claims, labels=lower(claims.labels, defaults_for(claims.role, authority)))
    return Draft(candidate, said, claims, had_marker)


def _correction(call: Call, position: int, document: Document, draft: "Draft") -> Correction:
    """What speaks against a document is stored with it, so that it holds before the record is made."""
    against = restrictions(vouch(call.client, draft.said, time.time()).labels)
    labels = {
        f"authority_{name}": value
        for name in LABEL_NAMES
        if name != "scope"
        and (value := getattr(against, name)) not in (None, getattr(draft.claims.labels, name))
    }
    text = draft.candidate.text
    return Correction(position, None if text == document.text else text, labels)


async def _record(call: Call, request: Attest, drafts: Sequence["Draft"]) -> None:
    """Each goes on record under its text as well: many retrievers give documents back without their ids."""
    from memsieve.trust.attestations import Kept
    from memsieve.trust.records import Table

    runtime, client = call.runtime, call.client
    attestations, twins = runtime.books.attestations, dict[str, Any]()
    by_owner: dict[tuple[str, str | None], list[Draft]] = defaultdict(list)
    for draft in drafts:
        twin = text_id(draft.candidate, runtime.keys.digest)
        group = by_owner[draft.claims.owner, draft.claims.user_id]
        group.append(draft._replace(candidate=replace(draft.candidate, id=twin)))
        if draft.candidate.id:
            group.append(draft)
            for one, other in ((draft.candidate.id, twin), (twin, draft.candidate.id)):
                twins[record_name("", request.collection, one)] = lambda _, other=other: other
    await runtime.records.update(client.tenant, Table(_ID_TABLE, str), twins)
    for (owner, user_id), group in by_owner.items():
        rows = [draft.candidate for draft in group]
        earlier = await _records(call, request, [row.id for row in rows])
        write = await attestations.begin(client, "", group, quarantine=False)
        await attestations.attest(
            client.tenant, write, [Kept(row.id, row.text, owner, user_id) for row in rows]
        )
        for draft, record in zip(group, earlier, strict=True):
            binding = binding_of(runtime.keys.digest(draft.candidate.text), owner)
            if record is not None and record.attested == binding and record.deleted_at is None:
                await _amend(call, draft, record)


async def _amend(call: Call, draft: "Draft", record: Record) -> None:
    """The same text again can lower its labels and move its expiry, and raises nothing."""
    before = record.provenance
    against = restrictions(vouch(call.client, draft.said, time.time()).labels)
    dates = Claims(expires_at=before.expires_at, valid_from=before.valid_from)
    moved = (draft.said.expires_at, draft.said.valid_from) != (dates.expires_at, dates.valid_from)
    if moved or lower(before.labels, against) != before.labels:
        await call.runtime.books.attestations.amend(
            call.client,
            "",
            draft.candidate,
            dates,
            replace(draft.said, labels=against),
        )


async def _records(call: Call, request: Change, ids: Sequence[str]) -> list[Record | None]:
    from memsieve.trust.records import MEMORIES

    return await call.runtime.records.read(call.client.tenant, MEMORIES, _names(request, ids))


def _names(request: Change, ids: Sequence[str]) -> list[str]:
    return [record_name("", request.collection, one) for one in ids]


def _check_owner(caller: Caller, records: Sequence[Record | None]) -> None:
    owners = {None if record is None else record.user_id for record in records}
    if caller.client.user is None:
        # As in a read, only a key that is bound to a user is kept from what has no owner.
        owners.discard(None)
    if not owners.issubset(caller.users or ()):
        raise ForbiddenError("an id is not on record as this caller's own", code="wrong_owner")


def _check_count(call: Call, count: int) -> None:
    most = call.settings.limits.candidates
    if count > most:
        raise LimitError(f"{count:,} documents are more than the {most:,} that `limits.candidates` allows")
