"""`ledger tail`, `explain` and `exposures`. All are the operator's: they show other users' retrievals."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, json
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from memsieve.actions.display import plain
from memsieve.actions.ledger_proofs import known_tenant
from memsieve.actions.registry import Action, Call, Command, Input
from memsieve.core.chain import START, Stored
from memsieve.core.entries import Admission, Entry, Event, Retrieval
from memsieve.ledger.reports import Explanation, Exposure, Exposures

_FOLLOW_SECONDS = 0.2
_STYLES = {"use_now": "green", "inspect_before_use": "yellow", "rehydrate": "cyan", "do_not_use": "red"}
_FORGED = Text("This is not as memsieve wrote it; run `memsieve ledger verify`.", "bold red")


class Tail(Input):
    limit: Annotated[int, Meta(ge=1, le=10_000, description="How many of the newest entries.")] = 20


class Follow(Tail):
    follow: Annotated[bool, Meta(description="Go on printing entries as they come.")] = False


class Explain(Input):
    trace_id: Annotated[str, Meta(max_length=200, description="From the header X-Memsieve-Trace.")]


class FindExposures(Input):
    memory_id: Annotated[str, Meta(description="The memory's id in its store.")]
    limit: Annotated[int, Meta(ge=1, le=10_000, description="How many on a page.")] = 100
    cursor: Annotated[
        Annotated[str, Meta(pattern=r"^[0-9]{1,20}(-[0-9]{1,20})?$")] | None,
        Meta(description="The `next_cursor` of the page before."),
    ] = None


async def tail(call: Call, request: Tail) -> AsyncIterator[Entry]:
    from memsieve.ledger.reading import is_intact, read_entry
    from memsieve.stores.rows import linker_for

    store, tenant = call.runtime.store, await known_tenant(call)
    linker = linker_for(store.keys, tenant)

    def shown(stored: Stored) -> Entry:
        entry = read_entry(stored) if is_intact(linker, stored) else None
        trace_id = stored.trace_id[:64].decode(errors="replace")
        return entry or Event(trace_id, 0, "", "damaged", {"position": stored.position})

    after = START
    for stored in await store.last(tenant, request.limit):
        after = stored.position
        yield shown(stored)
    while isinstance(request, Follow) and request.follow:
        await asyncio.sleep(_FOLLOW_SECONDS)
        async for page in store.pages(tenant, after):
            after = page[-1].position
            for stored in page:
                yield shown(stored)


async def explain(call: Call, request: Explain) -> Explanation:
    from memsieve.ledger import questions

    return await questions.explain(call.runtime.store, call.client.tenant, request.trace_id.strip().lower())


async def exposures(call: Call, request: FindExposures) -> Exposures:
    from memsieve.ledger import questions

    store, tenant = call.runtime.store, await known_tenant(call)
    return await questions.exposures(store, tenant, request.memory_id, request.limit, request.cursor)


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}Z"


def render_entry(entry: Entry) -> Text:
    line = Text.assemble(
        (_when(entry.at), "dim"), "  ", plain(entry.trace_id), "  ", plain(entry.client), "  "
    )
    if isinstance(entry, Event) and entry.action == "damaged":
        return Text.assemble(plain(f"At {entry.details['position']}: {entry.trace_id}"), "  ", _FORGED)
    if isinstance(entry, Event):
        details = json.encode(entry.details).decode() if entry.details else ""
        return line + Text.assemble(plain(entry.action, "bold"), "  ", plain(details, limit=160))
    line += plain(entry.route, "bold")
    counts = Counter(admission.verdict for admission in entry.admissions)
    for verdict, count in counts.most_common():
        line.append(f"  {count} {verdict}", _STYLES[verdict])
    if not counts:
        line.append("  no candidates")
    if entry.enforcement != "enforce":
        line.append(f"  ({entry.enforcement})", "bold")
    return line


def render_explanation(result: Explanation) -> RenderableType:
    entry = result.entry
    about: dict[str, object] = {"trace": entry.trace_id, "at": _when(entry.at), "client": entry.client}
    if entry.traceparent:
        about["traceparent"] = entry.traceparent
    parts: list[RenderableType] = [] if result.intact else [_FORGED]
    if isinstance(entry, Event):
        return Group(*parts, _pairs({**about, "action": entry.action, **entry.details}))
    for name in ("route", "upstream", "mode", "enforcement", "policy", "user_id", "agent_id", "run_id"):
        about[name] = getattr(entry, name)
    parts += _pairs(about), "", _candidates(entry) if entry.admissions else "There were no candidates.", ""
    if result.prompt_text is None:
        return Group(*parts, Text("The prompt is no longer kept.", "dim"))
    prompt = plain(result.prompt_text, lines=True)
    prompt.no_wrap, prompt.overflow = False, "fold"
    return Group(*parts, Text("Prompt", "bold"), prompt)


def _pairs(values: dict[str, object]) -> Table:
    grid = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for name, value in values.items():
        if value is not None:
            grid.add_row(plain(name), plain(value if isinstance(value, str) else json.encode(value).decode()))
    return grid


def _table(*headers: str) -> Table:
    # A trace id is there to be copied, so it stays on one line.
    columns = (Column(header, overflow="fold", no_wrap=header == "trace") for header in headers)
    return Table(*columns, box=None, pad_edge=False)


def _candidates(entry: Retrieval) -> Table:
    table = _table("memory", "verdict", "rules", "trust", "delivered")
    for one in entry.admissions:
        facts = one.facts
        trust = facts.source_trust + ("" if facts.trust_from == "nothing" else f" ({facts.trust_from})")
        verdict = Text(one.verdict, _STYLES[one.verdict])
        table.add_row(plain(one.memory_id), verdict, _rules(one), trust, one.delivered)
    return table


def _rules(admission: Admission) -> Text:
    lines = [plain(f"{rule} (failed)" if rule in admission.failed else rule) for rule in admission.reasons]
    facts = admission.facts
    others = (("superseded by", facts.superseded_by), ("in conflict with", facts.conflicts_with))
    lines += [plain(f"{relation} {other}", "dim") for relation, other in others if other]
    outranked = [rule for rule in admission.matched or () if rule not in admission.reasons]
    lines += [plain(f"{rule} (outranked)", "dim") for rule in outranked]
    lines += [plain(f"{rule} (shadow)", "dim") for rule in admission.shadow]
    return Text("\n").join(lines)


def render_exposures(result: Exposures) -> RenderableType:
    nobody = plain(f"The ledger has no retrieval that gave out {result.memory_id}.")
    parts: list[RenderableType] = [_exposure_table(result.exposures) if result.exposures else nobody]
    if not all(one.intact for one in result.exposures):
        parts.append(_FORGED)
    if result.unreadable:
        parts.append(Text(f"Unreadable entries: {result.unreadable:,}. Run `memsieve ledger verify`.", "red"))
    if result.next_cursor:
        parts.append(f"There are more: add --cursor {result.next_cursor}")
    elif result.dropped_until is not None:
        until = _when(result.dropped_until)
        parts.append(Text(f"Retention has dropped entries up to {until}; it may be in those too.", "yellow"))
    return Group(*parts)


def _exposure_table(exposures: list[Exposure]) -> Table:
    # Two stores may use one id for different memories.
    mixed = len({one.upstream for one in exposures}) > 1
    table = _table("at", "trace", *["upstream"] * mixed, "client", "user", "agent", "run", "delivered")
    for one in exposures:
        names = one.trace_id, *[one.upstream] * mixed, one.client, one.user_id, one.agent_id, one.run_id
        cells = (plain(name or "-") for name in names)
        delivered = "in the prompt" if one.delivered in ("none", "placeholder") else one.delivered
        table.add_row(_when(one.at), *cells, delivered, style=None if one.intact else "red")
    return table


ACTIONS = (
    Action(
        name="explain",
        summary="Say why each candidate of a trace got its verdict.",
        input=Explain,
        output=Explanation,
        handler=explain,
        permission="operate",
        route="/v1/ledger/explain",
        command=Command("explain", render_explanation, arguments=("trace_id",)),
    ),
    Action(
        name="exposures",
        summary="List the runs, agents and users that were given a memory.",
        input=FindExposures,
        output=Exposures,
        handler=exposures,
        permission="operate",
        route="/v1/ledger/exposures",
        command=Command("exposures", render_exposures, arguments=("memory_id",)),
    ),
    Action(
        name="ledger_tail",
        summary="Show the newest entries.",
        input=Tail,
        output=Entry,
        handler=tail,
        permission="operate",
        route="/v1/ledger/tail",
    ),
    # Apart from the route, where a stream with no end would hold a place in flight for ever.
    Action(
        name="ledger_follow",
        summary="Show the newest entries.",
        input=Follow,
        output=Entry,
        handler=tail,
        permission="operate",
        command=Command("ledger tail", render_entry),
    ),
)
