"""`policy replay`: which past verdicts another policy would change."""

from typing import Annotated

from msgspec import Meta
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from memsieve.actions.display import plain
from memsieve.actions.ledger_proofs import known_tenant
from memsieve.actions.registry import Action, Call, Command, FileText, Input
from memsieve.core.policy import compile_policy
from memsieve.ledger.reports import Replays


class Replay(Input, kw_only=True):
    policy: Annotated[str, Meta(description="The policy to try, in YAML.")]


async def replay(call: Call, request: Replay) -> Replays:
    from memsieve.ledger.replay import replay as replay_ledger

    store, tenant, policy = call.runtime.store, await known_tenant(call), compile_policy(request.policy)
    with call.progress("Replaying", await store.length(tenant)) as advance:
        return await replay_ledger(store, tenant, policy, call.runtime.policy, advance)


def render(result: Replays) -> RenderableType:
    summary = plain(
        f"Of {result.verdicts:,} verdicts in {result.retrievals:,} retrievals, {result.flipped:,} would flip "
        f"and {result.not_replayable:,} can't be replayed.",
        "bold",
    )
    if result.damaged:
        summary.append(
            f"\nDamaged entries left out: {result.damaged:,}. Run `memsieve ledger verify`.", "red"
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
