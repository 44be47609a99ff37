"""`policy replay`: which past verdicts another policy would change."""

import asyncio
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from memsieve.actions.display import plain
from memsieve.actions.registry import Action, Call, Command, FileText, Input
from memsieve.core.entries import Retrieval
from memsieve.core.model import Verdict
from memsieve.core.policy import compile_policy
from memsieve.core.replay import Replayer

_EXAMPLES = 3


class Replay(Input, kw_only=True):
    policy: Annotated[str, Meta(description="The policy to try, in YAML.")]


class Example(Struct):
    trace_id: str
    memory_id: str


class Change(Struct):
    was: Verdict
    # `None` where the ledger doesn't keep what the rule reads.
    becomes: Verdict | None
    # The new first reason, or the first rule that can't be replayed.
    rule: str
    count: int = 0
    examples: list[Example] = []


class Replays(Struct):
    retrievals: int = 0
    verdicts: int = 0
    flipped: int = 0
    not_replayable: int = 0
    changes: list[Change] = []


async def replay(call: Call, request: Replay) -> Replays:
    runtime, tenant = call.runtime, call.client.tenant
    policy = compile_policy(request.policy)
    replayer = Replayer(policy, runtime.firewall.veil)
    digests: dict[str, Mapping[str, str]] = {one.digest: one.rule_digests for one in (runtime.policy, policy)}
    result = Replays()
    changes: dict[tuple[Verdict, Verdict | None, str], Change] = {}
    with call.progress("Replaying", await runtime.store.length(tenant)) as advance:
        async for page in runtime.store.entries(tenant):
            for entry in page:
                if isinstance(entry, Retrieval):
                    result.retrievals += 1
                    result.verdicts += len(entry.admissions)
                    _tally(entry, replayer, digests.get(entry.policy), changes)
                    # A server that replays has retrievals to answer meanwhile.
                    await asyncio.sleep(0)
                elif entry.action == "policy_loaded":
                    digests[entry.details["policy"]] = entry.details["rules"]
            advance(len(page))
    result.changes = sorted(changes.values(), key=lambda change: (change.becomes is None, -change.count))
    result.flipped = sum(change.count for change in result.changes if change.becomes)
    result.not_replayable = sum(change.count for change in result.changes if not change.becomes)
    return result


def _tally(
    entry: Retrieval,
    replayer: Replayer,
    old_digests: Mapping[str, str] | None,
    changes: dict[tuple[Verdict, Verdict | None, str], Change],
) -> None:
    for replayed in replayer.replay(entry, old_digests):
        if replayed.verdict != replayed.admission.verdict:
            kind = (replayed.admission.verdict, replayed.verdict, replayed.rules[0])
            change = changes.setdefault(kind, Change(*kind))
            change.count += 1
            if len(change.examples) < _EXAMPLES:
                change.examples.append(Example(entry.trace_id, replayed.admission.memory_id))


def render(result: Replays) -> RenderableType:
    summary = plain(
        f"Of {result.verdicts:,} verdicts in {result.retrievals:,} retrievals, {result.flipped:,} would flip "
        f"and {result.not_replayable:,} can't be replayed.",
        "bold",
    )
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Count", "Was", "Becomes", "Rule", "For example"):
        table.add_column(heading, overflow="fold")
    for change in result.changes:
        examples = Group(*(plain(f"{one.memory_id} in {one.trace_id}") for one in change.examples))
        becomes = change.becomes or "can't be replayed"
        table.add_row(f"{change.count:,}", change.was, becomes, plain(change.rule), examples)
    return Group(table, summary) if result.changes else summary


ACTIONS = (
    Action(
        name="policy_replay",
        summary="Say which past verdicts another policy would flip, and which can't be replayed.",
        input=Replay,
        output=Replays,
        handler=replay,
        permission="operate",
        route="/v1/policy/replay",
        command=Command("policy replay", render, arguments=("policy",), files=(FileText("policy"),)),
    ),
)
