"""`memsieve revoke`: withhold memories wherever they are retrieved, and take that back."""

import secrets
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

from msgspec import Meta, Struct, to_builtins
from rich.console import RenderableType

from memsieve.actions.registry import Action, Call, Command, Confirmation, ConfirmedInput, Input
from memsieve.actions.review_display import counted, lines, moment, table
from memsieve.config.clients import LOCAL
from memsieve.core.dates import read_instant
from memsieve.core.documents import suggest
from memsieve.core.errors import CallerError
from memsieve.core.records import Revocation

if TYPE_CHECKING:
    from memsieve.trust.revocations import Order

_SAMPLE = 10
_LAST_SECOND = datetime(9999, 12, 31, tzinfo=UTC).timestamp()

Word = Annotated[str, Meta(min_length=1, max_length=1024)]


class Revoke(ConfirmedInput, kw_only=True):
    memories: Annotated[tuple[Word, ...], Meta(description="A memory's id.", max_length=10_000)] = ()
    writer: Annotated[Word | None, Meta(description="The client that wrote them.")] = None
    source: Annotated[Word | None, Meta(description="Their source or origin. `*` is any text.")] = None
    since: Annotated[str | None, Meta(description="Written at or after this date or time (UTC).")] = None
    until: Annotated[str | None, Meta(description="Written before this time, or through this date.")] = None
    upstream: Annotated[str | None, Meta(description="Only in this upstream.")] = None


class Undo(Input):
    revocation_id: str


class Selector(Struct, omit_defaults=True):
    """Everything that is given must match."""

    memory_ids: tuple[str, ...] = ()
    writer: str | None = None
    source: str | None = None
    since: str | None = None
    until: str | None = None
    upstream: str | None = None


class Revoked(Struct):
    # `None` in a preview.
    revocation_id: str | None
    selector: Selector
    # Of the memories that memsieve has a record of.
    matched: int
    by_writer: dict[str, int]
    sample: list[str]
    notes: list[str]


class Listed(Struct):
    revocation_id: str
    at: str
    selector: Selector
    in_force: bool


class Revocations(Struct):
    revocations: list[Listed]


async def preview(call: Call, request: Revoke) -> Revoked:
    return await _reach(call, await _order(call, request), None)


async def revoke(call: Call, request: Revoke) -> Revoked:
    order = await _order(call, request)
    await _record(call, "revoke", order)
    await call.runtime.books.revocations.impose(call.client.tenant, order)
    return await _reach(call, order, order.revocation.id)


async def list_revocations(call: Call, request: Input) -> Revocations:
    revocations, tenant = call.runtime.books.revocations, call.client.tenant
    orders = await revocations.orders(tenant)
    return Revocations([_listed(order, await revocations.in_force(tenant, order)) for order in orders])


async def undo(call: Call, request: Undo) -> Listed:
    revocations, tenant = call.runtime.books.revocations, call.client.tenant
    order = await revocations.find(tenant, request.revocation_id.strip().lower())
    await _record(call, "revoke_undo", order)
    await revocations.lift(tenant, order)
    return _listed(order, in_force=False)


async def _order(call: Call, request: Revoke) -> "Order":
    from memsieve.trust.revocations import Order

    call.runtime.terms(request.upstream, call.client.tenant)
    since, until = _instant("since", request.since), _instant("until", request.until)
    if since is not None and until is not None and since >= until:
        raise CallerError("`since` must come before `until`")
    writer, source = (None if word is None else word.strip() for word in (request.writer, request.source))
    memory_ids = tuple(dict.fromkeys(one for typed in request.memories for one in _spellings(typed)))
    if "" in (writer, source, *memory_ids):
        raise CallerError("a memory's id, a writer or a source can't be blank")
    if not memory_ids and (writer, source, since, until) == (None, None, None, None):
        raise CallerError(
            "say what to revoke: a memory, a writer, a source, or a time with `since` or `until`"
        )
    if writer is not None:
        await _check_writer(call, writer)
    revocation = Revocation(secrets.token_hex(6), request.upstream, writer, source, since, until)
    order = Order(revocation, time.time(), memory_ids)
    await call.runtime.books.revocations.check_room(call.client.tenant, order)
    return order


def _instant(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    instant = read_instant(text, end_of_day=name == "until")
    if instant is None or not 0 <= instant <= _LAST_SECOND:
        raise CallerError(
            f"`{name}` is no date, or is partial or ambiguous: "
            "write it like 2026-03-04 or 2026-03-04T15:30+01:00"
        )
    return instant


def _spellings(typed: str) -> list[str]:
    """A UUID may be copied from a tool that shows it in capitals, or without its dashes."""
    spellings = [typed.strip()]
    with suppress(ValueError):
        spellings.append(str(UUID(spellings[0])))
    return spellings


async def _check_writer(call: Call, writer: str) -> None:
    """Only records name writers, so an unknown one is a slip that would leave everything in place."""
    clients, tenant = call.settings.clients, call.client.tenant
    known = {name for name, one in clients.items() if one.tenant == tenant} if clients else {LOCAL.name}
    if writer in known:
        return
    async for page in call.runtime.books.revocations.on_record(tenant, ()):
        known.update(name for *_, one in page for name in (one.writer, one.provenance.writer) if name)
        if writer in known:
            return
    hint = suggest(writer, known) if known else "check `--tenant`"
    raise CallerError(
        f"{writer[:64]!r} is no client of tenant {tenant!r}, and wrote nothing on record; {hint}",
        code="unknown_writer",
    )


async def _reach(call: Call, order: "Order", revocation_id: str | None) -> Revoked:
    revocation, upstreams = order.revocation, ["", *call.settings.upstreams]
    by_writer: Counter[str] = Counter()
    sample: dict[str, None] = {}
    with call.progress("Reading the records") as advance:
        records = call.runtime.books.revocations.on_record(call.client.tenant, upstreams, order.memory_ids)
        async for page in records:
            for upstream, memory_id, record in page:
                if record.deleted_at is None and revocation.covers(upstream, record, None):
                    by_writer[record.writer or "no known writer"] += 1
                    if len(sample) < _SAMPLE:
                        sample[memory_id] = None
            advance(len(page))
    notes = []
    if not by_writer:
        notes.append("No memory on record matches. Unless they are unattested, check the spelling.")
    if revocation.writer is None:
        notes.append(
            "Unattested memories can't all be counted here: they are matched when they are retrieved."
        )
    else:
        notes.append("Unattested memories have no known writer, so this doesn't cover them.")
    if not order.memory_ids and (revocation.until is None or revocation.until > order.at):
        notes.append("It also covers what is written from now on; `--until` sets an end.")
    return Revoked(revocation_id, _selector(order), by_writer.total(), dict(by_writer), list(sample), notes)


async def _record(call: Call, action: str, order: "Order") -> None:
    details = {"revocation_id": order.revocation.id, **to_builtins(_selector(order))}
    if "source" in details:
        details["source"] = call.runtime.firewall.veil.text(details["source"])
    await call.runtime.firewall.record_event(call.client, action, details)


def _selector(order: "Order") -> Selector:
    one = order.revocation
    since, until = (None if at is None else moment(at) for at in (one.since, one.until))
    return Selector(order.memory_ids, one.writer, one.source, since, until, one.upstream)


def _listed(order: "Order", in_force: bool) -> Listed:
    return Listed(order.revocation.id, moment(order.at), _selector(order), in_force)


def _described(selector: Selector) -> str:
    parts = to_builtins(selector)
    if ids := parts.pop("memory_ids", ()):
        more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
        parts = {"memory": ", ".join(ids[:3]) + more, **parts}
    return "; ".join(f"{name} {value}" for name, value in parts.items())


def render(result: Revoked) -> RenderableType:
    writers = ", ".join(f"{count:,} by {writer}" for writer, count in result.by_writer.items())
    done = result.revocation_id
    return lines(
        f"{'Revoked' if done else 'To revoke'}: {_described(result.selector)}",
        f"On record: {counted(result.matched)}" + (writers and f" ({writers})"),
        *(f"  {memory_id}" for memory_id in result.sample),
        *result.notes,
        done and f"To take it back: memsieve revocations undo {done}",
    )


def render_list(result: Revocations) -> RenderableType:
    rows = [
        (one.revocation_id, one.at, _described(one.selector), "yes" if one.in_force else "NO: revoke again")
        for one in result.revocations
    ]
    return table(("Revocation", "Made", "Covers", "In force"), rows, "Nothing is revoked.")


ACTIONS = (
    Action(
        name="revoke",
        summary="Withhold memories by id, writer, source or time.",
        input=Revoke,
        output=Revoked,
        handler=revoke,
        permission="operate",
        changes=True,
        confirmation=Confirmation(preview, lambda result: "Revoke?"),
        route="/v1/revoke",
        command=Command("revoke", render),
    ),
    Action(
        name="revocations_list",
        summary="List the revocations.",
        input=Input,
        output=Revocations,
        handler=list_revocations,
        permission="operate",
        route="/v1/revocations/list",
        command=Command("revocations list", render_list),
    ),
    Action(
        name="revocations_undo",
        summary="Take a revocation back.",
        input=Undo,
        output=Listed,
        handler=undo,
        permission="operate",
        changes=True,
        route="/v1/revocations/undo",
        command=Command(
            "revocations undo",
            lambda result: lines(f"No longer revoked: {_described(result.selector)}"),
            arguments=("revocation_id",),
        ),
    ),
)
