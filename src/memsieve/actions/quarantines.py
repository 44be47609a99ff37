"""`memsieve quarantines`: restricted writes whose rows aren't known, and lifting one that left none."""

from msgspec import Struct
from rich.console import RenderableType

from memsieve.actions.registry import Action, Call, Command, Input
from memsieve.actions.review_display import moment, table
from memsieve.core.errors import NotFoundError


class Lift(Input):
    write_id: str


class Held(Struct):
    write_id: str
    record: str
    owners: dict[str, str]
    since: str
    until: str


class Quarantines(Struct):
    quarantines: list[Held]


async def list_all(call: Call, request: Input) -> Quarantines:
    from memsieve.trust.records import SCOPES

    return Quarantines(
        [
            Held(one.write_id, name, one.scope, moment(one.since), moment(one.until))
            async for page in call.runtime.records.scan(call.client.tenant, SCOPES, "s:")
            for name, scope in page
            for one in scope.quarantines
        ]
    )


async def lift(call: Call, request: Lift) -> Quarantines:
    write_id = request.write_id.strip().lower()
    found = [one for one in (await list_all(call, request)).quarantines if one.write_id == write_id]
    if not found:
        raise NotFoundError(f"no quarantine is of the write {write_id[:64]!r}")
    await call.runtime.firewall.record_event(call.client, "quarantine_lift", {"write": write_id})
    await call.runtime.books.attestations.lift(call.client.tenant, [one.record for one in found], write_id)
    return Quarantines(found)


def render(result: Quarantines) -> RenderableType:
    rows = [
        (
            one.write_id,
            one.record.split(":")[1],
            [f"{key} = {name}" for key, name in one.owners.items()],
            one.since,
            one.until,
        )
        for one in result.quarantines
    ]
    return table(
        ("Write", "Upstream", "Owners", "Rows dated from", "Until"), rows, "Nothing is in quarantine."
    )


ACTIONS = (
    Action(
        name="quarantines.list",
        summary="List the restricted writes whose rows aren't known.",
        input=Input,
        output=Quarantines,
        handler=list_all,
        permission="operate",
        route="/v1/quarantines/list",
        command=Command("quarantines list", render),
    ),
    Action(
        name="quarantines.lift",
        summary="Lift the quarantine of a write that left no rows.",
        input=Lift,
        output=Quarantines,
        handler=lift,
        permission="operate",
        changes=True,
        route="/v1/quarantines/lift",
        command=Command("quarantines lift", render, arguments=("write_id",)),
    ),
)
