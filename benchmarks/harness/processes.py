"""The servers of a benchmark, each a process of its own on loopback."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness.load import BenchmarkError
from tests.support.services import free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Process:
    url: str
    pid: int


@contextmanager
def asgi_server(app: str, lifespan: str = "on", **env: str) -> Iterator[Process]:
    """Run `module:name` on uvicorn, with uvloop and httptools and no access log."""
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --loop uvloop --http httptools --lifespan {lifespan}"
    quiet = "--no-access-log --log-level warning --timeout-keep-alive 600"
    command = [sys.executable, "-m", "uvicorn", app, *options.split(), *quiet.split()]
    process = subprocess.Popen(command, cwd=ROOT, env={**os.environ, **env})

    def listening() -> bool:
        if process.poll() is not None:
            raise BenchmarkError(f"{app} exited with {process.returncode}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listening, app)
        yield Process(f"http://127.0.0.1:{port}", process.pid)
    finally:
        process.kill()
        process.wait()


def cpu_seconds(pid: int) -> float:
    """User and system time of a process, its threads and its workers."""
    parent = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children(recursive=True)))
