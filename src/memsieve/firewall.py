"""The one pipeline behind every door: bound, look up, decide, record, release."""

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from memsieve.config.settings import Settings
from memsieve.core.callers import Caller, Client
from memsieve.core.claims import read_claims
from memsieve.core.entries import Admission, Enforcement, Event, Prompt, Retrieval
from memsieve.core.errors import LimitError
from memsieve.core.facts import Terms
from memsieve.core.judge import delivery_in_prompt, judge
from memsieve.core.model import Candidate, Judgement
from memsieve.core.policy import Policy
from memsieve.core.prompts import BUDGETS, render_prompt
from memsieve.core.veil import Veil
from memsieve.examiner import Examiner
from memsieve.keys import Keys
from memsieve.outdating import Outdating
from memsieve.outdating.notes import Notebook
from memsieve.outdating.readings import Readings
from memsieve.outdating.writes import WrittenFacts
from memsieve.stores.base import Store
from memsieve.telemetry.visits import current_traceparent
from memsieve.trust.books import Books

CheckSources = Callable[[Client, Sequence[Candidate]], Awaitable[dict[int, tuple[str, ...]]]]


class Inquiry(Struct, gc=False):
    """One retrieval, as far as it is known before its candidates are."""

    caller: Caller
    terms: Terms
    # Held from the start, so that a reload can't split a retrieval between two policies.
    policy: Policy
    route: str
    query: str = ""
    # A search drops what is withheld, and its twins. Any other read keeps a placeholder.
    search: bool = True
    enforcement: Enforcement = "enforce"
    # Whether the prompt is all that the caller gets.
    prompt_only: bool = False
    style: Literal["compact_agent", "standard"] = "compact_agent"
    budget: int = BUDGETS["balanced"]


class Release(NamedTuple):
    trace_id: str
    prompt_text: str


class Pipeline:
    def __init__(self, store: Store, books: Books, keys: Keys, settings: Settings, policy: Policy) -> None:
        self.policy = policy
        self.veil = Veil(keys.digest)
        # Told of each retrieval once it is on the ledger. They must be quick.
        self.observers: list[Callable[[Inquiry, Sequence[Judgement]], None]] = []
        # Set where resolvers are configured.
        self.check_sources: CheckSources | None = None
        self._store = store
        self._records = books.records
        self._sightings = books.sightings
        self._keys = keys
        self._limits = settings.limits
        self._examiner = Examiner(keys.digest, settings.limits.text_chars)
        notebook, readings = Notebook(books.facts, keys.digest), Readings(keys.digest, settings.updates)
        self._outdating = Outdating(notebook, readings, books.records)
        books.attestations.onlooker = WrittenFacts(
            notebook, readings, books.records, self._examiner.examine, lambda: self.policy, settings
        )

    async def judge(
        self, inquiry: Inquiry, candidates: Sequence[Candidate], want: int | None = None
    ) -> list[Judgement]:
        """Decide, and note new facts. Nothing that this returns may leave before `release` has returned."""
        if len(candidates) > self._limits.candidates:
            raise LimitError(
                f"{len(candidates):,} candidates are more than the {self._limits.candidates:,} "
                "that `limits.candidates` allows"
            )
        caller, terms = inquiry.caller, inquiry.terms
        rows = [(candidate, read_claims(candidate, terms.fields)) for candidate in candidates]
        told = inquiry.prompt_only or not terms.upstream
        recall = self._outdating.recall(caller, terms, rows, told, time.time())
        known = await self._records.look_up(
            caller.client.tenant, terms.upstream, recall.rows_to_look_up(), recall.epochs
        )
        if self.check_sources is not None:
            for position, flags in (await self.check_sources(caller.client, candidates)).items():
                known[position].flags = flags
        decide, now = inquiry.policy.bind(terms.mode, caller.context), time.time()

        def judge_from(start: int, want: int | None) -> list[Judgement]:
            found = zip(rows[start:], known[start : len(rows)], strict=True)
            return judge(
                ((candidate, claims, one) for (candidate, claims), one in found),
                self._examiner.examine,
                decide,
                caller,
                terms,
                now,
                search=inquiry.search,
                want=want,
            )

        return await self._outdating.review(recall, known, judge_from, decide, inquiry.search, want)

    async def release(self, inquiry: Inquiry, judgements: Sequence[Judgement]) -> Release:
        """Store the ledger entry and the prompt. If this raises, the caller gets no memory."""
        now, caller = time.time(), inquiry.caller
        tenant, trace_id = caller.client.tenant, _new_trace_id(now)
        prompt_text = render_prompt(
            judgements, query=inquiry.query, style=inquiry.style, budget=inquiry.budget
        )
        if inquiry.prompt_only:
            delivery_in_prompt(judgements)
        read_out = [judgement for judgement in judgements if _may_come_back(judgement, inquiry)]
        notes, noted = self._sightings.notes_of(caller, read_out, now, from_store=not inquiry.prompt_only)
        if inquiry.enforcement != "enforce":
            for judgement in judgements:
                judgement.delivered = "full"
        entry = Retrieval(
            trace_id,
            now,
            caller.client.name,
            inquiry.route,
            inquiry.terms.mode,
            inquiry.policy.digest,
            inquiry.enforcement,
            [self._admission(judgement) for judgement in judgements],
            inquiry.terms.upstream or None,
            self._keys.digest(inquiry.query) if inquiry.query else None,
            caller.run_id,
            caller.agent_id,
            caller.user_id,
            self.veil(caller.context),
            traceparent=current_traceparent(),
        )
        await self._store.append(tenant, entry, Prompt(trace_id, now, prompt_text, caller.run_id), notes)
        self._sightings.stored(noted)
        for observer in self.observers:
            observer(inquiry, judgements)
        return Release(trace_id, prompt_text)

    async def record_event(self, client: Client, action: str, details: dict[str, Any]) -> str:
        now = time.time()
        event = Event(_new_trace_id(now), now, client.name, action, details, current_traceparent())
        await self._store.append(client.tenant, event)
        return event.trace_id

    def _admission(self, judgement: Judgement) -> Admission:
        facts, decision = judgement.facts, judgement.decision
        return Admission(
            facts.id,
            judgement.digest,
            decision.verdict,
            decision.reasons,
            judgement.delivered,
            self.veil.facts(facts),
            judgement.in_prompt,
            None if decision.matched == decision.reasons else decision.matched,
            decision.shadow,
            decision.failed,
            judgement.candidate.collection,
        )


def _may_come_back(judgement: Judgement, inquiry: Inquiry) -> bool:
    """Whether a write of this text is to be taken for a copy. One of a past or a retired text is news."""
    if judgement.candidate.earlier:
        return False
    if judgement.delivered == "full" or judgement.delivered == "marked":
        return True
    if inquiry.enforcement != "enforce" and judgement.facts.source_trust == "untrusted":
        return True
    return judgement.in_prompt and judgement.decision.verdict == "inspect_before_use"


def _new_trace_id(now: float) -> str:
    return f"{int(now * 1000):012x}{os.urandom(10).hex()}"
