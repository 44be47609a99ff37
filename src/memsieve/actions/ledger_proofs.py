"""`ledger verify`, `ledger checkpoint` and `ledger rotate-key`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, json
from rich.console import RenderableType
from rich.text import Text

from memsieve.actions.display import plain
from memsieve.actions.registry import Action, Call, Command, FileText, Input
from memsieve.core.documents import suggest
from memsieve.core.errors import CallerError, NotFoundError
from memsieve.ledger.reports import Report
from memsieve.stores.checkpoints import Checkpoint, Signer
from memsieve.stores.rows import FORMAT

_KEY_BYTES = 32


class Verify(Input):
    checkpoint: Annotated[str | None, Meta(description="What `ledger checkpoint` printed earlier.")] = None


class VerifyHere(Verify):
    export: Annotated[str | None, Meta(description="A signed export's path, to verify it offline.")] = None
    public_keys: Annotated[tuple[str, ...], Meta(description="With --export: a key to trust, in hex.")] = ()


class Verification(Struct):
    ok: bool
    tenants: list[Report]


class SavedCheckpoint(Struct):
    public_key: str
    checkpoint: Checkpoint
    format: int = FORMAT


class Rotation(Struct):
    tenant: str
    key_number: int
    public_key: str


async def verify(call: Call, request: Verify) -> Verification:
    from memsieve.ledger.verify import verify as verify_tenant

    store, saved = call.runtime.store, _read_saved(request.checkpoint)
    if request.tenant_id is None:
        tenants = {*await store.tenants(), *call.runtime.tenants, *([saved.tenant] if saved else [])}
    elif saved is None:
        tenants = {await known_tenant(call)}
    elif saved.tenant == call.client.tenant:
        tenants = {saved.tenant}
    else:
        raise CallerError(f"the saved checkpoint is of tenant {saved.tenant[:64]!r}")
    reports = []
    for tenant in sorted(tenants):
        with call.progress(f"Verifying {tenant}", await store.length(tenant)) as advance:
            its_own = saved if saved and saved.tenant == tenant else None
            reports.append(await verify_tenant(store, tenant, its_own, advance))
        if saved and not its_own:
            reports[-1].notes.append("the saved checkpoint is another tenant's, so a rollback would not show")
    return Verification(all(report.ok for report in reports), reports)


async def known_tenant(call: Call) -> str:
    """A misspelt name must not pass as a tenant whose ledger is empty."""
    known = sorted({*await call.runtime.store.tenants(), *call.runtime.tenants})
    if (tenant := call.client.tenant) not in known:
        raise NotFoundError(f"no tenant is named {tenant!r}; {suggest(tenant, known)}", code="unknown_tenant")
    return tenant


async def verify_here(call: Call, request: VerifyHere) -> Verification:
    """Opens the store only if it is needed: an export is checked with no secret and no `data_dir`."""
    if (request.export is None) != (not request.public_keys):
        raise CallerError("--export and --public-key go together; `ledger checkpoint` shows the key")
    if request.export is None:
        from memsieve.runtime import open_runtime

        async with open_runtime(call.settings, serving=False) as runtime:
            return await verify(replace(call, _runtime=runtime), request)
    from memsieve.ledger.signed_export import verify_export

    keys = [_read_key(text) for text in request.public_keys]
    report = verify_export(_lines(call, Path(request.export)), keys, _read_saved(request.checkpoint))
    return Verification(report.ok, [report])


def _lines(call: Call, path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file, call.progress("Verifying", path.stat().st_size or None) as advance:
            while lines := file.readlines(1 << 20):
                yield from lines
                advance(sum(map(len, lines)))
    except OSError as error:
        raise CallerError(f"can't read {path}: {error.strerror}") from None


def _read_key(text: str) -> bytes:
    try:
        key = bytes.fromhex(text)
    except ValueError:
        key = b""
    if len(key) != _KEY_BYTES:
        raise CallerError(f"a public key is {2 * _KEY_BYTES} hex digits, as `ledger checkpoint` shows it")
    return key


def _read_saved(text: str | None) -> Checkpoint | None:
    from memsieve.ledger.signed_export import check_format

    if text is None:
        return None
    check_format(text, "the saved checkpoint")
    try:
        return json.decode(text, type=SavedCheckpoint).checkpoint
    except (ValueError, RecursionError) as error:
        raise CallerError(f"that is not what `memsieve ledger checkpoint` prints: {error}") from None


async def checkpoint(call: Call, request: Input) -> SavedCheckpoint:
    store = call.runtime.store
    state = await store.keeper.checkpoint(await known_tenant(call))
    return SavedCheckpoint(Signer(store.keys, state.key_number).public_key.hex(), state.head)


async def rotate_key(call: Call, request: Input) -> Rotation:
    store, tenant = call.runtime.store, await known_tenant(call)
    number = (await store.keeper.checkpoint(tenant, rotate=True)).key_number
    public_key = Signer(store.keys, number).public_key.hex()
    details = {"key_number": number, "public_key": public_key}
    await call.runtime.firewall.record_event(call.client, "ledger_rotate_key", details)
    return Rotation(tenant, number, public_key)


def render_verification(result: Verification) -> Text:
    lines = []
    for report in result.tenants:
        outcome = ("intact", "bold green") if report.ok else ("DAMAGED", "bold red")
        counts = f", {report.entries:,} {'entry' if report.entries == 1 else 'entries'}"
        if report.unsigned:
            counts += f", {report.unsigned:,} since the last checkpoint"
        if report.trimmed:
            counts += f"; retention has dropped {report.trimmed:,} before them"
        lines.append(Text.assemble(plain(report.tenant), ": ", outcome, counts))
        for found in report.findings:
            where = f" (at {found.position})" if found.position else ""
            lines.append(Text.assemble("  ", (found.kind, "red"), ": ", plain(found.message + where)))
        if more := report.problems - len(report.findings):
            lines.append(Text(f"  and {more:,} more"))
        lines += [Text(f"  note: {note}", "yellow") for note in report.notes]
    return Text("\n").join(lines)


def render_checkpoint(result: SavedCheckpoint) -> RenderableType:
    if not sys.stdout.isatty():
        # It is being saved, and must be fit for `--checkpoint`.
        return json.encode(result).decode()
    signed = result.checkpoint
    return (
        f"Signed {signed.entries:,} entries of tenant {signed.tenant} with key {signed.key_number}.\n"
        f"Public key: {result.public_key}\n"
        "To save the checkpoint: memsieve ledger checkpoint > FILE"
    )


def render_rotation(result: Rotation) -> str:
    return f"Tenant {result.tenant} now signs with key {result.key_number}.\nPublic key: {result.public_key}"


_VERIFY = "Check that no entry was edited, removed, inserted or moved."

ACTIONS = (
    Action(
        name="ledger_verify",
        summary=_VERIFY,
        input=Verify,
        output=Verification,
        handler=verify,
        permission="operate",
        route="/v1/ledger/verify",
    ),
    # Apart from the route, since it can read a local file.
    Action(
        name="ledger_verify_here",
        summary=_VERIFY,
        input=VerifyHere,
        output=Verification,
        handler=verify_here,
        permission="operate",
        command=Command(
            "ledger verify",
            render_verification,
            files=(FileText("checkpoint"),),
            failed=lambda result: not result.ok,
            needs="settings",
        ),
    ),
    Action(
        name="ledger_checkpoint",
        summary="Sign the ledger as it stands, to keep the proof elsewhere.",
        input=Input,
        output=SavedCheckpoint,
        handler=checkpoint,
        permission="operate",
        route="/v1/ledger/checkpoint",
        command=Command("ledger checkpoint", render_checkpoint),
    ),
    Action(
        name="ledger_rotate_key",
        summary="Sign checkpoints with the next key from now on.",
        input=Input,
        output=Rotation,
        handler=rotate_key,
        permission="operate",
        changes=True,
        route="/v1/ledger/rotate-key",
        command=Command("ledger rotate-key", render_rotation),
    ),
)
