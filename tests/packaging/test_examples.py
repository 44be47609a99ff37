"""The programs in `examples/`, and the Python in the pages on the library."""

import json
import re
import sys
from pathlib import Path

import pytest

from benchmarks import library
from memsieve import Firewall
from tests.support.serve import serve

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


def test_mem0(example, mem0, tmp_path):
    with serve(tmp_path, {"upstreams": {"memories": {"kind": "mem0", "url": mem0.url}}}) as server:
        assert example("mem0_app.py", f"{server.url}/proxy/memories").splitlines() == GOVERNED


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
