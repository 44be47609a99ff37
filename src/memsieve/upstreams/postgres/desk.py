"""One session's way to the pipeline and the records. The session asks, and its shell awaits."""

from collections.abc import Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from memsieve.config.settings import Limits, UpstreamSettings
from memsieve.config.terms import terms_of
from memsieve.core.callers import Caller, Client, Permitted, identify
from memsieve.core.claims import Claims
from memsieve.core.entries import Enforcement
from memsieve.core.errors import ForbiddenError
from memsieve.core.facts import is_foreign
from memsieve.core.model import Candidate, Judgement
from memsieve.firewall import Inquiry, Pipeline
from memsieve.trust.books import Books
from memsieve.trust.commits import Change, Commit, Emptied, NewText, Written, stage
from memsieve.upstreams.exchange import is_bound
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.plans import CONTEXT_SETTINGS, TRACE_SETTING, Plan
from memsieve.upstreams.postgres.sources import Source

_CONTEXT = msgspec.json.Decoder(list[str | None])
_LONGEST_NAME = 256
_IDS_IN_AN_EVENT = 1000


class Desk:
    def __init__(
        self,
        name: str,
        settings: UpstreamSettings,
        limits: Limits,
        pipeline: Pipeline,
        books: Books,
        client: Client,
    ) -> None:
        self.limits = limits
        self.terms = terms_of(name, settings)
        self._enforcement: Enforcement = settings.enforcement
        if settings.enforcement == "enforce" and "unfiltered" in client.permissions:
            self._enforcement = "unfiltered"
        self.enforces = self._enforcement == "enforce"
        self.is_shadow = self._enforcement == "shadow"
        self.confirms_bulk_deletes = settings.confirm_bulk_delete and not self.is_shadow
        # Of the session's latest ledger entry.
        self.trace_id = ""
        self._client = client
        self._pipeline = pipeline
        self._books = books
        # Rows that a bound key may read because they are shared are still not its own to change.
        self._own_terms = replace(self.terms, shared=False)

    @property
    def trace_status(self) -> bytes:
        return wire.message(b"S", f"{TRACE_SETTING}\0{self.trace_id}\0".encode())

    def require(self, permission: str) -> None:
        if permission != "read" or "unfiltered" not in self._client.permissions:
            self._client.require(permission)

    def admit(self, plan: Plan) -> None:
        """Raise unless this client may send it. A refused statement that is admitted goes unjudged."""
        if plan.refusal is not None:
            waived = self.is_shadow or (self._enforcement == "unfiltered" and plan.permissions == ("read",))
            if not waived or plan.refusal.sqlstate != "42501" or is_bound(self._client):
                # A plan outlives its session, and an error that is raised would keep the session's frames.
                raise SqlError(plan.refusal.sqlstate, plan.refusal.message, plan.refusal.hint)
        for permission in plan.permissions:
            self.require(permission)
        if plan.spans_owners and is_bound(self._client):
            raise ForbiddenError("this statement can reach every owner's rows, and this key is bound to one")

    def require_own(self, caller: Caller, claims: Claims) -> None:
        if is_foreign(claims.user_id, claims, claims.labels.scope, caller, self._own_terms):
            raise ForbiddenError(
                "this changes a row that has no owner, or one that this caller may not write for"
            )

    def inquiry(
        self,
        verb: str,
        source: Source,
        settings: bytes | None,
        users: Permitted = None,
        *,
        search: bool = False,
    ) -> Inquiry:
        """`settings` is the hidden column that holds what the session says of its caller."""
        endpoint = str(source)
        context = {"request": {"method": verb, "endpoint": endpoint}}
        for (name, (group, key)), value in zip(
            CONTEXT_SETTINGS.items(), _CONTEXT.decode(settings or b"[]"), strict=False
        ):
            if value and value.strip():
                if len(value) > _LONGEST_NAME:
                    raise SqlError("22023", f"memsieve.{name} may hold {_LONGEST_NAME} characters")
                context.setdefault(group, {})[key] = value.strip()
        caller, policy = identify(self._client, context, users), self._pipeline.policy
        return Inquiry(caller, self.terms, policy, f"{verb} {endpoint}", "", search, self._enforcement)

    async def govern(
        self, inquiry: Inquiry, candidates: Sequence[Candidate], want: int | None, last: bool
    ) -> list[Judgement] | None:
        """Judge and record. `None` if fewer than `want` can be delivered, and it isn't the `last` try."""
        judgements = await self._pipeline.judge(inquiry, candidates, want)
        if not last and sum(one.delivered != "none" for one in judgements) != want:
            return None
        self.trace_id = (await self._pipeline.release(inquiry, judgements)).trace_id
        return judgements

    async def govern_repeated(
        self,
        inquiry: Inquiry,
        candidates: Sequence[Candidate],
        places: Sequence[int],
        want: int | None,
        last: bool,
    ) -> list[Judgement] | None:
        """As `govern`, where a join repeats memories: `places` has each row's among the candidates."""
        judgements = await self._pipeline.judge(inquiry, candidates)
        delivered = [at for at, place in enumerate(places) if judgements[place].delivered != "none"]
        if want is not None and len(delivered) >= want:
            places = places[: delivered[want - 1] + 1]
        elif not last:
            return None
        self.trace_id = (await self._pipeline.release(inquiry, judgements[: max(places) + 1])).trace_id
        return [judgements[place] for place in places]

    async def withholds(self, inquiry: Inquiry, candidates: Sequence[Candidate]) -> bool:
        judgements = await self._pipeline.judge(inquiry, candidates)
        return any(one.delivered not in ("full", "marked") for one in judgements)

    async def record(self, action: str, route: str, **details: object) -> None:
        details = {"upstream": self.terms.upstream, "route": route, **details}
        self.trace_id = await self._pipeline.record_event(self._client, action, details)

    async def pass_unjudged(self, route: str, allowed: Sequence[str]) -> None:
        await self.record("passed_unjudged", route, enforcement=self._enforcement, allowed=list(allowed))

    async def confirm(self, route: str, subject: dict[str, object], request: str = "") -> None:
        subject = {"upstream": self.terms.upstream, "route": route, **subject}
        await self._books.confirmations.require(self._client, repr(subject) + request, subject)

    async def stage(self, texts: Sequence[NewText]) -> list[Written]:
        return await stage(self._books, self._client, self.terms.upstream, texts)

    async def announce(self, changes: Sequence[Change]) -> Commit:
        """A change that can't be recorded isn't committed."""
        ordered = sorted(changes, key=lambda change: (change.action, change.collection))
        for (action, collection), group in groupby(
            ordered, lambda change: (change.action, change.collection)
        ):
            memory_ids = [change.memory_id for change in group if not isinstance(change, Emptied)]
            for start in range(0, len(memory_ids), _IDS_IN_AN_EVENT):
                await self.record(
                    action, f"COMMIT {collection}", memory_ids=memory_ids[start : start + _IDS_IN_AN_EVENT]
                )
        commit = Commit(self._books, self._client, self.terms.upstream, changes)
        await commit.prepare()
        return commit
