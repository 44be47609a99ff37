"""Running a governed read. No row leaves before the ledger has its entry."""

from collections import deque

from memsieve.firewall import Inquiry
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.link import EXECUTED, Answer, Link, Steps, drop
from memsieve.upstreams.postgres.owners import implied_users
from memsieve.upstreams.postgres.portals import BATCH_ROWS, Inflow, Portal
from memsieve.upstreams.postgres.wire import Bind, Cell

# A search that lost rows is run again with these multiples of its limit and a few rows more.
_REFILLS = (4, 32)
_SPARES = 4
_MOST_REFILLED = 4000
# One that streams can't be run again, so it starts with room, and stops when it has enough.
_STREAMED_ROOM = 32
_MOST_ROWS = (1 << 31) - 1
# An HNSW index gives no more rows than this setting, whatever the limit. pgvector allows up to 1,000.
_WIDEN_INDEX = b"""SELECT pg_catalog.set_config('memsieve.ef_search', was, true),
    pg_catalog.set_config(
        'hnsw.ef_search', GREATEST(was::pg_catalog.int4, LEAST(%d, 1000))::pg_catalog.text, true)
    FROM pg_catalog.current_setting('hnsw.ef_search', true) was WHERE was <> ''"""
_RESTORE_INDEX = b"""SELECT pg_catalog.set_config('hnsw.ef_search', was, true)
    FROM pg_catalog.current_setting('memsieve.ef_search', true) was WHERE was <> ''"""


class Reads:
    def __init__(self, link: Link, desk: Desk) -> None:
        self._link = link
        self._desk = desk
        self._batch = min(BATCH_ROWS, desk.limits.candidates)

    def rewrite(self, portal: Portal) -> bytes:
        """The statement to run first."""
        output, reading = portal.plan.output, portal.plan.reading
        assert output is not None
        assert reading is not None
        want = reading.limit and portal.statement.count_of(reading.limit.given, portal.bind)
        if want and self._desk.enforces:
            if want > self._batch or portal.is_cursor:
                portal.left = want
                return self._widened(portal, (want + _SPARES) * _STREAMED_ROOM - want)
            portal.want = want
        return output.template % portal.statement.literals

    def execute(self, portal: Portal, most: int) -> Steps[None]:
        """`most` is an Execute's own limit on rows, or 0."""
        if portal.want is None:
            yield from self._stream(portal, most)
            return
        if portal.ready is None:
            yield from self._search(portal, portal.want)
        hand_out(self._link, portal, most)

    def _search(self, portal: Portal, want: int) -> Steps[None]:
        """The first run is the client's own, so that the server plans it as it would without us."""
        link, desk, guard = self._link, self._desk, portal.plan.guard
        most = min(_MOST_REFILLED, desk.limits.candidates)
        counts = sorted({want, *(min((want + _SPARES) * factor, most) for factor in _REFILLS)})
        for count in counts:
            messages: list[bytes] = []
            if count == want:
                link.send(wire.execute(portal.name), Answer(EXECUTED, messages.append, guard))
            else:
                link.prepare(_WIDEN_INDEX % count)
                link.run(Bind(), drop)
                link.prepare(self._widened(portal, count - want), portal.types, guard)
                link.run(portal.bind, messages.append, guard)
                link.prepare(_RESTORE_INDEX)
                link.run(Bind(), drop)
            yield from link.settle()
            rows = messages[:-1]
            shown = yield from self._govern(portal, rows, want, len(rows) < count or count == counts[-1])
            if shown is not None:
                portal.ready = deque(shown)
                return

    def _stream(self, portal: Portal, most: int) -> Steps[None]:
        """A short answer means the end to a client, so withheld rows are made up for by further ones."""
        link, cursor, sent = self._link, portal.cursor, 0
        counted = [one for one in (portal, cursor) if one is not None]
        recorded = ended = False
        while not ended and not 0 < most <= sent:
            bounds = [one.left for one in counted if one.left is not None] + ([most - sent] if most else [])
            asked = min(*bounds, _MOST_ROWS) if bounds else None
            if asked == 0:
                ended = True
                break
            inflow = Inflow(link)
            if cursor is None:
                link.send(wire.execute(portal.name, asked or 0), Answer(EXECUTED, inflow, portal.plan.guard))
            else:
                link.prepare(b"FETCH FORWARD %b FROM %b" % (b"%d" % asked if asked else b"ALL", cursor.name))
                link.run(Bind(result_formats=portal.bind.result_formats), inflow, cursor.plan.guard)
            with inflow.flowing():
                while (rows := (yield from inflow.batch(self._batch))) or not recorded:
                    shown = (yield from self._govern(portal, rows, None, True)) or []
                    link.to_client += shown
                    sent, recorded = sent + len(shown), True
                    for one in counted:
                        one.left = None if one.left is None else one.left - len(shown)
            ended = asked is None or inflow.count < asked
        yield from link.settle()
        tag = b"%b %d\0" % (b"SELECT" if cursor is None else b"FETCH", sent)
        link.to_client.append(wire.message(b"C", tag) if ended else wire.SUSPENDED)

    def _govern(
        self, portal: Portal, rows: list[bytes], want: int | None, last: bool
    ) -> Steps[list[bytes] | None]:
        """The rows to send, once they are on the ledger. `None` if they are too few and more can be had."""
        desk, result = self._desk, portal.result()
        parts = list(map(result.split, rows))
        candidate, nesting = result.source.candidate, desk.limits.nesting
        inquiry = self._inquiry(portal.cursor or portal, parts[0][1][-1] if parts else None)
        if inquiry.search and len({cells[0] for _, cells in parts}) < len(parts):
            distinct: dict[tuple[Cell, ...], int] = {}
            places = [distinct.setdefault(tuple(cells), len(distinct)) for _, cells in parts]
            candidates = [candidate(cells, nesting) for cells in distinct]
            judgements = yield desk.govern_repeated(inquiry, candidates, places, want, last)
        else:
            judgements = yield desk.govern(
                inquiry, [candidate(cells, nesting) for _, cells in parts], want, last
            )
        if judgements is None:
            return None
        self._link.to_client.append(desk.trace_status)
        return [
            result.whole(row, end) if judgement.delivered == "full" else result.shown(row, judgement)
            for row, (end, _), judgement in zip(rows, parts, judgements, strict=False)
            if judgement.delivered != "none"
        ]

    def _inquiry(self, portal: Portal, context: Cell) -> Inquiry:
        output, reading, desk = portal.plan.output, portal.plan.reading, self._desk
        assert output is not None
        assert reading is not None
        owner = (desk.terms.fields.owner or "user_id").removeprefix("metadata.")
        users = implied_users(reading, output.source, owner, portal.statement, portal.bind)
        return desk.inquiry("SELECT", output.source, context, users, search=reading.search)

    def _widened(self, portal: Portal, more: int) -> bytes:
        reading, literals = portal.plan.reading, portal.statement.literals
        assert reading is not None
        limit = reading.limit
        assert limit is not None
        more = min(more, _MOST_ROWS // 2)
        return (
            limit.before % literals[: limit.literals]
            + b"%d" % more
            + limit.after % literals[limit.literals :]
        )


def hand_out(link: Link, portal: Portal, most: int) -> None:
    """From a result that was judged whole."""
    ready = portal.ready
    assert ready is not None
    count = min(most or len(ready), len(ready))
    link.to_client += [ready.popleft() for _ in range(count)]
    completion = portal.completion or wire.message(b"C", b"SELECT %d\0" % count)
    link.to_client.append(wire.SUSPENDED if 0 < most == count else completion)
