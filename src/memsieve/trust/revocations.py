"""The operator's orders to withhold memories: by id, writer, source or time."""

from collections.abc import AsyncIterator, Callable, Sequence

from msgspec.structs import replace

from memsieve.core.errors import CallerError, NotFoundError
from memsieve.core.records import (
    NO_STANDING,
    STANDING_NAME,
    Record,
    Revocation,
    Standing,
    Stored,
    record_name,
    revocation_name,
)
from memsieve.trust.records import MEMORIES, STANDINGS, Records, Table

# Every retrieved row is tried against each revocation that names no memory, and each that names it.
MOST_STANDING = 100


class Order(Stored, frozen=True):
    """A revocation as the operator gave it. Retrievals never read this."""

    revocation: Revocation
    at: float
    memory_ids: tuple[str, ...] = ()

    @property
    def places(self) -> list[str]:
        return [revocation_name(memory_id) for memory_id in self.memory_ids] or [STANDING_NAME]


_ORDERS = Table("revocations", Order)


class Revocations:
    def __init__(self, records: Records) -> None:
        self._records = records

    async def check_room(self, tenant: str, order: Order) -> None:
        for standing in await self._records.read(tenant, STANDINGS, order.places):
            _with(order.revocation, standing)

    async def impose(self, tenant: str, order: Order) -> None:
        # Described first, so that whatever part of it takes effect can be listed and undone.
        await self._records.update(tenant, _ORDERS, {order.revocation.id: lambda _: order})
        await self._change(tenant, order, lambda standing: _with(order.revocation, standing))

    async def lift(self, tenant: str, order: Order) -> None:
        await self._change(tenant, order, lambda standing: _without(order.revocation, standing))
        await self._records.update(tenant, _ORDERS, {order.revocation.id: lambda _: None})

    async def find(self, tenant: str, revocation_id: str) -> Order:
        (order,) = await self._records.read(tenant, _ORDERS, [revocation_id])
        if order is None:
            raise NotFoundError(
                f"no revocation has the id {revocation_id[:64]!r}; see `memsieve revocations list`"
            )
        return order

    async def orders(self, tenant: str) -> list[Order]:
        found = {name: one async for page in self._records.scan(tenant, _ORDERS) for name, one in page}
        return sorted(found.values(), key=lambda order: order.at)

    async def in_force(self, tenant: str, order: Order) -> bool:
        standings = await self._records.read(tenant, STANDINGS, order.places)
        return all(one is not None and order.revocation in one.revocations for one in standings)

    async def on_record(
        self, tenant: str, upstreams: Sequence[str], memory_ids: Sequence[str] = ()
    ) -> AsyncIterator[list[tuple[str, str, Record]]]:
        """Pages of upstream, id and record: those of `memory_ids`, or else all."""
        if not memory_ids:
            async for page in self._records.scan(tenant, MEMORIES, "m:"):
                yield [(*_upstream_and_id(name), record) for name, record in page]
            return
        for upstream in upstreams:
            names = [record_name(upstream, "", memory_id) for memory_id in memory_ids]
            found = zip(memory_ids, await self._records.read(tenant, MEMORIES, names), strict=True)
            yield [(upstream, memory_id, record) for memory_id, record in found if record is not None]

    async def _change(
        self, tenant: str, order: Order, change: Callable[[Standing | None], Standing | None]
    ) -> None:
        await self._records.update(tenant, STANDINGS, dict.fromkeys(order.places, change))


def _with(revocation: Revocation, standing: Standing | None) -> Standing:
    standing = standing or NO_STANDING
    if revocation in standing.revocations:
        return standing
    if len(standing.revocations) >= MOST_STANDING:
        raise CallerError(
            f"{MOST_STANDING} revocations of this kind are in force already; undo some, or revoke by id",
            code="limit_exceeded",
        )
    return replace(standing, revocations=(*standing.revocations, revocation))


def _without(revocation: Revocation, standing: Standing | None) -> Standing | None:
    standing = standing or NO_STANDING
    standing = replace(standing, revocations=tuple(one for one in standing.revocations if one != revocation))
    return None if standing == NO_STANDING else standing


def _upstream_and_id(name: str) -> tuple[str, str]:
    _, upstream, length, rest = name.split(":", 3)
    return upstream, rest[int(length) + 1 :]
