"""The keepers of records, over one store."""

from memsieve.keys import Keys
from memsieve.stores.base import Store
from memsieve.trust.attestations import Attestations
from memsieve.trust.baselines import Baselines
from memsieve.trust.confirmations import Confirmations
from memsieve.trust.fact_index import FactIndex, ForgettingTombstones
from memsieve.trust.overwrites import Overwrites
from memsieve.trust.records import Records
from memsieve.trust.review import ReviewQueue
from memsieve.trust.revocations import Revocations
from memsieve.trust.sightings import Sightings


class Books:
    def __init__(self, store: Store, keys: Keys) -> None:
        self.records = Records(store, keys)
        self.sightings = Sightings(store, self.records, keys)
        self.attestations = Attestations(self.records, self.sightings, keys)
        self.facts = FactIndex(self.records, store.retention.facts)
        self.overwrites = Overwrites(self.records, self.attestations, keys)
        self.review = ReviewQueue(store, self.records)
        self.tombstones = ForgettingTombstones(self.records, self.review)
        self.revocations = Revocations(self.records)
        self.baselines = Baselines(self.records)
        self.confirmations = Confirmations(self.records, keys)
