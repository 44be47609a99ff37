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
