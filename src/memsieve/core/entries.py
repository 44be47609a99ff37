"""What the ledger and the prompt stream hold. This is a stored format: add fields, never change them.

A ledger entry has ids, keyed digests and verdicts. It never has memory text, query text or credentials.
"""

from typing import Any, Literal

from msgspec import Struct

from memsieve.core.model import Delivery, MemoryFacts, Mode, Verdict

Enforcement = Literal["enforce", "shadow", "unfiltered"]


class Admission(Struct, omit_defaults=True, gc=False):
    """One candidate of a retrieval."""

    memory_id: str
    digest: str
    verdict: Verdict
    reasons: tuple[str, ...]
    delivered: Delivery
    # The rules' input, with no text, and and with a writer's own words veiled (see `veil`).
    facts: MemoryFacts
    in_prompt: bool = False
    # Every active rule that matched; left out when that is the same as `reasons`.
    matched: tuple[str, ...] | None = None
    shadow: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    collection: str = ""


class Retrieval(Struct, tag_field="type", tag="retrieval", omit_defaults=True, gc=False):
    trace_id: str
    at: float
    client: str
    # The operation, such as `govern` or `POST /v3/memories/search/`. Never a path with ids in it.
    route: str
    mode: Mode
    policy: str
    enforcement: Enforcement
    admissions: list[Admission]
    upstream: str | None = None
    query_digest: str | None = None
    run_id: str | None = None
    agent_id: str | None = None
    user_id: str | None = None
    # The caller's context as the rules saw it, veiled.
    context: dict[str, Any] = {}
    # The request's W3C `traceparent`, if it had a valid one.
    traceparent: str | None = None


class Event(Struct, tag_field="type", tag="event", omit_defaults=True, gc=False):
    """Anything else worth accounting for: a write, an operator's action, a change of policy."""

    trace_id: str
    at: float
    client: str
    action: str
    details: dict[str, Any] = {}
    traceparent: str | None = None


Entry = Retrieval | Event


class Prompt(Struct, gc=False):
    trace_id: str
    at: float
    prompt_text: str
    run_id: str | None = None
