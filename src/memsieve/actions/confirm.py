"""`memsieve confirm`: the operator's consent to one bulk delete."""

import time
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct
from rich.console import Group, RenderableType

from memsieve.actions.registry import Action, Call, Command, Input
from memsieve.actions.review_display import counted, lines, moment, table

if TYPE_CHECKING:
    from memsieve.trust.confirmations import Confirmation

_IDS_SHOWN = 5


class Confirm(Input):
    confirmation_id: Annotated[str | None, Meta(description="Without it, those that wait are listed.")] = None


class Waiting(Struct):
    confirmation_id: str
    client: str
    subject: dict[str, Any]
    expires_at: str
    confirmed: bool


class Requests(Struct):
    requests: list[Waiting]


async def confirm(call: Call, request: Confirm) -> Requests:
    from memsieve.trust.confirmations import CONFIRMATIONS

    confirmations, tenant = call.runtime.books.confirmations, call.client.tenant
    if request.confirmation_id is None:
        return Requests([_waiting(one) for one in await confirmations.waiting(tenant)])
    confirmation_id = request.confirmation_id.strip().lower()
    (found,) = await call.runtime.records.read(tenant, CONFIRMATIONS, [confirmation_id])
    # Any other is refused below.
    if found is not None and found.expires_at > time.time():
        details = {"confirmation": found.id, "asked_by": found.client, **found.subject}
        await call.runtime.firewall.record_event(call.client, "confirm", details)
    return Requests([_waiting(await confirmations.confirm(tenant, confirmation_id))])


def _waiting(one: "Confirmation") -> Waiting:
    return Waiting(one.id, one.client, one.subject, moment(one.expires_at), one.confirmed)


def _deletes(subject: dict[str, Any]) -> list[str]:
    place = f"{subject['upstream']}: {subject['route']}"
    if "memory_ids" in subject:
        return [place, counted(len(subject["memory_ids"])), *subject["memory_ids"][:_IDS_SHOWN]]
    return [place, *([f"{key} = {value}" for key, value in subject["scope"].items()] or ["EVERY memory"])]


def render(result: Requests) -> RenderableType:
    rows = [
        (
            one.confirmation_id,
            one.client,
            _deletes(one.subject),
            one.expires_at,
            "yes" if one.confirmed else "no",
        )
        for one in result.requests
    ]
    shown = table(("Request", "Client", "Deletes", "Until", "Confirmed"), rows, "No request is waiting.")
    if any(one.confirmed for one in result.requests):
        return Group(shown, lines("A confirmed request goes through once, when its client sends it again."))
    return shown


ACTIONS = (
    Action(
        name="confirm",
        summary="List the bulk deletes that wait for an operator, or confirm one.",
        input=Confirm,
        output=Requests,
        handler=confirm,
        permission="operate",
        changes=True,
        route="/v1/confirm",
        command=Command("confirm", render, arguments=("confirmation_id",)),
    ),
)
