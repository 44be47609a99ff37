"""The operator's own connection to the database: for `init`, `doctor`, `scan`, `baseline` and `review`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import psycopg
from msgspec import Raw, json

from memsieve.config.postgres import database_of
from memsieve.config.settings import Limits, UpstreamSettings
from memsieve.config.terms import terms_of
from memsieve.core.callers import Client
from memsieve.core.errors import CallerError, UpstreamError
from memsieve.core.facts import Terms
from memsieve.core.model import Candidate, Judgement
from memsieve.firewall import Pipeline
from memsieve.upstreams.listing import Batch
from memsieve.upstreams.postgres.catalogue import LOOK_UP, SYSTEM_SCHEMAS, Catalogue, Function, Relation
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.syntax import quoted
from memsieve.upstreams.routes import Row
from memsieve.upstreams.scanning import Reader, Scan

Connection = psycopg.AsyncConnection[tuple[Any, ...]]

_PAGE = 500
_CELLS = json.Decoder(list[str | None])
_OWN_NAMES = b"""
    SELECT name::text FROM (
        SELECT relname, relnamespace FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm')
        UNION SELECT proname, pronamespace FROM pg_proc WHERE proretset
    ) AS found (name, namespace) JOIN pg_namespace n ON n.oid = namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'"""


class Survey(NamedTuple):
    catalogue: Catalogue
    # The database's own tables, views and set-returning functions.
    things: list[Relation | Function]


@asynccontextmanager
async def connected(settings: UpstreamSettings, limits: Limits) -> AsyncIterator[Connection]:
    options: dict[str, Any] = database_of(settings)._asdict()
    options |= {"dbname": options.pop("name"), "connect_timeout": max(round(limits.upstream_seconds), 2)}
    try:
        async with await Connection.connect(autocommit=True, client_encoding="UTF8", **options) as connection:
            await connection.execute("SET default_transaction_read_only = on")
            yield connection
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        if "no password supplied" in cause:
            message = "memsieve has no password for the database; name its variable with `api_key_env`"
            raise UpstreamError(message, code="upstream_key") from None
        raise UpstreamError(f"the database can't be read: {cause}") from None


async def survey(connection: Connection, settings: UpstreamSettings) -> Survey:
    catalogue, cursor = Catalogue(settings), psycopg.AsyncRawCursor(connection)
    names = sorted({name for (name,) in await (await cursor.execute(_OWN_NAMES)).fetchall()})
    while missing := catalogue.survey(names, 0)[0]:
        ((answer,),) = await (await cursor.execute(LOOK_UP, [json.encode(missing).decode()])).fetchall()
        catalogue.learn(missing, answer, 0)
    things: list[Relation | Function] = []
    for name in names:
        things += [one for one in catalogue.relations(name) if one.schema not in SYSTEM_SCHEMAS]
        things += [one for one in catalogue.functions(name) if not one.is_native]
    return Survey(catalogue, things)


class _Upstream(NamedTuple):
    name: str
    terms: Terms


class TableReader(Reader):
    """Each governed table, in the order of its ids. Partitions are read through their parents."""

    def __init__(
        self, name: str, settings: UpstreamSettings, limits: Limits, pipeline: Pipeline, client: Client
    ) -> None:
        upstream = _Upstream(name, terms_of(name, settings))
        super().__init__(upstream, pipeline, client, (settings.url, settings.memory_kind, settings.tables))
        self._settings = settings
        self._limits = limits
        self._pipeline = pipeline
        self._sources: dict[str, Source] | None = None
        self._gaps: list[str] = []

    async def check(self) -> None:
        await self._tables()

    async def batches(self, scan: Scan[Any], user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]:
        sources = await self._tables()
        first, after = json.decode(cursor) if cursor else ("", None)
        async with connected(self._settings, self._limits) as connection:
            for collection in sorted(name for name in sources if name >= first):
                after = after if collection == first else None
                while rows := await _select(connection, sources[collection], b">", after):
                    after = rows[-1][0]
                    found = [(cells[0], Raw(json.encode(cells))) for cells in rows]
                    yield Batch(found, json.encode((collection, after)), collection=collection)
        yield Batch([], json.encode((max(sources, default=""), after)), gaps=self._gaps)

    async def read(self, row: Row, collection: str) -> list[Candidate]:
        assert isinstance(row, Raw)
        return [self._candidate((await self._tables())[collection], _CELLS.decode(row))]

    async def judge(self, candidates: Sequence[Candidate]) -> list[Judgement]:
        judgements, most = [], self._limits.candidates
        for start in range(0, len(candidates), most):
            judgements += await self._pipeline.judge(self._inquiry, candidates[start : start + most])
        return judgements

    async def fetch(self, memory_id: str, collection: str = "") -> Judgement | None:
        sources = [one for name, one in (await self._tables()).items() if collection in ("", name)]
        found = []
        async with connected(self._settings, self._limits) as connection:
            for source in sources:
                # An id that can't be of this table's type isn't in it.
                with suppress(psycopg.DataError):
                    rows = await _select(connection, source, b"=", memory_id)
                    found += [self._candidate(source, cells) for cells in rows[:1]]
        if len(found) > 1:
            raise CallerError(f"several tables have this id: {', '.join(one.collection for one in found)}")
        return (await self.judge(found))[0] if found else None

    def _candidate(self, source: Source, cells: Sequence[str | None]) -> Candidate:
        return source.candidate([cell.encode() if cell else None for cell in cells], self._limits.nesting)

    async def _tables(self) -> dict[str, Source]:
        if self._sources is None:
            async with connected(self._settings, self._limits) as connection:
                catalogue, things = await survey(connection, self._settings)
            self._sources = {}
            for thing in things:
                try:
                    source = catalogue.source(thing)
                except SqlError as error:
                    self._gaps.append(error.message)
                    continue
                if source is None or str(source) != source.collection:
                    continue
                if isinstance(thing, Relation):
                    self._sources[source.collection] = source
                else:
                    self._gaps.append(f"the function {source} can't be listed; name its table with `of`")
        return self._sources


async def _select(connection: Connection, source: Source, test: bytes, memory_id: str | None) -> list[Any]:
    cells = b",".join(b"%b::text" % one for one in source.expressions("t"))
    key, table = b"t." + quoted(source.id), b"%b.%b" % (quoted(source.schema), quoted(source.name))
    condition = b"IS NOT NULL" if memory_id is None else test + b" $1"
    sql = b"SELECT %b FROM %b t WHERE %b %b ORDER BY %b LIMIT %d" % (cells, table, key, condition, key, _PAGE)
    cursor = await psycopg.AsyncRawCursor(connection).execute(sql, [] if memory_id is None else [memory_id])
    return await cursor.fetchall()
