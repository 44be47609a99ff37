"""An operator's consent to one exact request: good once, for the client that asked, until a deadline."""

import time
from typing import Any

from msgspec.structs import replace

from memsieve.core.callers import Client
from memsieve.core.errors import CallerError, ForbiddenError, NotFoundError
from memsieve.core.records import Stored
from memsieve.keys import Keys
from memsieve.trust.records import Records, Table

CONFIRMATION_SECONDS = 900
_MOST_WAITING = 1000


class Confirmation(Stored, frozen=True):
    id: str
    client: str
    # What the operator is shown. It holds no memory text.
    subject: dict[str, Any]
    expires_at: float
    confirmed: bool = False


CONFIRMATIONS = Table("confirmations", Confirmation)


class Confirmations:
    def __init__(self, records: Records, keys: Keys) -> None:
        self._records = records
        self._keys = keys

    async def require(self, client: Client, request: str, subject: dict[str, Any]) -> str:
        """Use up the consent to `request` and give its id, or else ask for it and refuse."""
        now, name = time.time(), self._keys.digest(f"{client.name}\0{request}")
        granted = False

        def take(found: Confirmation | None) -> Confirmation | None:
            nonlocal granted
            live = found if found is not None and found.expires_at > now else None
            granted = live is not None and live.confirmed
            return (
                None
                if granted
                else live or Confirmation(name, client.name, subject, now + CONFIRMATION_SECONDS)
            )

        waiting = await self.waiting(client.tenant)
        if len(waiting) >= _MOST_WAITING and all(one.id != name for one in waiting):
            raise ForbiddenError(f"{_MOST_WAITING:,} requests are waiting for an operator already")
        await self._records.update(client.tenant, CONFIRMATIONS, {name: take})
        if not granted:
            raise ForbiddenError(
                f"this needs an operator's confirmation: run `memsieve confirm {name}` "
                f"within {CONFIRMATION_SECONDS // 60} minutes, then send the same request again",
                code="confirmation_required",
            )
        return name

    async def confirm(self, tenant: str, confirmation_id: str) -> Confirmation:
        now = time.time()
        (found,) = await self._records.read(tenant, CONFIRMATIONS, [confirmation_id])
        if found is None:
            raise NotFoundError(f"no request is waiting under the id {confirmation_id!r}")
        if found.expires_at <= now:
            raise CallerError(
                "that request has waited too long; have it sent again", code="confirmation_expired"
            )
        confirmed = replace(found, confirmed=True, expires_at=now + CONFIRMATION_SECONDS)
        await self._records.update(
            tenant,
            CONFIRMATIONS,
            {confirmation_id: lambda current: confirmed if current == found else current},
        )
        return confirmed

    async def waiting(self, tenant: str) -> list[Confirmation]:
        """Those that are unused and in time, oldest first. Lapsed ones are cleared away."""
        now = time.time()
        found = {name: one async for page in self._records.scan(tenant, CONFIRMATIONS) for name, one in page}
        lapsed = [name for name, one in found.items() if one.expires_at <= now]
        await self._records.update(
            tenant,
            CONFIRMATIONS,
            dict.fromkeys(lapsed, lambda one: one if one and one.expires_at > now else None),
        )
        return sorted((one for one in found.values() if one.expires_at > now), key=lambda one: one.expires_at)
