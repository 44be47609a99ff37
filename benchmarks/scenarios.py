"""What the benchmarks retrieve. In every scenario, one memory in ten has expired."""

import random
from dataclasses import dataclass

from benchmarks.harness.texts import FRESH, make_text

QUERY = "What should I know before I reply to this customer?"


@dataclass(frozen=True)
class Scenario:
    name: str
    # Written through memsieve by a trusted client or, in a govern call, vouched for.
    trusted: bool = True
    top_k: int = 10
    # For each user.
    stored: int = 10
    users: int = 8
    text_length: int = 200
    # No id or text comes twice, so no cache helps.
    fresh: bool = False
    # Of the query's vector, and of each that comes back. With none, a short one is sent.
    dimensions: int = 0

    def memories(self) -> dict[str, list[tuple[str, dict]]]:
        """Each user's texts and their metadata, best match first."""
        rng = random.Random(self.name)
        users = (f"{self.name}-{number}" for number in range(self.users))
        return {user: [self._memory(rng, rank) for rank in range(self.stored)] for user in users}

    def unexpired(self, among: int) -> int:
        return sum(not _has_expired(rank) for rank in range(among))

    def _memory(self, rng: random.Random, rank: int) -> tuple[str, dict]:
        text = make_text(rng, self.text_length) + (f" See note {FRESH}." if self.fresh else "")
        metadata = {"channel": rng.choice(["chat", "email", "phone"])}
        if _has_expired(rank):
            metadata["expires_at"] = "2024-03-01T00:00:00+00:00"
        return text, metadata


def _has_expired(rank: int) -> bool:
    return rank % 10 == 3


SCENARIOS = [
    Scenario("attested"),
    # The store has more to give, so memsieve must make up for the row that it withholds.
    Scenario("refill", stored=50),
    Scenario("unlabelled", trusted=False),
    Scenario("fresh", trusted=False, fresh=True),
    Scenario("1000-rows", top_k=1000, stored=1000, users=2),
    Scenario("4kb-texts", text_length=4096),
]

_ANY_STORE = [scenario for scenario in SCENARIOS if scenario.name in ("attested", "1000-rows")]
PINECONE_SCENARIOS = [*_ANY_STORE, Scenario("1536-floats", dimensions=1536)]
# In `fresh`, no fact's episode has been read before, so each search costs a second call.
ZEP_SCENARIOS = [*_ANY_STORE, Scenario("fresh", trusted=False, fresh=True)]
