"""What the Postgres proxy adds, beside PgBouncer and HTTP: `python -m benchmarks.postgres --help`."""

import json
import os
import platform
import secrets
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import click
import psutil
import psycopg

from benchmarks.harness.processes import asgi_server
from tests.support.postgres import PASSWORD, Postgres, hand_over, unprivileged
from tests.support.serve import serve
from tests.support.services import RedisServer, free_port, wait_until

KEY = secrets.token_hex(24)
SEARCH = "SELECT id, content, metadata FROM memories ORDER BY embedding <-> %s::vector LIMIT 10"
METADATA = {"topic": "preferences", "user_id": "ann"}
TEXTS = [f"The customer's order number {n} is to be sent by rail, in plain packaging" for n in range(10)]
Call = Callable[[], Any]
# Latency, and the proxy's CPU.
Cost = tuple[float, float]


@contextmanager
def pgbouncer(postgres: Postgres) -> Iterator[tuple[str, int]]:
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise click.ClickException("PgBouncer is not installed; Debian has it as `pgbouncer`")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as name:
        folder = Path(name)
        (folder / "users").write_text(f'"app" "{PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            "server_tls_sslmode = disable\nlogfile = log\n"
        )
        hand_over(folder)
        with subprocess.Popen([program, "-q", "ini"], cwd=folder, **unprivileged()) as process:
            try:
                log = folder / "log"
                wait_until(lambda: log.exists() and "process up" in log.read_text(), "PgBouncer to start")
                yield f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/postgres", process.pid
            finally:
                process.terminate()


def measure(calls: dict[str, tuple[Call, int | None]], rounds: int) -> dict[str, Cost]:
    """For each, the median latency and its proxy's CPU for one call, in microseconds. They take turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    spent = dict.fromkeys(calls, 0.0)
    for turn in range(rounds + 1):
        for name, (call, pid) in calls.items():
            before = _cpu(pid)
            for _ in range(100):
                started = time.perf_counter()
                call()
                # The first turn warms up.
                times[name] += [time.perf_counter() - started] if turn else []
            spent[name] += _cpu(pid) - before if turn else 0
    return {name: (statistics.median(times[name]) * 1e6, spent[name] / rounds * 1e4) for name in calls}


def _cpu(pid: int | None) -> float:
    # psutil counts in ticks of 10 ms, and this in nanoseconds.
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat") if pid else ()
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def compare(title: str, calls: dict[str, tuple[Call, int | None]], rounds: int) -> dict[str, Cost]:
    found = measure(calls, rounds)
    added = {
        name: (latency - found["http direct" if name.startswith("http") else "direct"][0], cpu)
        for name, (latency, cpu) in found.items()
    }
    click.echo(f"\n{title}")
    for name, (latency, cpu) in found.items():
        click.echo(f"  {name:14} {latency:7.0f} us  adds {added[name][0]:6.0f} us  proxy CPU {cpu:6.0f} us")
    return added


def ratio(ours: Cost, theirs: Cost, whose: str, aim: str) -> None:
    latency = f"{ours[0] / theirs[0]:.2f}" if theirs[0] > 0 else "(lost in noise)"
    click.echo(
        f"  {latency} times {whose} added latency, and {ours[1] / theirs[1]:.2f} times its CPU; aim: {aim}"
    )


def http_call(address: str, path: str, body: dict) -> Call:
    connection, data = HTTPConnection(address.removeprefix("http://")), json.dumps(body).encode()
    headers = {"Authorization": f"Token {KEY}", "Content-Type": "application/json"}

    def call() -> bytes:
        connection.request("POST", path, data, headers)
        reply = connection.getresponse()
        answer = reply.read()
        if reply.status != 200:
            raise click.ClickException(f"{path} answered {reply.status}: {answer[:200]!r}")
        return answer

    return call


def stream(connection: psycopg.Connection, pid: int, rows: int) -> None:
    server = psutil.Process(pid)
    before = most = server.memory_info().rss
    started, count = time.perf_counter(), 0
    for count, _ in enumerate(connection.cursor().stream("SELECT id, content FROM big", size=1000), 1):
        most = max(most, server.memory_info().rss) if count % 1000 == 0 else most
    if count != rows:
        raise click.ClickException(f"{count:,} of {rows:,} rows came")
    seconds, grown = time.perf_counter() - started, (most - before) / 2**20
    click.echo(f"\n{rows:,} rows of 1 KB streamed in {seconds:.1f} s, and memsieve grew by {grown:.0f} MB")


@click.command(help=__doc__)
@click.option("--rounds", default=20, help="Turns of 100 calls for each target.")
@click.option("--rows", default=100_000, help="Rows to stream; 0 leaves that out.")
def main(rounds: int, rows: int) -> None:
    click.echo(f"{platform.platform()}, {os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}; no TLS")
    with ExitStack() as stack:
        enter = stack.enter_context
        postgres, redis = enter(Postgres()), enter(RedisServer())
        mem0 = enter(asgi_server("benchmarks.canned_mem0:app", lifespan="off"))
        listen, labels = f"127.0.0.1:{free_port()}", {"source_trust": "trusted", "lifecycle_hint": "current"}
        config = {
            "redis_url": redis.url,
            "clients": {"app": {"key_env": "APP_KEY", "default_labels": labels}},
            "upstreams": {
                "documents": {
                    "kind": "pgvector",
                    "url": f"{postgres.url()}?sslmode=disable",
                    "listen": listen,
                },
                "memories": {"kind": "mem0", "url": mem0.url},
            },
        }
        server = enter(serve(enter(tempfile.TemporaryDirectory()), config, {"APP_KEY": KEY}))
        urls = {
            "direct": (postgres.url(), None),
            "pgbouncer": enter(pgbouncer(postgres)),
            "memsieve": (f"postgresql://app:{KEY}@{listen}/postgres", server.pid),
        }
        links = {
            name: (enter(psycopg.connect(url, autocommit=True, sslmode="disable")), pid)
            for name, (url, pid) in urls.items()
        }
        ours = links["memsieve"][0]
        ours.execute("""
            CREATE TABLE memories (id int PRIMARY KEY, content text, metadata jsonb, embedding vector(3));
            CREATE TABLE big (LIKE memories); CREATE TABLE plain AS SELECT 1 AS id, 'x' AS note""")
        for n, text in enumerate(TEXTS):
            ours.execute(
                "INSERT INTO memories VALUES (%s, %s, %s, %s)", (n, text, json.dumps(METADATA), f"[{n},0,0]")
            )
        if [row[1] for row in ours.execute(SEARCH, ["[0,0,0]"])] != TEXTS:
            raise click.ClickException("the governed search doesn't deliver its ten rows whole")

        def calls(*arguments: object, **options: object) -> dict[str, tuple[Call, int | None]]:
            return {
                name: (lambda link=link: link.execute(*arguments, **options).fetchall(), pid)
                for name, (link, pid) in links.items()
            }

        for title, each in (
            ("simple", calls("SELECT note FROM plain WHERE id = 1", prepare=False)),
            ("prepared", calls("SELECT note FROM plain WHERE id = %s", [1], prepare=True)),
            ("parsed each time", calls("SELECT note FROM plain WHERE id = %s", [1], prepare=False)),
        ):
            added = compare(f"Not governed, {title}", each, rounds)
            ratio(added["memsieve"], added["pgbouncer"], "PgBouncer's", "2 at most")

        body = {"query": "packaging", "filters": {"user_id": "ann"}, "top_k": 10}
        path, messages = "/v3/memories/search/", [{"role": "user", "content": text} for text in TEXTS]
        added_through = {"messages": messages, "user_id": "ann", "metadata": METADATA, "infer": False}
        http_call(server.url, "/proxy/memories/v3/memories/add/", added_through)()
        http = {
            "http direct": (http_call(mem0.url, path, body), None),
            "http memsieve": (http_call(server.url, f"/proxy/memories{path}", body), server.pid),
        }
        if [row["memory"] for row in json.loads(http["http memsieve"][0]())["results"]] != TEXTS:
            raise click.ClickException("the HTTP search doesn't deliver its ten memories whole")
        for title, prepare in (("prepared", True), ("parsed each time", False)):
            each = calls(SEARCH, ["[0,0,0]"], prepare=prepare) | http
            added = compare(f"Governed, 10 rows, {title}; and a Mem0 search of 10 over HTTP", each, rounds)
            ratio(added["memsieve"], added["http memsieve"], "the HTTP proxy's", "below 1")

        if rows:
            fill = "INSERT INTO big SELECT n, n || repeat(' word', 200) FROM generate_series(1, %s::int) n"
            links["direct"][0].execute(fill, [rows])
            stream(ours, server.pid, rows)


if __name__ == "__main__":
    main()
