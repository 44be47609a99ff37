"""CPU of `Firewall().govern` and the LangChain retriever, beside agent-memory-guard reading such texts.

    python -m benchmarks.library [--seconds 2] [--redis-url URL] [--json]

A figure is the whole process's CPU for one call, so the ledger entry and the upkeep behind it count.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable

from agent_memory_guard import MemoryGuard
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from rich.console import Console
from rich.table import Table

from benchmarks.harness.texts import make_text
from memsieve import Firewall
from memsieve.langchain import GovernedRetriever

TEXT_CHARS = 200
TEXTS_A_TURN = 1000
TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}
# Longer than the pause between two rounds of upkeep.
SETTLE_SECONDS = 1.2

# Given the texts of one retrieval, sets it up and returns the call to time.
Prepare = Callable[[list[str]], Callable[[], object]]


class Canned(BaseRetriever):
    documents: list[Document]

    def _get_relevant_documents(self, query):
        return self.documents


def guard(texts):
    peer, keys = MemoryGuard(), [f"m{number}" for number in range(len(texts))]
    for key, text in zip(keys, texts, strict=True):
        peer.write(key, text)
    assert peer.read(keys[0]) == texts[0]
    return lambda: [peer.read(key) for key in keys]


def governing(firewall, kind) -> Prepare:
    def prepare(texts):
        candidates = [
            {"external_memory_id": f"m{number}", "text": text, "kind": kind}
            for number, text in enumerate(texts)
        ]
        return lambda: firewall.govern(query_text="q", candidates=candidates, default_authority=TRUSTED)

    return prepare


def retrieving(firewall) -> Prepare:
    def prepare(texts):
        retriever = Canned(documents=[Document(text, id=f"m{number}") for number, text in enumerate(texts)])
        if firewall is not None:
            retriever = GovernedRetriever(retriever=retriever, firewall=firewall, authority=TRUSTED)
        return lambda: retriever.invoke("q")

    return prepare


def measure(prepare: Prepare, retrievals: Callable[[], list[list[str]]], seconds: float) -> dict[str, float]:
    """Microseconds for a call: the process's mean CPU, and the caller's median wait."""
    cpu, waits = 0.0, []
    for call in map(prepare, retrievals()[:1]):
        call()
    while not waits or cpu < seconds:
        calls = list(map(prepare, retrievals()))
        started = time.process_time()
        for call in calls:
            began = time.perf_counter()
            call()
            waits.append(time.perf_counter() - began)
        cpu += time.process_time() - started
    started = time.process_time()
    time.sleep(min(seconds, SETTLE_SECONDS))
    cpu += time.process_time() - started
    return {"cpu": cpu / len(waits) * 1e6, "wait": statistics.median(waits) * 1e6}


def run(firewall: Firewall, count: int, seconds: float) -> dict[str, dict[str, float]]:
    rng, serial, calls = random.Random(count), itertools.count(), TEXTS_A_TURN // count

    def texts():
        return [f"{make_text(rng, TEXT_CHARS - 12)} Ref {next(serial)}." for _ in range(count)]

    same = texts()
    sights = {"first sight": lambda: [texts() for _ in range(calls)], "seen before": lambda: [same] * calls}
    results = {
        "agent-memory-guard": measure(guard, sights["first sight"], seconds),
        "a retriever alone": measure(retrieving(None), sights["seen before"], seconds / 10),
    }
    for name, prepare in (
        ("govern, facts", governing(firewall, "fact")),
        ("govern, documents", governing(firewall, "document")),
        ("GovernedRetriever", retrieving(firewall)),
    ):
        for sight, retrievals in sights.items():
            results[f"{name}, {sight}"] = measure(prepare, retrievals, seconds)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=2, help="of CPU for each figure")
    parser.add_argument("--redis-url", help="in place of the embedded store; Redis's own CPU isn't counted")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    with (
        tempfile.TemporaryDirectory() as folder,
        Firewall(os.devnull, data_dir=folder, redis_url=options.redis_url) as firewall,
    ):
        results = {count: run(firewall, count, options.seconds) for count in (10, 1000)}
    if options.json:
        return print(json.dumps(results))
    for count, figures in results.items():
        table = Table("", "CPU, µs", "median wait, µs", "guard's CPU / this", title=f"{count:,} candidates")
        for name, one in figures.items():
            ratio = figures["agent-memory-guard"]["cpu"] / one["cpu"]
            table.add_row(name, f"{one['cpu']:,.0f}", f"{one['wait']:,.0f}", f"{ratio:.2f}")
        Console(width=100).print(table)
    return None


if __name__ == "__main__":
    main()
