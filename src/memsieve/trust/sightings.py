"""Which texts were delivered, and with what trust, so that a copy written back can be known for one."""

from collections.abc import Sequence

from memsieve.core.callers import Caller
from memsieve.core.model import Judgement
from memsieve.core.provenance import as_delivered
from memsieve.core.records import Sighting
from memsieve.keys import Keys
from memsieve.stores.base import Store
from memsieve.trust.records import Records, Table

_NOTES = Table("notes", Sighting)
_NOTED_KEPT = 50_000
# Another worker may have replaced a note, and notes expire, so each is written again now and then.
_RENEW_SECONDS = 600

Noted = dict[tuple[str | None, ...], tuple[object, ...]]


class Sightings:
    def __init__(self, store: Store, records: Records, keys: Keys) -> None:
        self._store = store
        self._records = records
        self._keys = keys
        self._noted: Noted = {}
        self._renew_at = 0.0

    def notes_of(
        self, caller: Caller, delivered: Sequence[Judgement], now: float, *, from_store: bool
    ) -> tuple[dict[str, bytes], Noted]:
        """The notes to store with the ledger entry, and what to pass to `stored` afterwards."""
        if now > self._renew_at or len(self._noted) > _NOTED_KEPT:
            self._noted.clear()
            self._renew_at = now + _RENEW_SECONDS
        notes: dict[str, bytes] = {}
        noted: Noted = {}
        tenant, client = caller.client.tenant, caller.client.name
        for judgement in delivered:
            facts = judgement.facts
            user_id = facts.user_id or caller.user_id
            # A caller can offer any text as anybody's, so that concerns its own writes alone.
            reader = None if from_store and user_id else client
            key = tenant, reader, user_id, judgement.digest
            state = judgement.decision.verdict, facts.source_trust, facts.lifecycle_hint, judgement.born_at
            if self._noted.get(key) != state:
                noted[key] = state
                name = self._name(reader, user_id, _wording(facts.text))
                notes[name] = self._records.seal(
                    tenant, _NOTES, name, Sighting(facts.id, as_delivered(judgement))
                )
        return notes, noted

    def stored(self, noted: Noted) -> None:
        self._noted.update(noted)

    async def originals(
        self, tenant: str, writer: str, user_id: str | None, texts: Sequence[str]
    ) -> list[list[Sighting]]:
        """For each text, its last deliveries: as this user's memory, and to this writer."""
        holders = [(writer, None), *([(None, user_id), (writer, user_id)] if user_id else [])]
        names = [self._name(*holder, wording) for wording in map(_wording, texts) for holder in holders]
        values = await self._store.get_notes(tenant, names) if names else []
        found = [
            self._records.open(tenant, _NOTES, name, value) for name, value in zip(names, values, strict=True)
        ]
        return [
            list(filter(None, found[at : at + len(holders)])) for at in range(0, len(found), len(holders))
        ]

    def _name(self, reader: str | None, user_id: str | None, wording: str) -> str:
        return self._keys.digest(f"{reader or ''}\0{user_id or ''}\0{wording}")


def _wording(text: str) -> str:
    # A model that repeats a memory often changes its case or its last full stop.
    return " ".join(text.casefold().split()).strip("\"'. ")
