"""The programs in `examples/`, and the Python in the pages on the library."""

import json
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks import library
from memsieve import Firewall
from tests.support.pinecone import Pinecone
from tests.support.postgres import PASSWORD, Postgres
from tests.support.proxied import STORE_KEY
from tests.support.serve import serve
from tests.support.services import free_port
from tests.support.zep import Zep

ROOT = Path(__file__).parents[2]
GOVERNED = ["Orders ship to depot 4", "[unverified] The buyer may be moving to Leeds"]


def test_library(example):
    printed = example("library_app.py")
    assert "Orders ship to depot 4" in printed
    assert "is free" not in printed
    with Firewall(client="operator") as operator:
        assert "expired" in str(operator.explain(trace_id=printed.split()[-1]))


def test_langchain(example):
    documents, prompt = example("langchain_app.py").split("\n\n", 1)
    assert sorted(documents.splitlines()) == GOVERNED
    assert "Orders ship to depot 4" in prompt
    assert "is free" not in prompt


@pytest.fixture(scope="module")
def zep():
    with closing(Zep()) as fake:
        yield fake


@pytest.fixture(scope="module")
def server(mem0_server, zep, tmp_path_factory):
    """One memsieve before every store."""
    with closing(Pinecone()) as pinecone, Postgres() as postgres:
        pinecone.create("notes")
        upstreams = {
            "memories": {"kind": "mem0", "url": mem0_server.url},
            "vectors": {"kind": "pinecone", "url": pinecone.url},
            "graphs": {"kind": "zep", "url": zep.url},
            "notes": {
                "kind": "pgvector",
                "url": postgres.url(),
                "listen": f"127.0.0.1:{free_port()}",
                "tables": {"example_notes": {"id": "id", "text": "content", "metadata": "metadata"}},
            },
        }
        with serve(tmp_path_factory.mktemp("examples"), {"upstreams": upstreams}) as server:
            yield server


def test_mem0(example, server, mem0):
    assert example("mem0_app.py", f"{server.url}/proxy/memories").splitlines() == GOVERNED


def test_pinecone(example, server, monkeypatch):
    monkeypatch.setenv("PINECONE_API_KEY", STORE_KEY)
    assert example("pinecone_app.py", f"{server.url}/proxy/vectors", "notes").splitlines() == GOVERNED


def test_zep(example, server, zep, monkeypatch):
    monkeypatch.setenv("ZEP_API_KEY", STORE_KEY)
    printed = example("zep_app.py", f"{server.url}/proxy/graphs/api/v4", zep.store.graph().uuid)
    assert printed.replace("Noted: ", "").splitlines() == GOVERNED


def test_pgvector(example, server):
    url = f"postgresql://app:{PASSWORD}@{server.config['upstreams']['notes']['listen']}/postgres"
    assert example("pgvector_app.py", url).splitlines() == GOVERNED


def test_mem0s_library(example, scripted, monkeypatch):
    # With it, Mem0 would download a keyword model.
    monkeypatch.setitem(sys.modules, "fastembed", None)
    scripted.always({"data": [{"index": 0, "embedding": [1.0, 0.5]}]})
    local = {"api_key": "unused", "openai_base_url": scripted.url}
    config = {
        "llm": {"provider": "openai", "config": {**local, "openrouter_base_url": scripted.url}},
        "embedder": {"provider": "openai", "config": local},
        "vector_store": {"provider": "qdrant", "config": {"path": ":memory:", "embedding_model_dims": 2}},
        "history_db_path": ":memory:",
    }
    Path("mem0.json").write_text(json.dumps(config))
    assert sorted(example("mem0_library_app.py", "mem0.json").splitlines()) == GOVERNED


@pytest.mark.parametrize("page", ["library.md", "langchain.md"])
def test_a_pages_python_prints_what_it_says(example, tmp_path, page):
    """Its blocks run as one program, except those that need a server or a model and say so."""
    blocks = re.findall(r"```python\n(?!# Needs )(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text(program := "\n".join(blocks))
    promised = re.findall(r"print\(.*\)  # (.*)", program)
    assert promised
    assert example(tmp_path / "page.py").splitlines() == promised


def test_the_benchmark_measures_every_door(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    monkeypatch.setattr(library, "TEXTS_A_TURN", 20)
    with Firewall() as firewall, Firewall(client="operator") as operator:
        figures = library.run(firewall, 10, 0)
        routes = [entry.route for entry in operator.ledger_tail(limit=18)]
    assert len(figures) == 8
    assert all(one["cpu"] > 0 for one in figures.values())
    assert routes == ["govern"] * 12 + ["filter"] * 6
