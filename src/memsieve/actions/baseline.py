"""`memsieve baseline`: trust the memories of an existing store that lack nothing else."""

import secrets
import time
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace
from rich.console import Group, RenderableType

from memsieve.actions.registry import Action, Call, Command, Confirmation, ConfirmedInput, Input
from memsieve.actions.review_display import counted, lines, moment, table
from memsieve.actions.scan import (
    Advice,
    Restart,
    UpstreamName,
    UserName,
    advice_of,
    journal_of,
    reader_of,
    warnings,
    with_progress,
)
from memsieve.actions.scan_hints import Hint, note_signs
from memsieve.core.errors import CallerError

if TYPE_CHECKING:
    from memsieve.trust.baselines import Baseline
    from memsieve.upstreams.scanning import Reader

_SAMPLE = 10
_SAMPLE_CHARS = 300
_EMPTY_PREVIEW_SECONDS = 300


class Accept(ConfirmedInput):
    upstream: UpstreamName = None
    user: UserName = None
    restart: Restart = False
    baseline_id: Annotated[
        str | None, Meta(description="With `confirm`, the preview to accept. By default, the latest.")
    ] = None


class Undo(Input):
    baseline_id: str


class Sampled(Struct):
    memory_id: str
    user_id: str | None
    # With secrets masked.
    text: str


class Summary(Struct):
    baseline_id: str
    upstream: str
    user: str | None
    at: str
    state: str
    memories: int
    gaps: list[str]
    # These describe a scan, and are empty if this call made none.
    sample: list[Sampled] = []
    left_out: dict[str, int] = {}
    hints: list[Advice] = []
    resumed: bool = False


class Baselines(Struct):
    baselines: list[Summary]


class _Tally(Struct):
    baseline_id: str
    memories: int = 0
    pages: int = 0
    left_out: dict[str, int] = {}
    hints: list[Hint] = []
    # Lot, id, collection and binding. The lowest lots make a fair sample that survives a resume.
    drawn: list[tuple[str, str, str, str]] = []


async def preview(call: Call, request: Accept) -> Summary:
    if request.baseline_id is not None:
        raise CallerError("`baseline_id` names a preview that was shown already; confirm it (`--yes`)")
    summary = await _preview(call, reader_of(call, request.upstream), request)
    # The command line goes on to confirm this request, which must then mean this preview and no later one.
    request.baseline_id = summary.baseline_id
    return summary


async def accept(call: Call, request: Accept) -> Summary:
    baselines, tenant = call.runtime.books.baselines, call.client.tenant
    summary = None
    if request.baseline_id is not None:
        baseline = await baselines.find(tenant, request.baseline_id.strip().lower())
        if request.upstream not in (None, baseline.upstream) or _user(request) not in (None, baseline.user):
            raise CallerError(f"baseline {baseline.id} is of another upstream or user")
        reader = reader_of(call, baseline.upstream)
    else:
        reader = reader_of(call, request.upstream)
        shown = [one for one in await _drafts(call, reader, request) if _awaits_answer(one)]
        if shown and not request.restart:
            baseline = shown[-1]
        else:
            summary = await _preview(call, reader, request)
            baseline = await baselines.find(tenant, summary.baseline_id)
    if baseline.state in ("scanning", "undoing") or (
        baseline.state != "active" and baseline.basis != call.runtime.keys.digest(reader.basis)
    ):
        raise CallerError(
            f"baseline {baseline.id} wasn't previewed under the present rules and settings; preview it again",
            code="preview_outdated",
            status=409,
        )
    if baseline.state != "active" and baseline.memories:
        await baselines.check_room(tenant, baseline)
        await _record(call, "baseline", baseline)
        with call.progress("Accepting", baseline.memories) as advance:
            baseline = await baselines.accept(tenant, baseline, advance)
    elif not baseline.memories:
        await baselines.remove(tenant, baseline, lambda _: None)
    return replace(summary or _summary(baseline), state=baseline.state)


async def list_baselines(call: Call, request: Input) -> Baselines:
    found = await call.runtime.books.baselines.all(call.client.tenant)
    return Baselines([_summary(one) for one in found if one.memories or one.state != "previewed"])


async def undo(call: Call, request: Undo) -> Summary:
    baselines, tenant = call.runtime.books.baselines, call.client.tenant
    baseline = await baselines.find(tenant, request.baseline_id.strip().lower())
    await _record(call, "baseline_undo", baseline)
    with call.progress("Undoing", baseline.memories) as advance:
        await baselines.remove(tenant, baseline, advance)
    return replace(_summary(baseline), state="undone")


async def _preview(call: Call, reader: "Reader", request: Accept) -> Summary:
    from memsieve.trust.baselines import Baseline, why_not_clean
    from memsieve.upstreams.scanning import Scan

    baselines, tenant, digest = call.runtime.books.baselines, call.client.tenant, call.runtime.keys.digest
    upstream, user, now = reader.upstream, _user(request), time.time()
    baseline = Baseline(secrets.token_hex(6), upstream.name, user, digest(reader.basis), now)
    with journal_of(call, "baseline", upstream.name, user) as journal:
        drafts = await _drafts(call, reader, request)
        unfinished = {} if request.restart else {one.id: one for one in drafts if one.basis == baseline.basis}
        if half_accepted := next((one for one in unfinished.values() if one.state == "accepting"), None):
            return replace(_summary(half_accepted), resumed=True)
        scanning = {name: one for name, one in unfinished.items() if one.state == "scanning"}
        scan = Scan(reader, journal, user, _Tally(baseline.id), lambda saved: saved.baseline_id in scanning)
        tally = scan.place.tally
        baseline = scanning.get(tally.baseline_id, baseline)
        await reader.check()
        await baselines.create(tenant, baseline)
        for draft in drafts:
            if draft.id != baseline.id:
                await baselines.remove(tenant, draft, lambda _: None)

        async for page in with_progress(call, scan):
            clean = []
            for one in page:
                if obstacle := why_not_clean(one, upstream.terms.fields, reader.decide):
                    tally.left_out[obstacle] = tally.left_out.get(obstacle, 0) + 1
                    continue
                clean.append(one)
                note_signs(tally.hints, one, now)
                row = one.candidate
                tally.drawn.append((digest(baseline.id + row.id), row.id, row.collection, one.binding))
            if clean:
                await baselines.stage(tenant, baseline, tally.pages, clean)
                tally.memories, tally.pages = tally.memories + len(clean), tally.pages + 1
                tally.drawn = sorted(tally.drawn)[:_SAMPLE]

        sample = await _sample(reader, tally)
        baseline = replace(
            baseline, state="previewed", memories=tally.memories, pages=tally.pages, gaps=tuple(scan.gaps)
        )
        await baselines.advance(tenant, baseline, "scanning")
    return replace(
        _summary(baseline),
        sample=sample,
        left_out=tally.left_out,
        hints=advice_of(tally.hints),
        resumed=scan.resumed,
    )


async def _sample(reader: "Reader", tally: _Tally) -> list[Sampled]:
    """Fetched again, since a scan keeps no text on disk."""
    from memsieve.detectors.secrets import mask_secrets

    sample = []
    for _, memory_id, collection, binding in tally.drawn:
        found = await reader.fetch(memory_id, collection)
        if found is not None and found.binding == binding:
            text = mask_secrets(found.candidate.text)
            text = text if len(text) <= _SAMPLE_CHARS else text[: _SAMPLE_CHARS - 1] + "…"
            sample.append(Sampled(memory_id, found.facts.user_id, text))
    return sample


async def _drafts(call: Call, reader: "Reader", request: Accept) -> "list[Baseline]":
    found = await call.runtime.books.baselines.all(call.client.tenant)
    wanted = reader.upstream.name, _user(request)
    return [one for one in found if (one.upstream, one.user) == wanted and one.state != "active"]


def _awaits_answer(draft: "Baseline") -> bool:
    # The command line asks nothing about an empty preview, so nobody comes back to it much later.
    is_recent = draft.at > time.time() - _EMPTY_PREVIEW_SECONDS
    return draft.state in ("previewed", "accepting") and (draft.memories > 0 or is_recent)


def _user(request: Accept) -> str | None:
    return request.user and request.user.strip()


async def _record(call: Call, action: str, one: "Baseline") -> None:
    details = {"baseline_id": one.id, "upstream": one.upstream, "user_id": one.user, "memories": one.memories}
    await call.runtime.firewall.record_event(call.client, action, details)


def _summary(one: "Baseline") -> Summary:
    return Summary(one.id, one.upstream, one.user, moment(one.at), one.state, one.memories, list(one.gaps))


def question(summary: Summary) -> str | None:
    return f"Trust {counted(summary.memories)}?" if summary.memories else None


def render(summary: Summary) -> RenderableType:
    what = f"{counted(summary.memories)} in {summary.upstream}"
    if summary.state == "active":
        outcome = (
            f"Accepted {what}, as read at {summary.at}. "
            f"To take it back: memsieve baselines undo {summary.baseline_id}"
        )
    elif summary.memories:
        outcome = f"Baseline {summary.baseline_id} would accept {what}, as read at {summary.at}."
    else:
        outcome = f"There is nothing to accept in {summary.upstream}."
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in sorted(summary.left_out.items()))
    text = lines(
        "Resumed an interrupted baseline." if summary.resumed else None,
        left_out and f"Left out: {left_out}.",
        *warnings(summary.hints, summary.gaps),
        outcome,
    )
    rows = [(one.memory_id, one.user_id or "", one.text) for one in summary.sample]
    return Group(table(("Random sample", "User", "Text"), rows), text) if rows else text


def render_list(result: Baselines) -> RenderableType:
    rows = [
        (one.baseline_id, one.upstream, one.user or "(all)", one.at, f"{one.memories:,}", one.state)
        for one in result.baselines
    ]
    return table(("Baseline", "Upstream", "User", "Made", "Memories", "State"), rows, "There is no baseline.")


ACTIONS = (
    Action(
        name="baseline",
        summary="Trust the memories of a store that lack nothing else.",
        input=Accept,
        output=Summary,
        handler=accept,
        permission="operate",
        changes=True,
        confirmation=Confirmation(preview, question),
        route="/v1/baseline",
        command=Command("baseline", render, arguments=("upstream",)),
    ),
    Action(
        name="baselines_list",
        summary="List the baselines.",
        input=Input,
        output=Baselines,
        handler=list_baselines,
        permission="operate",
        route="/v1/baselines/list",
        command=Command("baselines list", render_list),
    ),
    Action(
        name="baselines_undo",
        summary="Take a baseline back.",
        input=Undo,
        output=Summary,
        handler=undo,
        permission="operate",
        changes=True,
        route="/v1/baselines/undo",
        command=Command(
            "baselines undo",
            lambda one: lines(f"Undid baseline {one.baseline_id}, of {counted(one.memories)}."),
            arguments=("baseline_id",),
        ),
    ),
)
