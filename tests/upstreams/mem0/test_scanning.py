"""The two walks, against models of the servers' limits."""

import asyncio
import json
import random
from collections import Counter
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsieve.upstreams.mem0.scanning import hosted, self_hosted
from memsieve.upstreams.messages import Reply


class Source:
    def __init__(self, answer):
        self.answer, self.ids, self.gaps, self.requests = answer, set(), [], 0

    @property
    def seen(self):
        return len(self.ids)

    def has_seen(self, memory_id, collection=""):
        return memory_id in self.ids

    async def get(self, request, *, tolerating=()):
        self.requests += 1
        assert self.requests < 5000
        body = self.answer(request.path, dict(parse_qsl(request.query)))
        assert body is not None or 404 in tolerating
        return Reply(404 if body is None else 200, json.dumps(body).encode())

    async def walk(self, walk, user=None):
        """Starts again from the cursor after every batch, as after a crash."""
        cursor, before = None, b""
        while cursor != before and (batch := await anext(walk(self, user, cursor), None)):
            self.ids.update(memory_id for memory_id, _ in batch.rows)
            self.gaps += batch.gaps
            cursor, before = batch.cursor, cursor
        return self


def paging(rows, before_each=lambda: None, most=200):
    def answer(path, query):
        before_each()
        assert int(query["page_size"]) <= 200
        page, size = int(query["page"]), min(int(query["page_size"]), most)
        results = [{"id": name} for name in rows[(page - 1) * size : page * size]]
        more = "more" if page * size < len(rows) else None
        return {"count": len(rows), "next": more, "results": results} if results or page == 1 else None

    return Source(answer)


def names(count):
    return [f"m{number}" for number in range(count)]


@given(st.integers(0, 1500), st.integers(0, 2**32), st.sampled_from(["start", "end", "anywhere"]))
def test_no_row_is_missed_while_others_come_and_go(count, seed, new_rows_at):
    rows, chance = names(count), random.Random(seed)

    def churn():
        if source.requests < 12:
            start = chance.randrange(len(rows) + 1)
            del rows[start : start + chance.choice([0, 1, 5, 250])]
            for _ in range(chance.choice([0, 1, 5, 250])):
                at = {"start": 0, "end": len(rows), "anywhere": chance.randrange(len(rows) + 1)}[new_rows_at]
                rows.insert(at, f"new{chance.random()}")

    source = paging(rows, churn)
    asyncio.run(source.walk(hosted))
    assert set(rows).intersection(names(count)) <= source.ids


@pytest.mark.parametrize(
    ("count", "most", "requests"),
    [(0, 200, 1), (200, 200, 1), (201, 200, 2), (20_000, 200, 110), (900, 100, 12)],
)
async def test_a_still_store_is_read_in_few_requests(count, most, requests):
    source = await paging(names(count), most=most).walk(hosted)
    assert (source.seen, source.gaps) == (count, [])
    assert source.requests <= requests


async def test_an_order_that_keeps_changing_ends_and_is_never_silently_partial():
    rows, chance = names(20_000), random.Random(1)

    def rotate():
        at = chance.randrange(len(rows))
        rows[:] = rows[at:] + rows[:at]

    source = await paging(rows, rotate).walk(hosted)
    assert source.seen < len(rows)
    assert "kept shifting" in source.gaps[0]


def server(*groups):
    """Each group is a count and its rows' owners."""
    rows = [{"id": f"{at}-{n}", **owners} for at, (count, owners) in enumerate(groups) for n in range(count)]

    def answer(path, query):
        if path == "/entities":
            owners = Counter(pair for row in rows[:10_000] for pair in row.items() if pair[0] != "id")
            return [{"type": key[:-3], "id": name, "total_memories": n} for (key, name), n in owners.items()]
        assert (query.pop("top_k"), query.pop("show_expired")) == ("1000", "true")
        return {"results": [row for row in rows if query.items() <= row.items()][:1000]}

    return Source(answer)


ALICE = {"user_id": "alice"}
IN_RUNS = [(800, {**ALICE, "run_id": f"r{number}"}) for number in range(3)]
CROWD = [(900, {"user_id": f"u{number}"}) for number in range(12)]


@pytest.mark.parametrize(
    ("groups", "user", "seen", "gap"),
    [
        ([(1000, ALICE)], None, 1000, None),
        ([(1001, ALICE), (5, {"user_id": "bob"})], None, 1005, "user 'alice' can't be listed whole"),
        ([(1200, ALICE)], "alice", 1000, "200 more were not read"),
        (IN_RUNS, None, 2400, None),
        ([*IN_RUNS, (5, {"user_id": "bob", "run_id": "r0"})], "alice", 2400, None),
        (
            [(900, {"user_id": f"u{n}", "agent_id": "a", "run_id": f"r{n}"}) for n in range(4)],
            None,
            3600,
            None,
        ),
        ([*CROWD, (5, ALICE)], None, 10_800, "first 10,000 memories"),
        ([*CROWD, (5, ALICE)], "alice", 5, None),
        ([*CROWD, (1500, ALICE)], "alice", 1000, "user 'alice' can't be listed whole"),
    ],
)
async def test_the_self_hosted_walk_is_whole_or_says_why_not(groups, user, seen, gap):
    source = await server(*groups).walk(self_hosted, user)
    assert source.seen == seen
    assert [gap in one for one in source.gaps] == ([True] if gap else [])
