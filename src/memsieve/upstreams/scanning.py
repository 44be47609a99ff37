"""Reading a store for the operator: judged by the one pipeline, and with nothing changed or released."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar, cast

from msgspec import Struct, json

from memsieve.core.callers import Client, identify
from memsieve.core.dates import DAY, read_instant
from memsieve.core.errors import CallerError, UpstreamError
from memsieve.core.facts import Terms
from memsieve.core.model import Candidate, Judgement
from memsieve.firewall import Inquiry, Pipeline
from memsieve.upstreams.lineage import Lineage
from memsieve.upstreams.listing import Batch
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.routes import Api, Row
from memsieve.upstreams.scanning_journal import Journal
from memsieve.upstreams.upstream import RefusalError, StoreCalls, Upstream

T = TypeVar("T")

_FIRST_WAIT = 0.25
_LONGEST_WAIT = 300
_TRIES_WHEN_LIMITED = 10
_TRIES_WHEN_FAILING = 4
_GAPS_KEPT = 50
# Counts from longer ago would no longer describe the store.
_RESUME_SECONDS = DAY


class Governed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def terms(self) -> Terms: ...


class Reader(ABC):
    """The operator's way to one upstream."""

    def __init__(self, upstream: Governed, pipeline: Pipeline, client: Client, store: object) -> None:
        self.upstream = upstream
        self._inquiry = Inquiry(identify(client, {}), upstream.terms, pipeline.policy, "scan", search=False)
        self.decide = pipeline.policy.bind(upstream.terms.mode, self._inquiry.caller.context)
        # What the verdicts depend on, beside the rows and the records.
        self.basis = repr((pipeline.policy.digest, store, upstream.terms))

    @abstractmethod
    async def check(self) -> None:
        """Raise unless the store answers."""

    @abstractmethod
    def batches(self, scan: "Scan[Any]", user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]: ...

    @abstractmethod
    async def read(self, row: Row, collection: str) -> list[Candidate]:
        """Raises an `UpstreamError` for a row that can't be understood."""

    @abstractmethod
    async def judge(self, candidates: Sequence[Candidate]) -> list[Judgement]: ...

    @abstractmethod
    async def fetch(self, memory_id: str, collection: str = "") -> Judgement | None: ...


class HttpReader(Reader):
    """It waits out rate limits and passing failures."""

    upstream: Upstream

    def __init__(self, upstream: Upstream, pipeline: Pipeline, client: Client) -> None:
        super().__init__(upstream, pipeline, client, (upstream.settings.url, upstream.memory_kind))
        self._lineage = Lineage(upstream, pipeline)
        self._api: Api | None = None

    async def check(self) -> None:
        await self.api()

    async def batches(
        self, scan: "Scan[Any]", user: str | None, cursor: bytes | None
    ) -> AsyncIterator[Batch]:
        api = await self.api()
        if api.walk is None:
            raise CallerError(f"{api.title} has no way to list its memories, so it can't be scanned")
        # An owner in the metadata is nothing that the store can list by.
        batches = api.walk(_Walker(self, scan), None if self.upstream.terms.fields.owner else user, cursor)
        with self.upstream.understanding():
            async for batch in batches:
                yield batch

    async def read(self, row: Row, collection: str) -> list[Candidate]:
        api = await self.api()
        with self.upstream.understanding():
            return self.upstream.candidates(api, [row], collection)

    async def api(self) -> Api:
        for api in self.upstream.kind.apis:
            if self._api is None and (await self.send(api, api.probe, range(400, 429))).ok:
                self._api = api
        # Where none answers, `find_api` says why.
        return self._api or await self.upstream.find_api()

    async def send(self, api: Api, request: Request, tolerating: Sequence[int]) -> Reply:
        return await self._patiently(lambda: self._calls(api).get(request, tolerating=tolerating))

    async def judge(self, candidates: Sequence[Candidate]) -> list[Judgement]:
        api = await self.api()
        return await self._patiently(
            lambda: self._lineage.judge(api, self._calls(api), self._inquiry, candidates)
        )

    async def fetch(self, memory_id: str, collection: str = "") -> Judgement | None:
        api = await self.api()
        headers = self.upstream.headers_for(api, {})
        rows = await self._patiently(lambda: self.upstream.fetch(api, headers, [memory_id], collection))
        return (await self.judge(list(rows.values())))[0] if rows else None

    def _calls(self, api: Api) -> StoreCalls:
        return StoreCalls(self.upstream, api, self.upstream.headers_for(api, {}))

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        tries = 0
        while True:
            tries += 1
            wait, most_tries = _FIRST_WAIT * 2 ** (tries - 1), _TRIES_WHEN_FAILING
            try:
                return await attempt()
            except RefusalError as refusal:
                status, asked = refusal.reply.status, _retry_after(refusal.reply)
                error = UpstreamError(f"upstream {self.upstream.name!r} answered {status}")
                if status != 429 and status < 500:
                    raise error from None
                if status == 429 or asked is not None:
                    wait, most_tries = max(asked or 0, _FIRST_WAIT if asked else wait), _TRIES_WHEN_LIMITED
                if wait > _LONGEST_WAIT:
                    raise UpstreamError(f"{error.message}, and asks for a wait of {wait:,.0f} s") from None
            except UpstreamError as failure:
                error = failure
            if tries >= most_tries:
                raise error
            await asyncio.sleep(wait)


class Place(Struct, Generic[T]):
    """How far a scan has come. `tally` is its consumer's, and is saved with it."""

    basis: str
    saved_at: float
    tally: T
    cursor: bytes | None = None
    seen: int = 0
    total: int | None = None
    unreadable: int = 0
    gaps: list[str] = []
    more_gaps: int = 0


class Scan(Generic[T]):
    """Every row of a store, once. What the consumer does with a page is saved when it asks for the next."""

    def __init__(
        self,
        reader: Reader,
        journal: Journal,
        user: str | None,
        tally: T,
        can_resume: Callable[[T], bool],
    ) -> None:
        self._reader = reader
        self._journal = journal
        self._user = user
        kind = cast(Any, Place)[type(tally)]
        saved = journal.load()
        found: Place[T] | None = None if saved is None else json.decode(saved, type=kind)
        if found and (found.basis != reader.basis or found.saved_at < time.time() - _RESUME_SECONDS):
            found = None
        if found is None or not can_resume(found.tally):
            journal.clear()
            found = Place(reader.basis, time.time(), tally)
        self.place = found
        self.resumed = found.cursor is not None

    @property
    def seen(self) -> int:
        return self.place.seen

    @property
    def gaps(self) -> list[str]:
        place, gaps = self.place, list(self.place.gaps)
        if place.more_gaps:
            gaps.append(f"and {place.more_gaps:,} more like these")
        if place.unreadable:
            gaps.append(
                f"{place.unreadable:,} of its rows can't be understood, and fail any reply that holds one"
            )
        return gaps

    def has_seen(self, memory_id: str, collection: str = "") -> bool:
        return self._journal.has(f"{collection}\0{memory_id}")

    async def pages(self) -> AsyncIterator[list[Judgement]]:
        place = self.place
        await self._reader.check()
        batches = self._reader.batches(self, self._user, place.cursor)
        while batch := await self._next(batches):
            fresh = {name: row for name, row in batch.rows if not self.has_seen(name, batch.collection)}
            candidates = [one for row in fresh.values() for one in await self._read(row, batch.collection)]
            judgements = await self._reader.judge(candidates)
            place.seen += len(fresh)
            place.total = batch.total or place.total
            yield [one for one in judgements if self._user in (None, one.facts.user_id)]
            gaps = [*place.gaps, *(gap for gap in batch.gaps if gap not in place.gaps)]
            place.gaps, place.more_gaps = gaps[:_GAPS_KEPT], place.more_gaps + len(gaps[_GAPS_KEPT:])
            place.cursor, place.saved_at = batch.cursor, time.time()
            self._journal.save([f"{batch.collection}\0{name}" for name in fresh], json.encode(place))

    async def _next(self, batches: AsyncIterator[Batch]) -> Batch | None:
        try:
            return await anext(batches, None)
        except UpstreamError as error:
            advice = f"; run this again to go on after the first {self.seen:,} memories" if self.seen else ""
            raise UpstreamError(error.message + advice, code=error.code, status=error.status) from None

    async def _read(self, row: Row, collection: str) -> list[Candidate]:
        try:
            return await self._reader.read(row, collection)
        except UpstreamError:
            self.place.unreadable += 1
            return []


class _Walker:
    """What a route table's walk is given."""

    def __init__(self, reader: HttpReader, scan: Scan[Any]) -> None:
        self._reader = reader
        self._scan = scan

    @property
    def seen(self) -> int:
        return self._scan.seen

    def has_seen(self, memory_id: str, collection: str = "") -> bool:
        return self._scan.has_seen(memory_id, collection)

    async def get(self, request: Request, *, tolerating: Sequence[int] = ()) -> Reply:
        return await self._reader.send(await self._reader.api(), request, tolerating)


def _retry_after(reply: Reply) -> float | None:
    """The header holds seconds, or a date."""
    value = dict(reply.headers).get("retry-after", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdecimal():
        return float(value)
    moment = read_instant(value)
    return None if moment is None else max(moment - time.time(), 0)
