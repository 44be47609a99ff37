"""Which texts were delivered, and with what trust, so that a copy written back can be known for one."""

from collections.abc import Sequence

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

Noted = dict[tuple[str, str], tuple[object, ...]]


class Sightings:
    def __init__(self, store: Store, records: Records, keys: Keys) -> None:
        self._store = store
        self._records = records
        self._keys = keys
        self._noted: Noted = {}
        self._renew_at = 0.0

    def notes_of(
        self, tenant: str, delivered: Sequence[Judgement], now: float
    ) -> tuple[dict[str, bytes], Noted]:
        """The notes to store with the ledger entry, and what to pass to `stored` afterwards."""
        if now > self._renew_at or len(self._noted) > _NOTED_KEPT:
            self._noted.clear()
            self._renew_at = now + _RENEW_SECONDS
        notes: dict[str, bytes] = {}
        noted: Noted = {}
        for judgement in delivered:
            facts = judgement.facts
            key = tenant, judgement.binding
            state = judgement.decision.verdict, facts.source_trust, facts.lifecycle_hint, judgement.born_at
            if self._noted.get(key) != state:
                noted[key] = state
                name = self._name(facts.user_id, facts.text)
                notes[name] = self._records.seal(
                    tenant, _NOTES, name, Sighting(facts.id, as_delivered(judgement))
                )
        return notes, noted

    def stored(self, noted: Noted) -> None:
        self._noted.update(noted)

    async def originals(
        self, tenant: str, user_id: str | None, texts: Sequence[str]
    ) -> list[Sighting | None]:
        """For each text, how it was last delivered as this user's memory, or else as nobody's."""
        names = [self._name(owner, text) for text in texts for owner in (user_id, None)]
        values = await self._store.get_notes(tenant, names) if names else []
        found = [
            self._records.open(tenant, _NOTES, name, value) for name, value in zip(names, values, strict=True)
        ]
        return [own or shared for own, shared in zip(found[::2], found[1::2], strict=True)]

    def _name(self, user_id: str | None, text: str) -> str:
        # A model that repeats a memory often changes its case or its last full stop.
        wording = " ".join(text.casefold().split()).strip("\"'. ")
        return self._keys.digest(f"{user_id or ''}\0{wording}")
