"""`ledger export` and `ledger migrate`."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct, structs

from memsieve.actions.ledger_proofs import known_tenant
from memsieve.actions.registry import Action, Call, Command, Input
from memsieve.core.dates import read_instant
from memsieve.core.errors import CallerError
from memsieve.keys import load_keys
from memsieve.ledger.reports import Migration

if TYPE_CHECKING:
    from memsieve.trust.revocations import Revocations


class Export(Input):
    format: Annotated[
        Literal["jsonl", "csv", "signed"],
        Meta(description="A row for each admission, or with `signed` the whole ledger and its proofs."),
    ] = "jsonl"
    since: Annotated[str | None, Meta(description="The earliest date or time; UTC unless it says.")] = None
    until: Annotated[str | None, Meta(description="The latest. A date includes its whole day.")] = None


class Migrate(Struct, forbid_unknown_fields=True):
    pass


async def export(call: Call, request: Export) -> AsyncIterator[bytes]:
    from memsieve.ledger.admissions import export_admissions
    from memsieve.ledger.signed_export import export_signed

    store, tenant = call.runtime.store, await known_tenant(call)
    if request.format == "signed" and (request.since or request.until):
        raise CallerError("a signed export is of the whole ledger; leave `since` and `until` out")
    since, until = _instant("since", request.since, "-inf"), _instant("until", request.until, "inf")
    with call.progress("Exporting", await store.length(tenant)) as advance:
        if request.format == "signed":
            chunks = export_signed(store, tenant, advance)
        else:
            chunks = export_admissions(store, tenant, request.format, since, until, advance)
        async for chunk in chunks:
            yield chunk


def _instant(name: str, text: str | None, otherwise: str) -> float:
    instant = float(otherwise) if text is None else read_instant(text, end_of_day=name == "until")
    if instant is None:
        raise CallerError(f"`{name}` is not a date that can be read; write it like 2027-01-31T09:00:00Z")
    return instant


async def migrate(call: Call, request: Migrate) -> Migration:
    from memsieve.ledger.migrate import migrate as move_everything
    from memsieve.policy_file import PolicyFile
    from memsieve.runtime import open_runtime

    settings = call.settings
    # The runtime opens only after the move. What would stop it must stop the move too.
    PolicyFile(settings.policy).load()
    with call.progress("Moving") as advance:
        result = await move_everything(settings, load_keys(Path(settings.data_dir)), advance)
    async with open_runtime(settings, serving=False) as runtime:
        for move in result.tenants:
            client = structs.replace(call.client, tenant=move.tenant)
            await runtime.firewall.record_event(client, "ledger_migrate", structs.asdict(move))
            if move.conflicts:
                await _restore_revocations(runtime.books.revocations, move.tenant)
    return result


async def _restore_revocations(revocations: "Revocations", tenant: str) -> None:
    """Many revocations share one record, so where Redis kept its own, the moved ones join it."""
    for order in await revocations.orders(tenant):
        if not await revocations.in_force(tenant, order):
            await revocations.impose(tenant, order)


def render_migration(result: Migration) -> str:
    if result.backup is None:
        return "There is nothing to move."
    lines = []
    for move in result.tenants:
        lines.append(f"{move.tenant}: moved {move.entries:,} entries and {move.values:,} records and notes")
        if move.conflicts:
            lines.append(f"  Redis already had {move.conflicts:,} of those names, and keeps its own values.")
            lines.append("  Revocations hold from both sides. A delete or a rejection may need repeating.")
        if move.rechained:
            lines.append("  Redis already had a ledger, so these entries follow it. Save a new checkpoint.")
        if not move.intact_before:
            lines.append("  The ledger in SQLite was DAMAGED before the move.")
        if not move.intact_after:
            lines.append("  The ledger in Redis is DAMAGED; run `memsieve ledger verify`.")
    return "\n".join([*lines, f"The old file is now {result.backup}. Delete it once you are satisfied."])


ACTIONS = (
    Action(
        name="ledger_export",
        summary="Write the ledger out, with no memory text.",
        input=Export,
        output=bytes,
        handler=export,
        permission="operate",
        route="/v1/ledger/export",
        command=Command("ledger export"),
        media_type=lambda request: (
            "text/csv; charset=utf-8" if request.format == "csv" else "application/x-ndjson"
        ),
    ),
    Action(
        name="ledger_migrate",
        summary="Move the embedded store's records and ledger to Redis.",
        input=Migrate,
        output=Migration,
        handler=migrate,
        permission="operate",
        changes=True,
        command=Command(
            "ledger migrate",
            render_migration,
            failed=lambda result: (
                not all(move.intact_before and move.intact_after for move in result.tenants)
            ),
            needs="settings",
        ),
    ),
)
