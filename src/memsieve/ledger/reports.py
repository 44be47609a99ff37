"""What the ledger's tools answer."""

from typing import Literal

from msgspec import Struct

from memsieve.core.entries import Enforcement, Entry
from memsieve.core.model import Delivery, Verdict

Damage = Literal[
    "edited", "inserted", "removed", "reordered", "cut", "missing_writer", "rollback", "checkpoint"
]


class Finding(Struct, omit_defaults=True):
    kind: Damage
    message: str
    # Of the entry itself; for a removed one, of the entry that followed it.
    trace_id: str | None = None
    position: str | None = None


class Report(Struct):
    tenant: str
    ok: bool
    entries: int
    # Entries that retention has dropped.
    trimmed: int
    # Entries after the last checkpoint. Their tags were checked.
    unsigned: int
    # `findings` holds the first few hundred.
    problems: int
    findings: list[Finding]
    notes: list[str]


class Explanation(Struct):
    entry: Entry
    # Whether the entry's tag is right.
    intact: bool
    prompt_text: str | None


class Exposure(Struct):
    trace_id: str
    at: float
    client: str
    upstream: str | None
    route: str
    run_id: str | None
    agent_id: str | None
    user_id: str | None
    enforcement: Enforcement
    verdict: Verdict
    delivered: Delivery
    in_prompt: bool
    digest: str
    intact: bool


class Exposures(Struct):
    memory_id: str
    # Newest first.
    exposures: list[Exposure]
    next_cursor: str | None
    # Retention has dropped entries up to this time, so earlier exposures are unknown.
    dropped_until: float | None
    # Entries that may have given it out, and can't be read.
    unreadable: int


class Example(Struct):
    trace_id: str
    memory_id: str


class Change(Struct):
    was: Verdict
    # `None` where the ledger doesn't keep what the rule reads.
    becomes: Verdict | None
    # The new first reason, or the first rule that can't be replayed.
    rule: str
    count: int = 0
    examples: list[Example] = []


class Replays(Struct):
    retrievals: int = 0
    verdicts: int = 0
    flipped: int = 0
    not_replayable: int = 0
    # Entries that were left out, since they are not as memsieve wrote them.
    damaged: int = 0
    changes: list[Change] = []


class Move(Struct):
    tenant: str
    entries: int
    values: int
    # Names that Redis already held with another value, which stays.
    conflicts: int
    # Whether Redis already had a ledger, so that the entries were chained anew behind it.
    rechained: bool
    intact_before: bool
    intact_after: bool


class Migration(Struct):
    tenants: list[Move]
    backup: str | None
