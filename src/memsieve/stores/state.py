"""A tenant's table `ledger`: how far its ledger is signed, indexed and trimmed. Every value is sealed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, json

from memsieve.core.chain import START
from memsieve.stores.checkpoints import Checkpoint
from memsieve.stores.index import checkpoint_name

if TYPE_CHECKING:
    from memsieve.stores.base import Store

TABLE = "ledger"
_STATE = "state"


class State(Struct):
    # Where the ledger was last trimmed, and how far it is signed.
    floor: Checkpoint
    head: Checkpoint
    key_number: int = 0
    # The segments that are kept, and where and when the last one ended.
    first_segment: int = 0
    next_segment: int = 0
    indexed: str = START
    indexed_ms: int = 0
    # Who last did the upkeep. Others leave it to them for a while, only to save work.
    keeper: str = ""
    kept_at: float = 0
    # When this value was found forged and was begun anew.
    forged_at: float | None = None
    # For each of the ledger's bounds, the widest that a server has, and when it last said so.
    bounds: dict[str, tuple[float, float]] = {}


class Conflict(Exception):
    """Another process changed the state first."""


class Book:
    """The state as it was read, and the means to replace exactly that."""

    def __init__(self, store: "Store", tenant: str) -> None:
        self.store = store
        self.tenant = tenant
        self.state = State(Checkpoint(tenant), Checkpoint(tenant))
        self.forged = False
        self._sealed: bytes | None = None

    @property
    def is_new(self) -> bool:
        return self._sealed is None

    async def load(self) -> "Book":
        [sealed] = await self.store.get(self.tenant, TABLE, [_STATE])
        if sealed != self._sealed:
            value = self._unseal(_STATE, sealed)
            blank = Checkpoint(self.tenant)
            self.state = json.decode(value, type=State) if value else State(blank, blank)
            self.forged = sealed is not None and value is None
            self._sealed = sealed
        return self

    async def save(self, values: Mapping[str, bytes | None] = {}, trim_through: str = START) -> None:
        sealed = self._seal(_STATE, json.encode(self.state))
        values = {name: None if value is None else self._seal(name, value) for name, value in values.items()}
        if not await self.store.commit(self.tenant, (_STATE, self._sealed, sealed), values, trim_through):
            raise Conflict
        self._sealed = sealed

    async def read(self, names: Sequence[str]) -> list[bytes | None]:
        """A forged value reads as a missing one."""
        values = await self.store.get(self.tenant, TABLE, names)
        return [self._unseal(name, value) for name, value in zip(names, values, strict=True)]

    async def segment_end(self, number: int) -> Checkpoint | None:
        [value] = await self.read([checkpoint_name(number)])
        return json.decode(value, type=Checkpoint) if value else None

    def _seal(self, name: str, value: bytes) -> bytes:
        return self.store.keys.seal(f"{TABLE}/{self.tenant}/{name}", value)

    def _unseal(self, name: str, sealed: bytes | None) -> bytes | None:
        return self.store.keys.unseal(f"{TABLE}/{self.tenant}/{name}", sealed) if sealed else None
