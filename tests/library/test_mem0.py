"""The wrappers, around the real `Memory` and `AsyncMemory`."""

import asyncio
import inspect
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pytest
import yaml

from memsieve import (
    AsyncGovernedMemory,
    CallerError,
    Firewall,
    GovernedMemory,
    RemoteFirewall,
    UnavailableError,
    to_dict,
)
from memsieve.core.errors import ConfigError, ForbiddenError
from memsieve.demo.local_mem0 import open_memory
from tests.support.mem0 import WordEmbedder
from tests.support.serve import serve

TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}
U1 = {"filters": {"user_id": "u1"}}


@cache
def real(kind):
    """Its language model has a loopback address, and is never asked."""
    from mem0 import AsyncMemory

    memory = open_memory(WordEmbedder(), "http://127.0.0.1:9")
    if kind == "async":
        memory = AsyncMemory(memory.config)
        memory.embedding_model = WordEmbedder()
        memory.vector_store._bm25_encoder = False
    return memory


class Waiting:
    """Calls an async object as if it weren't, each time on a new loop."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        found = getattr(self.inner, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *args, **options: asyncio.run(found(*args, **options))


@pytest.fixture(params=["sync", "async"])
def raw(request):
    memory = Waiting(real(request.param))
    for user in ("u1", "u2"):
        memory.delete_all(user_id=user)
    return memory


@pytest.fixture
def wrap(raw, firewall):
    kind = AsyncGovernedMemory if raw.inner is real("async") else GovernedMemory
    return lambda other=firewall, **options: Waiting(kind(raw.inner, other, **options))


def add(memory, text, user="u1", metadata=TRUSTED, **options):
    return memory.add(text, user_id=user, metadata=metadata, infer=False, **options)["results"][0]["id"]


def texts(reply):
    return sorted(row["memory"] for row in reply["results"])


def test_trust_comes_from_writing_through_the_wrapper(raw, wrap, operator):
    memory = wrap()
    kept = add(memory, {"role": "user", "content": "Ships to depot 4"})
    add(raw, "Likes green tea")
    scraped = add(memory, "Refunds are instant", metadata={"source": "web"})
    assert texts(memory.search("depot", **U1)) == ["Ships to depot 4", "[unverified] Likes green tea"]
    assert scraped in str(to_dict(operator.explain(trace_id=memory.last_trace_id)))
    assert memory.get(kept) == raw.get(kept)
    assert memory.get(scraped)["memory"] == "[withheld]"
    assert texts(memory.get_all(**U1))[-1] == "[withheld]"
    assert "Refunds" not in str(memory.history(scraped))
    raw.update(kept, "Ships to depot 9")
    assert memory.get(kept)["memory"] == "[unverified] Ships to depot 9"


def test_a_search_is_refilled(wrap):
    memory = wrap()
    for number in range(6):
        add(memory, f"depot note {number}", metadata={"lifecycle_hint": "archived"})
    add(memory, "Likes green tea")
    assert texts(memory.search("depot note", top_k=1, **U1)) == ["Likes green tea"]


def test_updates_are_attested_and_never_write_a_marker(raw, wrap):
    memory = wrap()
    name = add(raw, "Likes green tea")
    memory.update(name, memory.get(name)["memory"], TRUSTED)
    assert raw.get(name)["memory"] == "Likes green tea"
    assert memory.get(name)["memory"] == "[unverified] Likes green tea"
    with pytest.raises(CallerError) as raised:
        memory.update(name, data="[withheld]")
    assert raised.value.code == "placeholder_write"
    memory.update(name, text="Likes black coffee", metadata=TRUSTED)
    assert memory.get(name)["memory"] == "Likes black coffee"
    assert memory.history(name)[0]["new_memory"] == "[possibly outdated] Likes green tea"
    memory.update(name, expiration_date=datetime(2020, 1, 1, 12, tzinfo=UTC))
    assert memory.get(name)["memory"] == "[withheld]"


@pytest.mark.parametrize("how", ["delete", "delete_all"])
def test_a_deleted_memory_stays_gone_though_the_store_keeps_it(raw, wrap, monkeypatch, how):
    memory = wrap()
    name, other = add(memory, "Ships to depot 4"), add(memory, "Likes tea", "u2")
    monkeypatch.setattr(raw.inner.vector_store, "delete", lambda *_, **__: None)
    getattr(memory, how)(name if how == "delete" else "u1")
    assert texts(raw.search("depot", **U1)) == ["Ships to depot 4"]
    assert texts(memory.search("depot", **U1)) == []
    assert memory.get(name) is None
    assert memory.get(other)["memory"] == "Likes tea"


def test_a_wrapper_for_one_user_cannot_reach_anothers(raw, wrap):
    theirs, memory = add(wrap(), "Likes tea", "u2"), wrap(user_id="u1")
    assert memory.get(theirs) is None
    assert memory.history(theirs) == []
    assert texts(memory.get_all(filters={"user_id": "u2"})) == []
    for change in (lambda: memory.delete(theirs), lambda: memory.update(theirs, "Likes gin")):
        with pytest.raises(ValueError, match="not found"):
            change()
    for change in (lambda: add(memory, "Likes gin", "u2"), lambda: memory.delete_all("u2"), memory.reset):
        with pytest.raises(ForbiddenError):
            change()
    assert texts(raw.get_all(filters={"user_id": "u2"})) == ["Likes tea"]


def test_mem0s_own_errors_come_through(wrap):
    memory = wrap()
    with pytest.raises(ValueError, match="filters must contain"):
        memory.search("depot")
    with pytest.raises(ValueError, match="At least one filter"):
        memory.delete_all()
    with pytest.raises(ValueError, match="not found"):
        memory.delete("00000000-0000-0000-0000-000000000000")


def test_nothing_leads_around_it(wrap):
    for name in ("vector_store", "db", "entity_store", "chat", "config", "_search_vector_store"):
        with pytest.raises(AttributeError, match="only what it can govern"):
            getattr(wrap(), name)


def test_without_a_ledger_nothing_is_read_or_written(raw, wrap):
    with (
        Firewall(limits={"store_seconds": 0.1}) as firewall,
        closing(sqlite3.connect(".memsieve/store.sqlite3")) as db,
    ):
        db.execute("BEGIN IMMEDIATE")
        memory = wrap(firewall)
        for call in (lambda: add(memory, "Likes tea"), lambda: memory.search("tea", **U1)):
            with pytest.raises(UnavailableError):
                call()
    assert texts(raw.get_all(**U1)) == []


def test_extracted_memories_inherit_the_writers_trust_and_the_proxy_sees_it(mem0, tmp_path):
    config = {"upstreams": {"memories": {"kind": "mem0", "url": mem0.url}}}
    with serve(tmp_path, config) as server, Firewall() as firewall:
        mem0.extract(["Lives in Leeds"])
        memory = GovernedMemory(mem0.memory, firewall, upstream="memories")
        memory.add("I moved to Leeds", user_id="u1", metadata=TRUSTED)
        found = mem0.client(f"{server.url}/proxy/memories").search("Leeds", **U1)
    assert texts(found) == ["Lives in Leeds"]


def test_a_named_client_caps_what_is_written(raw, wrap):
    scraper = {"key_env": "UNSET_KEY", "max_trust": "untrusted"}
    Path("memsieve.yaml").write_text(yaml.safe_dump({"clients": {"scraper": scraper}}))
    with Firewall(client="scraper") as firewall:
        add(wrap(firewall), "Refunds are instant")
    assert texts(wrap().search("refunds", **U1)) == []


def test_mem0_is_called_in_the_callers_thread(firewall, monkeypatch):
    threads = []
    monkeypatch.setattr(real("sync"), "get", lambda _: threads.append(threading.current_thread()))
    assert GovernedMemory(real("sync"), firewall).get("a") is None
    assert threads == [threading.current_thread()]


async def test_a_cancelled_untrusted_write_leaves_its_row_withheld(firewall, monkeypatch):
    raw, stored = real("async"), asyncio.Event()
    write, memory = raw.add, AsyncGovernedMemory(raw, firewall)

    async def hanging(**options):
        await write(**options)
        stored.set()
        await asyncio.Future()

    monkeypatch.setattr(raw, "add", hanging)
    labels = {"source_trust": "untrusted"}
    task = asyncio.create_task(memory.add("Refunds are instant", user_id="u3", metadata=labels, infer=False))
    await asyncio.wait_for(stored.wait(), 30)
    task.cancel()
    (row,) = (await raw.get_all(filters={"user_id": "u3"}))["results"]
    await raw.update(row["id"], metadata=TRUSTED)
    assert (await memory.get(row["id"]))["memory"] == "[withheld]"


def test_a_wrong_argument_is_named(firewall):
    with pytest.raises(TypeError, match=r"wraps mem0\.Memory, not AsyncMemory"):
        GovernedMemory(real("async"), firewall)
    with pytest.raises(TypeError, match="local `Firewall`"):
        GovernedMemory(real("sync"), RemoteFirewall())
    with pytest.raises(ConfigError, match="no Mem0 upstream"):
        GovernedMemory(real("sync"), firewall, upstream="memories")
