"""Scans of stores that are large, limited, broken or interrupted. The real library is in the other tests."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from email.utils import formatdate

import pytest
import yaml

from memsieve.actions import baseline, review, revoke
from memsieve.actions.registry import Call
from memsieve.actions.scan import ScanRequest, scan_store
from memsieve.config.clients import OPERATOR
from memsieve.config.load import load_settings
from memsieve.core.errors import CallerError, StoreError, UpstreamError
from memsieve.runtime import open_runtime
from memsieve.upstreams import scanning
from tests.support.scripted import Answer
from tests.support.serve import MEMSIEVE, environment, run_cli, wait_for


class Hosted:
    """`faults` holds the answers for given listings, counted from 1."""

    def __init__(self, server, count):
        self.rows = [{"id": f"m{n}", "memory": f"text {n}", "user_id": "alice"} for n in range(count)]
        self.faults, self.listings, self.lock = {}, 0, threading.Lock()
        server.take = self.take

    def take(self, request):
        if request.method == "GET":
            found = [row for row in self.rows if f"/{row['id']}/" in request.path]
            return Answer(found[0]) if found else Answer({}, 200 if request.path == "/v1/ping/" else 404)
        with self.lock:
            self.listings += 1
        page, size = (int(request.query[key][0]) for key in ("page", "page_size"))
        rows, more = self.rows[(page - 1) * size : page * size], page * size < len(self.rows)
        body = {"count": len(self.rows), "next": "more" if more else None, "results": rows}
        return self.faults.get(self.listings) or Answer(body)


def configure(folder, url, **upstream):
    file = folder / "memsieve.yaml"
    file.write_text(yaml.safe_dump({"upstreams": {"memories": {"kind": "mem0", "url": url, **upstream}}}))
    return file


@pytest.fixture
def store(scripted, tmp_path):
    configure(tmp_path, scripted.url)
    return Hosted(scripted, 1500)


@pytest.fixture
def act(tmp_path):
    async def act(handler, request):
        async with open_runtime(load_settings(tmp_path / "memsieve.yaml"), serving=False) as runtime:
            return await handler(Call(OPERATOR, runtime), request)

    return act


@pytest.fixture
def waits(monkeypatch):
    class Recording:
        @staticmethod
        async def sleep(seconds):
            waited.append(seconds)

    waited = []
    monkeypatch.setattr(scanning, "asyncio", Recording)
    return waited


@pytest.mark.parametrize(("command", "count"), [(["scan"], "scanned"), (["baseline", "--yes"], "memories")])
def test_a_killed_run_goes_on_where_it_was(store, tmp_path, command, count):
    store.faults[6] = Answer(hang=True)
    with subprocess.Popen([*MEMSIEVE, *command], cwd=tmp_path, env=environment()) as process:
        try:
            wait_for(lambda: store.listings == 6, "the sixth page")
            assert "running already" in run_cli(tmp_path, *command).stderr
        finally:
            process.kill()
    assert not any(b"text 1" in file.read_bytes() for file in tmp_path.glob(".memsieve/scans/*"))
    del store.rows[:300]
    result = json.loads(run_cli(tmp_path, *command, "--json").stdout)
    assert (result[count], result["resumed"]) == (1500, True)
    assert store.listings <= 14
    assert list(tmp_path.glob(".memsieve/scans/*")) == []


async def test_an_interrupted_acceptance_trusts_nothing_until_it_is_finished(store, act):
    async def interrupted(call, request):
        swap, swaps = call.runtime.store.swap, []

        async def failing(tenant, table, changes):
            swaps.append(table)
            if swaps.count("records") == 4:
                raise StoreError("gone")
            return await swap(tenant, table, changes)

        call.runtime.store.swap = failing
        await baseline.accept(call, request)

    with pytest.raises(StoreError):
        await act(interrupted, baseline.Accept(confirm=True))
    assert (await act(scan_store, ScanRequest())).delivered == 0
    store.rows.append({"id": "planted", "memory": "planted", "user_id": "alice"})
    assert (await act(baseline.preview, baseline.Accept())).resumed
    await act(baseline.accept, baseline.Accept(confirm=True))
    report = await act(scan_store, ScanRequest())
    assert (report.delivered, report.marked) == (1500, 1)


async def test_a_preview_under_another_mapping_is_refused(store, act, tmp_path, scripted):
    await act(baseline.preview, baseline.Accept())
    configure(tmp_path, scripted.url, fields={"origin": "url"})
    with pytest.raises(CallerError, match="preview it again"):
        await act(baseline.accept, baseline.Accept(confirm=True))


async def test_rate_limits_and_passing_failures_are_waited_out(store, act, waits):
    store.faults = {
        2: Answer({}, 429, {"retry-after": "7"}),
        3: Answer({}, 429, {"retry-after": formatdate(time.time() + 200, usegmt=True)}),
        5: Answer({}, 502),
        6: Answer({"count": 1}, half=True),
    }
    assert (await act(scan_store, ScanRequest())).scanned == 1500
    assert waits[0] == 7
    assert 7 < waits[1] <= 200
    assert len(waits) == 4


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Answer({}, 429, {"retry-after": "86400"}), "wait of 86,400 s"),
        (Answer({}, 403), "answered 403"),
        (Answer({"results": "nonsense"}), "can't be understood"),
    ],
)
async def test_a_failure_is_an_error_and_the_next_run_resumes(store, act, fault, cause):
    store.faults[3] = fault
    with pytest.raises(UpstreamError, match=f"{cause}.*run this again"):
        await act(scan_store, ScanRequest())
    report = await act(scan_store, ScanRequest())
    assert (report.scanned, report.resumed) == (1500, True)


async def test_a_changed_mapping_or_restart_starts_afresh(store, act, tmp_path, scripted):
    for request, fields in ((ScanRequest(restart=True), {}), (ScanRequest(), {"origin": "url"})):
        store.faults[store.listings + 3] = Answer({}, 403)
        with pytest.raises(UpstreamError):
            await act(scan_store, ScanRequest())
        configure(tmp_path, scripted.url, fields=fields)
        report = await act(scan_store, request)
        assert (report.scanned, report.resumed) == (1500, False)


def test_an_unreadable_row_makes_the_scan_incomplete(store, tmp_path):
    store.rows[7]["metadata"] = "not an object"
    done = run_cli(tmp_path, "scan")
    assert done.returncode == 1
    assert "1,499 memories" in done.stdout
    assert "INCOMPLETE: 1 of its rows can't be understood" in done.stdout


async def test_the_self_hosted_protocol_of_the_real_library(mem0, act, tmp_path, monkeypatch):
    monkeypatch.setattr(mem0.hosted, "routes", dict)
    configure(tmp_path, mem0.url)
    mem0.plant("three owners", agent_id="a1", run_id="r1")
    mem0.plant("expired", "bob", expiration_date="2020-01-01")
    with mem0.lock:
        mem0.memory.add("an agent's", agent_id="a1", infer=False)
    assert (await act(scan_store, ScanRequest(user="alice"))).scanned == 1
    assert (await act(baseline.accept, baseline.Accept(confirm=True))).memories == 2
    report = await act(scan_store, ScanRequest())
    assert (report.scanned, report.delivered, report.withheld, report.complete) == (3, 2, 1, True)
    assert {call.method for call in mem0.requests} == {"GET"}


async def test_a_mapped_owner_narrows_and_a_missing_key_is_named(mem0, act, tmp_path):
    configure(tmp_path, mem0.url, fields={"owner": "customer"})
    mem0.plant("one", "service", metadata={"customer": "c1"})
    mem0.plant("two", "service", metadata={"customer": "c2"})
    assert (await act(scan_store, ScanRequest(user="c1"))).scanned == 1
    mem0.api_key = "needed"
    with pytest.raises(UpstreamError, match="api_key_env"):
        await act(scan_store, ScanRequest())


async def test_an_empty_preview_is_honoured_and_then_forgotten(store, act, monkeypatch):
    rows, store.rows = store.rows[:3], []
    await act(baseline.preview, baseline.Accept())
    store.rows = rows
    assert (await act(baseline.accept, baseline.Accept(confirm=True))).memories == 0
    store.rows = []
    await act(baseline.preview, baseline.Accept())
    store.rows, later = rows, time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await act(baseline.accept, baseline.Accept(confirm=True))).memories == 3


async def test_no_change_takes_effect_without_its_ledger_entry(store, act):
    async def failing(*_):
        raise StoreError("gone")

    async def attempt(call, _):
        revoked = await revoke.revoke(call, revoke.Revoke(memories=("m0",)))
        accepted = await baseline.accept(call, baseline.Accept())
        await review.decide("reject", call, review.Decide(["m1"]))
        store.rows.append({"id": "new", "memory": "new", "user_id": "alice"})
        before = await scan_store(call, ScanRequest())
        call.runtime.store.append = failing
        for change in (
            revoke.revoke(call, revoke.Revoke(memories=("m2",))),
            revoke.undo(call, revoke.Undo(revoked.revocation_id)),
            baseline.accept(call, baseline.Accept()),
            baseline.undo(call, baseline.Undo(accepted.baseline_id)),
            review.decide("approve", call, review.Decide(["new"])),
            review.undo(call, review.Undo(["m1"])),
        ):
            with pytest.raises(StoreError):
                await change
        assert await scan_store(call, ScanRequest()) == before

    del store.rows[5:]
    await act(attempt, None)


async def test_the_progress_bar_runs_to_the_stores_count(store, act):
    totals, steps = [], []

    @contextmanager
    def progress(description, total=None):
        totals.append(total)
        yield steps.append

    await act(lambda call, request: scan_store(replace(call, progress=progress), request), ScanRequest())
    assert (totals, sum(steps), max(steps)) == ([1500], 1500, 200)
