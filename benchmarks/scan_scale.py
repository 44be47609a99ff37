"""Time and peak memory of `scan`, `baseline` and its undo, against a synthetic Mem0 on loopback.

python -m benchmarks.scan_scale --memories 100000 1000000 [--redis-url URL]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec

# One row in this many has expired, and a baseline must leave it out.
EXPIRED_EVERY = 10


def row(number):
    return {
        "id": f"{number * 2654435761 % 2**32:08x}-0000-4000-8000-{number:012x}",
        "memory": f"Customer {number} wants orders shipped to depot {number % 97} on weekday mornings",
        "user_id": f"user-{number % 5000}",
        "metadata": {"topic": "shipping", "channel": "chat"},
        "created_at": "2026-01-15T10:30:00Z",
        "updated_at": "2026-01-15T10:30:00Z",
        "expiration_date": None if number % EXPIRED_EVERY else "2026-02-01",
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        is_ping = self.path == "/v1/ping/"
        self.reply({"status": "ok"} if is_ping else row(int(self.path.rstrip("/")[-12:], 16)))

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        query, count = parse_qs(urlsplit(self.path).query), self.server.memories
        page, size = int(query["page"][0]), int(query["page_size"][0])
        rows = [row(number) for number in range((page - 1) * size, min(page * size, count))]
        self.reply({"count": count, "next": "more" if page * size < count else None, "results": rows})

    def reply(self, value):
        body = msgspec.json.encode(value)
        self.send_response_only(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def run(folder, *arguments):
    started = time.monotonic()
    command = [sys.executable, "-m", "memsieve", *arguments, "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{' '.join(arguments)}` failed: {output.decode()}")
    megabytes = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(
        f"  {arguments[0]:<10} {seconds:7.1f} s  {cpu:7.1f} s of CPU  {megabytes:5.0f} MB at most", flush=True
    )
    return json.loads(output)


def measure(memories, redis_url):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as folder:
        server.memories = memories
        threading.Thread(target=server.serve_forever, daemon=True).start()
        upstream = {"kind": "mem0", "url": f"http://127.0.0.1:{server.server_port}"}
        config = {"redis_url": redis_url, "upstreams": {"memories": upstream}}
        Path(folder, "memsieve.yaml").write_text(json.dumps(config))
        print(f"{memories:,} memories", flush=True)
        clean = memories - len(range(0, memories, EXPIRED_EVERY))
        report = run(folder, "scan")
        baseline = run(folder, "baseline", "--yes")
        if (report["scanned"], report["clean"], baseline["memories"]) != (memories, clean, clean):
            sys.exit(f"wrong counts: {report}, {baseline}")
        run(folder, "baselines", "undo", baseline["baseline_id"])
        server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--redis-url", help="An empty Redis, for one size. By default, the embedded store.")
    options = parser.parse_args()
    for memories in options.memories:
        measure(memories, options.redis_url)


if __name__ == "__main__":
    main()
