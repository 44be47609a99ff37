import asyncio
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from pathlib import Path
from types import MappingProxyType

import numpy
import pytest

from memsieve import CallerError, Firewall, MemsieveError, UnavailableError, to_dict
from memsieve.core.errors import ConfigError, PolicyError
from memsieve.firewall import Pipeline
from tests.support.serve import environment
from tests.support.services import free_port, wait_until

GOOD = {
    "external_memory_id": "good",
    "text": "Ships to depot 4",
    "authority": {"source_trust": "trusted"},
    "lifecycle_hint": "current",
}
OLD = {"external_memory_id": "old", "text": "Shipping is free", "metadata": {"expires_at": "2020-01-01"}}
REQUEST = {"query_text": "Where do we ship?", "candidates": [GOOD, OLD]}
BAN = "rules: [{id: no-depots, if: {memory.id: good}, then: {verdict: do_not_use}}]"


def usable(response):
    return response.agent_context.use_now_memory_ids


def traces(operator):
    return {entry["trace_id"] for entry in to_dict(operator.ledger_tail(limit=1000)) if "admissions" in entry}


def run(program):
    done = subprocess.run(
        [sys.executable, "-W", "error::ResourceWarning", "-c", f"REQUEST = {REQUEST!r}\n{program}"],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.fixture(params=["sqlite", "redis"])
def settings(request):
    return {"redis_url": request.getfixturevalue("redis_url")} if request.param == "redis" else {}


def test_governs_with_no_arguments(firewall, operator):
    response = firewall.govern(**REQUEST)
    assert usable(response) == ["good"]
    assert "depot 4" in response.agent_context.prompt_text
    assert "is free" not in response.agent_context.prompt_text
    assert to_dict(response)["memory_use_receipt"]["decision_summaries"][1] == {
        "memory_id": "old",
        "agent_surface": "do_not_use",
        "reason_codes": ["expired"],
    }
    assert "expired" in str(to_dict(operator.explain(trace_id=response.trace_id)))


def test_the_embedded_store_is_used_in_the_callers_thread(firewall, monkeypatch):
    threads, release = set(), Pipeline.release

    def noting(*args):
        threads.add(threading.current_thread())
        return release(*args)

    monkeypatch.setattr(Pipeline, "release", noting)
    for _ in range(20):
        firewall.govern(**REQUEST)
    assert threading.current_thread() in threads


def test_every_way_of_calling_leaves_its_entry(settings):
    with Firewall(**settings) as firewall, Firewall(client="operator", **settings) as operator:

        async def in_a_loop():
            many = await asyncio.gather(*(firewall.agovern(**REQUEST) for _ in range(10)))
            return [firewall.govern(**REQUEST), *many]

        with ThreadPoolExecutor(8) as pool:
            responses = list(pool.map(lambda _: firewall.govern(**REQUEST), range(80)))
            for some in pool.map(lambda _: asyncio.run(in_a_loop()), range(3)):
                responses += some
        responses += asyncio.run(in_a_loop()) + asyncio.run(in_a_loop())
        assert all(usable(response) == ["good"] for response in responses)
        assert traces(operator) == {response.trace_id for response in responses}
        assert len(traces(operator)) == 135
        assert operator.ledger_verify().ok


def test_a_child_goes_on_after_its_parent_has_closed(settings):
    """With an inherited SQLite connection, the parent would take itself for the last and drop the log."""
    printed = run(f"""
import asyncio, os, sys, warnings
from memsieve import Firewall
warnings.simplefilter("ignore", DeprecationWarning)
firewall = Firewall(**{settings!r})
def govern():
    print(firewall.govern(**REQUEST).trace_id, asyncio.run(firewall.agovern(**REQUEST)).trace_id, flush=True)
govern()
if not (first := os.fork()):
    govern()
    sys.exit()
assert os.waitpid(first, 0)[1] == 0
govern()
(ready, say_ready), (closed, say_closed) = os.pipe(), os.pipe()
if not (second := os.fork()):
    govern()
    os.write(say_ready, b".")
    os.read(closed, 1)
    govern()
    os._exit(0)
os.read(ready, 1)
firewall.close()
os.write(say_closed, b".")
assert os.waitpid(second, 0)[1] == 0
""")
    with Firewall(client="operator", **settings) as operator:
        assert len(printed) == 10
        assert traces(operator) == set(printed)
        assert operator.ledger_verify().ok


def test_a_program_that_never_closes_still_applies_retention():
    run("""
from memsieve import Firewall
firewall = Firewall(retention={"prompt_entries": 1})
for _ in range(20):
    firewall.govern(query_text="", candidates=[{"external_memory_id": "a", "text": "An earlier memory"}])
firewall.govern(**REQUEST)
""")
    kept = b"".join(file.read_bytes() for file in Path(".memsieve").iterdir())
    assert b"Ships to depot 4" in kept
    assert b"An earlier memory" not in kept


def test_retention_holds_while_the_program_is_idle():
    with Firewall(retention={"prompt_seconds": 0.1}) as firewall:
        firewall.govern(**REQUEST)
        with closing(sqlite3.connect(".memsieve/store.sqlite3")) as db:
            wait_until(lambda: not db.execute("SELECT 1 FROM prompts").fetchall(), "the prompt to go")


def test_the_import_is_lazy_and_governing_needs_no_server_or_sdk():
    before, after = run("""
import sys, memsieve
print(",".join(name for name in sys.modules if name.startswith(("memsieve", "msgspec"))))
memsieve.Firewall().govern(**REQUEST)
print(",".join({name.partition(".")[0] for name in sys.modules}))
""")
    assert before == "memsieve"
    assert not set(after.split(",")) & {"litestar", "uvicorn", "redis", "mem0", "langchain_core", "urllib3"}


def test_a_locked_file_is_waited_for_and_then_releases_nothing():
    with (
        Firewall(limits={"store_seconds": 0.5}) as firewall,
        closing(sqlite3.connect(".memsieve/store.sqlite3", check_same_thread=False)) as db,
    ):
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(UnavailableError, match="stayed locked"):
            firewall.govern(**REQUEST)
        threading.Timer(0.02, db.rollback).start()
        assert usable(firewall.govern(**REQUEST)) == ["good"]


def test_without_its_redis_it_releases_nothing():
    url = f"redis://127.0.0.1:{free_port()}/0"
    with Firewall(redis_url=url, limits={"store_seconds": 0.2}) as firewall:
        with pytest.raises(UnavailableError) as raised:
            firewall.govern(**REQUEST)
        assert raised.value.code == "ledger_unavailable"


def test_a_bug_shows_no_memory_text(firewall, monkeypatch, caplog):
    monkeypatch.setattr(Pipeline, "release", lambda *_: {}[GOOD["text"]])
    with pytest.raises(MemsieveError) as raised:
        firewall.govern(**REQUEST)
    assert raised.value.__context__ is None
    assert "KeyError" in caplog.text
    assert "depot" not in caplog.text + str(raised.value)


def test_the_policy_reloads_and_a_new_firewall_starts_from_the_file():
    policy = Path("policy.yaml")
    policy.write_text("rules: []")
    with Firewall(policy=policy) as firewall:
        assert usable(firewall.govern(**REQUEST)) == ["good"]
        policy.write_text(BAN)
        with Firewall(policy=policy) as later:
            assert usable(later.govern(**REQUEST)) == []
        wait_until(lambda: not usable(firewall.govern(**REQUEST)), "the reload")
        policy.write_text("rules: [{id: broken}]")
        with pytest.raises(PolicyError):
            Firewall(policy=policy)


def test_firewalls_with_the_same_settings_share_a_thread_until_the_last_closes():
    before = set(threading.enumerate())
    *others, last = [Firewall() for _ in range(5)]
    assert [thread.name for thread in set(threading.enumerate()) - before].count("memsieve") == 1
    for firewall in others * 2:
        firewall.close()
    with pytest.raises(UnavailableError, match="closed"):
        others[0].govern(**REQUEST)
    assert usable(last.govern(**REQUEST)) == ["good"]
    last.close()
    assert set(threading.enumerate()) <= before


def test_takes_the_values_that_python_programs_have(firewall):
    metadata = {"expires_at": date(2020, 1, 1), "score": numpy.float32(0.5), "file": Path("a.md")}
    candidate = MappingProxyType({**GOOD, "metadata": metadata})
    response = firewall.govern(query_text="", candidates=(candidate,))
    assert response.agent_context.do_not_use_memory_ids == ["good"]


def circular():
    metadata = {}
    metadata["self"] = metadata
    return metadata


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [({"a": object()}, "holds a object"), ({"a": "\ud800"}, "surrogate"), (circular(), "holds itself")],
)
def test_what_json_cannot_hold_is_named(firewall, metadata, cause):
    with pytest.raises(CallerError, match=cause):
        firewall.govern(query_text="", candidates=[{**GOOD, "metadata": metadata}])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"config": "gone.yaml"}, "can't read"), ({"client": "app"}, "none of"), ({"polcy": "x"}, "`policy`")],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        Firewall(**arguments)


def test_methods_are_the_actions_that_have_routes(firewall):
    assert {"govern", "attest", "aattest", "review_approve", "areview_approve"} <= set(dir(firewall))
    assert not hasattr(firewall, "ledger_migrate")
    with pytest.raises(AttributeError, match="did you mean `explain`"):
        firewall.explian()
