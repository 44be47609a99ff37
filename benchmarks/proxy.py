"""What memsieve costs, beside the baseline: `python -m benchmarks.proxy --help`."""

import itertools
import os
import platform
import random
import secrets
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import click
import httpx
from rich.console import Console

from benchmarks.baseline import STREAM as BASELINE_STREAM
from benchmarks.harness.compare import Comparison, Target, compare, tables
from benchmarks.harness.load import PATIENCE_SECONDS, BenchmarkError, posts
from benchmarks.harness.processes import Process, asgi_server
from benchmarks.harness.texts import FRESH
from benchmarks.scenarios import PINECONE_SCENARIOS, QUERY, SCENARIOS, ZEP_SCENARIOS, Scenario
from tests.support.serve import serve
from tests.support.services import RedisServer

HEADLINE, MOST_LATENCY, MOST_CPU = "search/attested", 0.5, 0.25
LEDGER = "memsieve:{default}:ledger"
KEY = secrets.token_hex(24)
TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}


@dataclass
class Stage:
    redis: RedisServer
    upstream: Process
    baseline: Process
    memsieve: Process

    def entries(self, stream: str) -> int:
        with self.redis.client() as client:
            return client.xinfo_stream(stream)["entries-added"] if client.exists(stream) else 0

    def target(self, name: str, path: str, bodies: list, scheme: str, check) -> Target:
        server, stream = {
            "direct": (self.upstream, None),
            "baseline": (self.baseline, BASELINE_STREAM),
            "memsieve": (self.memsieve, LEDGER),
        }[name]
        requests = posts(server.url + path, bodies, {"Authorization": f"{scheme} {KEY}"})
        return Target(
            name, server.url, server.pid, requests, check, stream and (lambda: self.entries(stream))
        )


@contextmanager
def staged(kind: str = "mem0") -> Iterator[Stage]:
    with ExitStack() as stack:
        enter = stack.enter_context
        redis = enter(RedisServer())
        upstream = enter(asgi_server(f"benchmarks.canned_{kind}:app", lifespan="off"))
        baseline = enter(
            asgi_server("benchmarks.baseline:app", UPSTREAM_URL=upstream.url, REDIS_URL=redis.url)
        )
        config = {
            "redis_url": redis.url,
            # 32 searches of 1,000 rows at once keep one worker from Redis's answer for seconds.
            "limits": {"store_seconds": PATIENCE_SECONDS, "upstream_seconds": PATIENCE_SECONDS},
            "clients": {"app": {"key_env": "APP_KEY", "max_trust": "trusted", "default_labels": TRUSTED}},
            "upstreams": {"memories": {"kind": kind, "url": upstream.url, "api_key_env": "STORE_KEY"}},
        }
        server = enter(
            serve(enter(tempfile.TemporaryDirectory()), config, {"APP_KEY": KEY, "STORE_KEY": "k"})
        )
        yield Stage(redis, upstream, baseline, Process(server.url, server.pid))


def search_targets(stage: Stage, scenario: Scenario) -> tuple[Target | None, Target, Target]:
    memories, path = scenario.memories(), "/v3/memories/search/"
    _store(f"{stage.memsieve.url}/proxy/memories" if scenario.trusted else stage.upstream.url, memories)
    bodies = [{"query": QUERY, "filters": {"user_id": user}, "top_k": scenario.top_k} for user in memories]

    return _searches(stage, scenario, path, path, bodies, "results", lambda row: row["memory"])


def pinecone_targets(stage: Stage, scenario: Scenario) -> tuple[Target | None, Target, Target]:
    rng, memories = random.Random(scenario.name), scenario.memories()

    def vector() -> list[float]:
        return [round(rng.gauss(0, 0.03), 9) for _ in range(scenario.dimensions or 8)]

    with _writer(f"{stage.memsieve.url}/proxy/memories/idx/docs") as write:
        for namespace, rows in memories.items():
            vectors = [
                {"id": str(uuid.uuid4()), "values": vector(), "metadata": {"text": text, **metadata}}
                for text, metadata in rows
            ]
            write("/vectors/upsert", {"namespace": namespace, "vectors": vectors})
    asked = {"topK": scenario.top_k, "includeMetadata": True, "includeValues": bool(scenario.dimensions)}
    bodies = [{"namespace": namespace, "vector": vector(), **asked} for namespace in memories]
    return _searches(
        stage, scenario, "/query", "/idx/docs/query", bodies, "matches", lambda row: row["metadata"]["text"]
    )


def zep_targets(stage: Stage, scenario: Scenario) -> tuple[Target | None, Target, Target]:
    graph = f"/api/v4/graphs/{uuid.uuid4()}"
    with _writer(f"{stage.memsieve.url}/proxy/memories" if scenario.trusted else stage.upstream.url) as write:
        for text, metadata in next(iter(scenario.memories().values())):
            write(f"{graph}/episodes", {"data": text, "metadata": metadata})
    path = f"{graph}/search/edges?page_size={scenario.top_k}"
    return _searches(stage, scenario, path, path, [{"query": QUERY}], "items", lambda row: row["fact"])


def _searches(
    stage: Stage, scenario: Scenario, path: str, proxied_path: str, bodies: list, key: str, text_of
) -> tuple[Target | None, Target, Target]:
    def whole(reply: dict) -> bool:
        return len(reply[key]) == scenario.top_k

    def filtered(reply: dict) -> bool:
        return len(reply[key]) == scenario.unexpired(scenario.top_k)

    def is_marked_rightly(row: dict) -> bool:
        # Among a thousand generated texts, a few look like each other's corrections.
        reason = (row.get("metadata") or row.get("attributes") or {}).get("memsieve_reason")
        return reason in ("superseded", "conflict") or text_of(row).startswith("[") != scenario.trusted

    def governed(reply: dict) -> bool:
        return len(reply[key]) == min(scenario.top_k, scenario.unexpired(scenario.stored)) and all(
            "expires_at" not in row.get("metadata", row)
            and "invalid_at" not in row
            and is_marked_rightly(row)
            and len(row.get("values", ())) == scenario.dimensions
            for row in reply[key]
        )

    return (
        stage.target("direct", path, bodies, "Token", whole),
        stage.target("baseline", path, bodies, "Token", filtered),
        stage.target("memsieve", f"/proxy/memories{proxied_path}", bodies, "Token", governed),
    )


def govern_targets(stage: Stage, scenario: Scenario) -> tuple[Target | None, Target, Target]:
    labels = (
        {"authority": {"source_trust": "trusted"}, "lifecycle_hint": "current"} if scenario.trusted else {}
    )

    def candidate(text: str, metadata: dict) -> dict:
        name = (FRESH if scenario.fresh else "") + str(uuid.uuid4())
        return {"external_memory_id": name, "source_backend": "mem0", "text": text, "metadata": metadata}

    bodies = [
        {"query_text": QUERY, "candidates": [candidate(*memory) | labels for memory in memories]}
        for memories in scenario.memories().values()
    ]
    path, kept = "/v1/memory/govern", scenario.unexpired(scenario.stored)

    def filtered(reply: dict) -> bool:
        return len(reply["agent_context"]["use_now_memory_ids"]) == kept

    def governed(reply: dict) -> bool:
        # Of a thousand generated facts, some contradict each other.
        granted = (["trusted_current" if scenario.trusted else "unverified"], ["conflict"])
        reasons = [one["reason_codes"] for one in reply["memory_use_receipt"]["decision_summaries"]]
        admitted = sum(one in granted for one in reasons)
        return (admitted, reply["memory_firewall"]["blocked_count"]) == (kept, scenario.stored - kept)

    return (
        None,
        stage.target("baseline", path, bodies, "Bearer", filtered),
        stage.target("memsieve", path, bodies, "Bearer", governed),
    )


@contextmanager
def _writer(url: str) -> Iterator[Callable[[str, dict], None]]:
    def write(path: str, body: dict) -> None:
        if (reply := client.post(path, json=body)).is_error:
            raise BenchmarkError(f"a write was answered {reply.status_code}: {reply.text[:300]}")

    with httpx.Client(base_url=url, headers={"Authorization": f"Token {KEY}"}, timeout=60) as client:
        yield write


def _store(url: str, memories: dict[str, list[tuple[str, dict]]]) -> None:
    with _writer(url) as write:
        for user, rows in memories.items():
            for metadata, alike in itertools.groupby(rows, lambda row: row[1]):
                messages = [{"role": "user", "content": text} for text, _ in alike]
                body = {"messages": messages, "user_id": user, "metadata": metadata, "infer": False}
                write("/v3/memories/add/", body)


JOBS = {
    f"{name}/{scenario.name}": (kind, make_targets, scenario)
    for name, kind, make_targets, scenarios in (
        ("search", "mem0", search_targets, SCENARIOS),
        ("govern", "mem0", govern_targets, [one for one in SCENARIOS if one.stored == one.top_k]),
        ("pinecone", "pinecone", pinecone_targets, PINECONE_SCENARIOS),
        ("zep", "zep", zep_targets, ZEP_SCENARIOS),
    )
    for scenario in scenarios
}


def measure(names: list[str], seconds: float) -> dict[str, Comparison]:
    results = {}
    for name in names:
        click.echo(f"measuring {name}", err=True)
        kind, make_targets, scenario = JOBS[name]
        # New servers, so that no scenario pays for the upkeep of another's ledger.
        with staged(kind) as stage:
            results[name] = compare(*make_targets(stage, scenario), stage.redis.process.pid, seconds)
    return results


@click.command(epilog=f"Scenarios: {', '.join(JOBS)}.")
@click.option("--only", multiple=True, metavar="TEXT", help="Run the scenarios whose name has this in it.")
@click.option(
    "--seconds",
    type=click.FloatRange(0.01, 60),
    default=2.0,
    show_default=True,
    help="For each server, at one connection and again under load.",
)
@click.option("--check", is_flag=True, help=f"Exit with 1 unless {HEADLINE} meets its goals.")
def main(only: tuple[str, ...], seconds: float, check: bool) -> None:
    """Measure a direct call, the baseline and `memsieve serve` in one interleaved run, on loopback."""
    names = [name for name in JOBS if not only or any(part in name for part in only)]
    if not names or (check and HEADLINE not in names):
        raise click.UsageError(f"--only leaves out {HEADLINE if names else 'every scenario'}")
    try:
        results = measure(names, seconds)
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from None
    console = Console(highlight=False)
    console.print(f"\nPython {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n")
    console.print(*tables(results))
    if headline := results.get(HEADLINE):
        met = headline.latency_ratio <= MOST_LATENCY and headline.cpu_ratio <= MOST_CPU
        goals = f"latency ratio at most {MOST_LATENCY}, CPU ratio at most {MOST_CPU}"
        console.print(f"{HEADLINE}, {goals}: {'met' if met else 'MISSED'}")
        if check and not met:
            raise SystemExit(1)


if __name__ == "__main__":
    main()
