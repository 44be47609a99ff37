import pytest

from tests.support.services import RedisServer
from tests.system import faults
from tests.system.rig import DURABLE, LEDGER, under_load, verify
from tests.system.store import FORBIDDEN, WANTED
from tests.system.traffic import Outcome


def endure_all(rig, *chosen):
    for fault in chosen:
        counts, violations = faults.endure(rig, fault)
        assert not violations, (fault.__name__, counts, rig.server.log)


def stop_gracefully(rig):
    """Clients go on sending until the server tells them to close. Each request must get its answer."""
    rig.traffic.reconnects = False
    # One that is connecting as the port closes would be reset by the system.
    rig.await_health()
    rig.store.behave(delay=0.05)
    assert rig.server.stop() == 0
    rig.traffic.join()
    counts, violations = rig.audit()
    assert not violations
    assert counts["200"]
    assert not counts["broken"], counts


def test_the_promises_hold_on_redis(tmp_path):
    with RedisServer(*DURABLE) as redis, under_load(tmp_path, redis) as rig:
        endure_all(rig, faults.kill_workers, faults.kill_redis, faults.fill_redis, *faults.UPSTREAM_FAULTS)
        stop_gracefully(rig)
        assert verify(rig.server)["findings"] == []


def test_the_promises_hold_on_sqlite(tmp_path):
    with faults.small_disk(tmp_path / ".memsieve") as mounted, under_load(tmp_path) as rig:
        no_room = (faults.fill_disk, faults.limit_file_size) if mounted else (faults.limit_file_size,)
        endure_all(rig, faults.kill_workers, *no_room)
        stop_gracefully(rig)
        assert verify(rig.server)["findings"] == []


def test_the_audit_fails_a_redis_without_persistence(tmp_path):
    """Such a Redis comes back without the entries, and without the tombstones and revocations."""
    with RedisServer() as redis, under_load(tmp_path, redis) as rig:
        _, violations = faults.endure(rig, faults.kill_redis)
        assert violations["a released response has no ledger entry"]
        assert violations["a withheld text was released"]
        with redis.client() as client:
            client.xdel(LEDGER, client.xrange(LEDGER, count=10)[5][0])
        assert not verify(rig.server)["ok"]


TRACED = {"x-memsieve-trace": "t"}


@pytest.mark.parametrize(
    ("outcome", "violation"),
    [
        (Outcome(200, TRACED, b'{"results": []}'), "a 200 lacks the memory"),
        (Outcome(200, {}, WANTED.encode()), "a released response has no ledger entry"),
        (Outcome(200, TRACED, FORBIDDEN.encode(), broken=True), "a withheld text was released"),
        (Outcome(502, {"x-cause": FORBIDDEN.upper()}), "a withheld text was released"),
        (Outcome(504, {}, WANTED.encode()), "a refusal holds a memory"),
        (Outcome(503), "a 503 lacks Retry-After"),
        (Outcome(500), "the status 500 is no proper refusal"),
    ],
)
def test_each_rule_can_fail(outcome, violation):
    assert list(outcome.violations({"t"})) == [violation]
