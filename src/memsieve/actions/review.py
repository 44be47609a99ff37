"""`memsieve review`: an operator's decisions on single memories."""

import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct
from rich.console import Group, RenderableType

from memsieve.actions.registry import Action, AnyAction, Call, Command, Confirmation, ConfirmedInput, Input
from memsieve.actions.review_display import counted, lines, moment, table
from memsieve.actions.scan import only_upstream, reader_of, upstreams_of
from memsieve.core.errors import CallerError, NotFoundError
from memsieve.core.model import Verdict

if TYPE_CHECKING:
    from memsieve.trust.review import Item, Ruling
    from memsieve.upstreams.scanning import Reader

_VERSION_CHARS = 12

MemoryIds = Annotated[list[Annotated[str, Meta(max_length=1024)]], Meta(min_length=1, max_length=1000)]
Upstream = Annotated[str | None, Meta(description="Only in this upstream.")]


class ListRequest(Input):
    upstream: Upstream = None
    user: Annotated[str | None, Meta(description="Only this user's memories.")] = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="How many to show.")] = 20


class Decide(ConfirmedInput):
    memory_ids: MemoryIds
    upstream: Upstream = None
    versions: Annotated[
        tuple[str, ...], Meta(description="Decide only texts with this listed `version`.")
    ] = ()


class Undo(Input):
    memory_ids: MemoryIds
    upstream: Upstream = None


class Memory(Struct):
    memory_id: str
    upstream: str
    user_id: str | None
    source: str | None
    # With secrets masked. `cut` says that there is more, which `approve` shows.
    text: str
    cut: bool
    # Stands for this exact text and owner.
    version: str
    verdict: Verdict
    reasons: tuple[str, ...]
    retrievals: int
    last_retrieved_at: str | None
    changed_since_shown: bool = False
    # What an approval doesn't lift.
    still_held_by: tuple[str, ...] = ()


class Queue(Struct):
    waiting: int
    memories: list[Memory]


class Decided(Struct):
    # `None` in a preview.
    decision: str | None
    memories: list[Memory]


class Undone(Struct):
    memory_ids: list[str]


async def list_queue(call: Call, request: ListRequest) -> Queue:
    queue, tenant = call.runtime.books.review, call.client.tenant
    upstreams = _upstreams(call, request.upstream)
    items = [
        item
        for item in await queue.waiting(tenant)
        if item.upstream in upstreams and request.user in (None, item.owners.get("user_id"))
    ]
    shown = items[: request.limit]
    memories = await _memories(call, {}, shown)
    await queue.note_shown(tenant, shown)
    return Queue(len(items), memories)


async def preview(ruling: "Ruling", call: Call, request: Decide) -> Decided:
    items, memories = await _find(call, request, ruling)
    await call.runtime.books.review.note_shown(call.client.tenant, items)
    # The command line goes on to confirm this request, which must then mean these texts and no later ones.
    request.versions = tuple(memory.version for memory in memories)
    return Decided(None, memories)


async def decide(ruling: "Ruling", call: Call, request: Decide) -> Decided:
    items, memories = await _find(call, request, ruling)
    if not request.versions and (changed := next((one for one in memories if one.changed_since_shown), None)):
        raise _changed(changed)
    rows = [
        {"upstream": one.upstream, "memory_id": one.memory_id, "version": one.version} for one in memories
    ]
    await call.runtime.firewall.record_event(call.client, f"review_{ruling}", {"memories": rows})
    await call.runtime.books.review.rule(call.client.tenant, ruling, {one.name: one for one in items})
    return Decided("approved" if ruling == "approve" else "rejected", memories)


async def undo(call: Call, request: Undo) -> Undone:
    memory_ids, tenant, queue = _ids(request), call.client.tenant, call.runtime.books.review
    found = await queue.decided(tenant, _upstreams(call, request.upstream), memory_ids)
    if undecided := set(memory_ids) - {memory_id for _, memory_id in found.values()}:
        raise NotFoundError(f"{min(undecided)[:64]!r} is neither approved nor rejected; nothing was changed")
    rows = [{"upstream": upstream, "memory_id": memory_id} for upstream, memory_id in found.values()]
    await call.runtime.firewall.record_event(call.client, "review_undo", {"memories": rows})
    await queue.rule(tenant, "undo", dict.fromkeys(found))
    return Undone(memory_ids)


async def _find(call: Call, request: Decide, ruling: "Ruling") -> "tuple[list[Item], list[Memory]]":
    """Each memory as the queue has it, or else as its upstream does."""
    memory_ids, upstreams = _ids(request), _upstreams(call, request.upstream)
    queued: dict[str, list[Item]] = {memory_id: [] for memory_id in memory_ids}
    for item in await call.runtime.books.review.waiting(call.client.tenant):
        if item.upstream in upstreams and item.memory_id in queued:
            queued[item.memory_id].append(item)
    readers: dict[str, Reader] = {}
    held_by: dict[int, tuple[str, ...]] = {}
    items = []
    for position, (memory_id, found) in enumerate(queued.items()):
        if len(found) > 1:
            raise CallerError(f"several upstreams have a memory {memory_id[:64]!r}; name one")
        if found and not (found[0].cut and ruling == "approve"):
            item = found[0]
        else:
            upstream = found[0].upstream if found else request.upstream or only_upstream(call)
            if upstream not in readers:
                readers[upstream] = reader_of(call, upstream)
            item, held_by[position] = await _fetch(call, readers[upstream], memory_id, found)
        items.append(item)
    memories = await _memories(call, held_by if ruling == "approve" else {}, items)
    for memory in memories:
        if request.versions and memory.version not in request.versions:
            raise _changed(memory)
        if memory.cut and ruling == "approve":
            raise CallerError(
                f"{memory.memory_id[:64]!r} is longer than `limits.text_chars`, and can't be shown"
            )
    return items, memories


async def _fetch(
    call: Call, reader: "Reader", memory_id: str, queued: "list[Item]"
) -> "tuple[Item, tuple[str, ...]]":
    from memsieve.trust.review import if_approved, row_of

    upstream = reader.upstream
    found = await reader.fetch(memory_id, queued[0].collection if queued else "")
    if found is None or found.facts.deleted:
        raise NotFoundError(
            f"upstream {upstream.name!r} has no memory {memory_id[:64]!r}; nothing was changed"
        )
    retrievals, at = (queued[0].retrievals, queued[0].last_at) if queued else (0, time.time())
    row = row_of(found, upstream.name, upstream.terms.fields, retrievals, at)
    if found.facts.revoked:
        found.facts.revoked = await call.runtime.books.review.is_revoked(call.client.tenant, row)
    decision = if_approved(found.facts, reader.decide)
    return row.item, () if decision.verdict == "use_now" else decision.reasons


async def _memories(call: Call, held_by: dict[int, tuple[str, ...]], items: "list[Item]") -> list[Memory]:
    changed = await call.runtime.books.review.changed_since_shown(call.client.tenant, items)
    return [
        Memory(
            item.memory_id,
            item.upstream,
            item.owners.get("user_id"),
            item.source,
            item.text,
            item.cut,
            call.runtime.keys.digest(f"{item.name}\0{item.binding}")[:_VERSION_CHARS],
            item.verdict,
            item.reasons,
            item.retrievals,
            moment(item.last_at) if item.retrievals else None,
            changed[position],
            held_by.get(position, ()),
        )
        for position, item in enumerate(items)
    ]


def _ids(request: Decide | Undo) -> list[str]:
    return list(dict.fromkeys(memory_id.strip() for memory_id in request.memory_ids))


def _upstreams(call: Call, name: str | None) -> list[str]:
    return [call.runtime.terms(name, call.client.tenant).upstream] if name else upstreams_of(call)


def _changed(memory: Memory) -> CallerError:
    return CallerError(
        f"the text or owner of {memory.memory_id[:64]!r} has changed since it was shown; "
        "nothing was decided. Ask again without confirming, to see it",
        code="text_changed",
        status=409,
    )


def _table(memories: list[Memory]) -> RenderableType:
    rows = [
        (
            [one.memory_id, f"in {one.upstream}", f"version {one.version}"],
            f"{one.retrievals:,}",
            one.user_id or "",
            [*one.reasons, *(["CHANGED since it was last shown"] if one.changed_since_shown else [])],
            [one.text + "…" * one.cut, *([f"(source: {one.source})"] if one.source else [])],
        )
        for one in memories
    ]
    return table(("Memory", "Retrieved", "User", "Rules", "Text"), rows, "Nothing is waiting for review.")


def render_queue(queue: Queue) -> RenderableType:
    more = queue.waiting - len(queue.memories)
    shown = _table(queue.memories)
    return Group(shown, lines(f"{more:,} more are waiting; see --limit.")) if more else shown


def render(result: Decided) -> RenderableType:
    held = [one for one in result.memories if one.still_held_by]
    return Group(
        _table(result.memories),
        lines(
            *(f"Approval doesn't release {one.memory_id}: {', '.join(one.still_held_by)}." for one in held),
            result.decision
            and f"{result.decision.title()} {counted(len(result.memories))}. `review undo` takes it back.",
        ),
    )


def _deciding(ruling: "Ruling", summary: str) -> AnyAction:
    def question(result: Decided) -> str:
        return f"{ruling.title()} {counted(len(result.memories))}?"

    return Action(
        name=f"review_{ruling}",
        summary=summary,
        input=Decide,
        output=Decided,
        handler=partial(decide, ruling),
        permission="operate",
        changes=True,
        confirmation=Confirmation(partial(preview, ruling), question),
        route=f"/v1/review/{ruling}",
        command=Command(f"review {ruling}", render, arguments=("memory_ids",)),
    )


ACTIONS = (
    Action(
        name="review_list",
        summary="List the memories that an approval would release, the most retrieved first.",
        input=ListRequest,
        output=Queue,
        handler=list_queue,
        permission="operate",
        route="/v1/review/list",
        command=Command("review list", render_queue),
    ),
    _deciding("approve", "Trust these exact texts."),
    _deciding("reject", "Withhold these memories until they are written anew."),
    Action(
        name="review_undo",
        summary="Take approvals or rejections back.",
        input=Undo,
        output=Undone,
        handler=undo,
        permission="operate",
        changes=True,
        route="/v1/review/undo",
        command=Command(
            "review undo",
            lambda result: lines(f"Undid the decision on {counted(len(result.memory_ids))}."),
            arguments=("memory_ids",),
        ),
    ),
)
