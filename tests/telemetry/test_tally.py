import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from memsieve.core.errors import CallerError, UnavailableError, UpstreamError
from memsieve.core.facts import Terms
from memsieve.core.model import Decision
from memsieve.telemetry import meters
from memsieve.telemetry.board import Board
from memsieve.telemetry.exposition import SILENT_SECONDS, render
from memsieve.telemetry.meters import PolicyMeter, UpstreamMeter
from memsieve.telemetry.metrics import Metrics
from memsieve.telemetry.tally import MOST_OWN_REASONS, OTHER_REASON, Tally
from memsieve.telemetry.visits import VISIT, Visit
from memsieve.upstreams.connection import UnreachableError
from memsieve.upstreams.messages import Reply
from tests.support.metrics import Scrape


class Worker:
    def __init__(self, board=None):
        self.board = board or Board()
        self.upstream, self.policy = UpstreamMeter(), PolicyMeter()
        self.tally = Tally({"store": self.upstream}, self.policy, lambda: "abc", self.board.inherited())

    def withhold(self, *reasons, failed=()):
        judgement = SimpleNamespace(decision=Decision("do_not_use", reasons, "", failed=failed))
        self.tally.verdicts.observe(SimpleNamespace(terms=Terms("store"), enforcement="enforce"), [judgement])

    def scrape(self):
        return Scrape(render(self.board.exchange(self.tally.snapshot()), 1, 0.0).decode())


def test_a_candidate_is_one_verdict_and_counts_for_each_reason():
    worker = Worker()
    worker.tally.watch(["store"])
    assert worker.scrape().total("reasons_total", upstream="store", reason="wrong_owner") == 0
    worker.withhold("mine", "wrong_owner", failed=("mine",))
    found = worker.scrape()
    assert found.total("verdicts_total") == found.total("verdicts_total", reason="mine") == 1
    assert found.total("reasons_total", reason="wrong_owner") == found.total("rule_failures_total") == 1


def test_reasons_are_bounded_and_the_built_in_ones_always_named(tmp_path):
    for life in range(2):
        worker = Worker(Board(tmp_path))
        for number in range(MOST_OWN_REASONS):
            worker.withhold(f"rule-{life}-{number}")
        worker.scrape()
    worker.withhold("expired")
    found = worker.scrape()
    assert len(found.matching("verdicts_total")) == MOST_OWN_REASONS + 2
    assert found.total("verdicts_total", reason=OTHER_REASON) == MOST_OWN_REASONS
    assert found.total("verdicts_total", reason="expired") == 1


@given(
    st.lists(st.tuples(st.sampled_from(["count", "post", "scrape", "die"]), st.integers(0, 1)), max_size=12)
)
def test_a_total_is_all_that_was_posted_whoever_answers(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("board")
    workers = [Worker(Board(folder, place)) for place in range(2)]
    posted, unposted = 0, [0, 0]
    for step, place in steps:
        worker = workers[place]
        if step == "count":
            worker.withhold("stale")
            unposted[place] += 1
        elif step == "die":
            workers[place], unposted[place] = Worker(Board(folder, place)), 0
        else:
            posted, unposted[place] = posted + unposted[place], 0
            if step == "post":
                worker.board.post(worker.tally.snapshot())
            else:
                assert (worker.scrape().total("retrievals_total") or 0) == posted


def test_a_silent_worker_keeps_its_counts_and_loses_its_gauges(tmp_path):
    dead, alive = Worker(Board(tmp_path, 0)), Worker(Board(tmp_path, 1))
    dead.withhold("stale")
    for worker in (dead, alive):
        worker.policy.note_refused()
    alive.policy.note_loaded()
    last = dead.tally.snapshot()
    dead.board.post(replace(last, at=last.at - SILENT_SECONDS, policy="old"))
    found = alive.scrape()
    assert [found.total(name) for name in ("verdicts_total", "workers", "policy_refused")] == [1, 1, 0]
    assert found.total("policy_reloads_total", outcome="refused") == 1
    assert [one.labels for one in found.matching("policy_info")] == [{"digest": "abc"}]


async def test_added_latency_leaves_out_calls_that_overlap(monkeypatch):
    worker, clock = Worker(), SimpleNamespace(now=100.0)
    monkeypatch.setattr(meters, "monotonic", lambda: clock.now)
    VISIT.set(visit := Visit(started=99.5))

    async def call():
        await asyncio.sleep(0)
        clock.now += 10
        return Reply(200, b"")

    await asyncio.gather(worker.upstream.timed(call()), worker.upstream.timed(call()))
    clock.now += 0.25
    worker.tally.routes["/proxy/store"].end(visit, 200)
    found = worker.scrape()
    assert found.total("added_latency_seconds_sum") == 0.75
    assert [found.total("added_latency_seconds_bucket", le=le) for le in ("0.5", "1.0", "+Inf")] == [0, 1, 1]
    assert found.total("upstream_latency_seconds_sum") == 30


@pytest.mark.parametrize(
    ("result", "outcome", "up"),
    [
        (200, "ok", 1),
        (404, "refused", 1),
        (401, "denied", 1),
        (429, "throttled", 1),
        (503, "failed", 0),
        (UpstreamError("broke off"), "failed", 0),
        (UpstreamError("late", status=504), "timeout", 0),
        (UnreachableError("gone"), "unreachable", 0),
        (CallerError("never sent"), None, None),
    ],
)
async def test_a_call_is_counted_by_its_outcome(result, outcome, up):
    async def call():
        if isinstance(result, Exception):
            raise result
        return Reply(result, b"")

    worker = Worker()
    await asyncio.gather(worker.upstream.timed(call()), return_exceptions=True)
    found = worker.scrape()
    counted = [one.labels["outcome"] for one in found.matching("upstream_calls_total") if one.value]
    assert (counted, found.total("upstream_up")) == ([outcome] if outcome else [], up)


async def test_workers_that_cannot_share_serve_on_and_give_no_wrong_counts(tmp_path, caplog):
    worker = Worker(Board(tmp_path / "gone"))
    metrics = Metrics(worker.tally, worker.board, 2, lambda: asyncio.sleep(0))
    async with metrics.posting():
        with pytest.raises(UnavailableError, match="can't share"):
            await metrics.scrape()
    assert len(caplog.records) == 1
