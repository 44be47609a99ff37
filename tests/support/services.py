"""Real servers for tests and benchmarks: found on PATH, or else installed from conda-forge."""

import asyncio
import fcntl
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

SERVICES = Path(__file__).resolve().parents[2] / ".services"
CHANNEL = "conda-forge"
START_SECONDS = 60


class ServiceError(RuntimeError):
    pass


def find_program(name, *packages):
    """The path of a program. If PATH lacks it, `packages` are installed together, once."""
    return shutil.which(name) or str(install(name, *packages) / "bin" / name)


def install(name, *packages):
    prefix = SERVICES / name
    receipt, wanted = prefix / "installed.txt", "\n".join(packages)
    SERVICES.mkdir(exist_ok=True)
    with open(SERVICES / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != wanted:
            _install_into(prefix, packages)
            receipt.write_text(wanted)
    return prefix


def _install_into(prefix, packages):
    # A process of its own, because the caller may be inside a running event loop.
    command = [sys.executable, "-m", "tests.support.services", str(prefix), *packages]
    done = subprocess.run(command, cwd=SERVICES.parent, capture_output=True, text=True)
    if done.returncode:
        raise ServiceError(
            f"{prefix.name} is not on PATH, and installing it from {CHANNEL} failed:\n{done.stderr[-2000:]}"
        )


async def _solve_and_install(prefix, packages):
    import rattler

    records = await rattler.solve([CHANNEL], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


_PORTS = range(12_000, 32_000)
_ports = itertools.cycle(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def free_port():
    """One below the range of outgoing connections, any of which could take it before its server does."""
    for port in itertools.islice(_ports, len(_PORTS)):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise ServiceError("no loopback port is free")


def wait_until(condition, what, seconds=START_SECONDS):
    """Poll until `condition()` is true, and return what it gave."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise ServiceError(f"waited {seconds} s for {what}")
        time.sleep(0.01)
    return result


class RedisServer:
    """`with RedisServer("--appendonly", "yes") as server`. Port and files stay across restarts."""

    def __init__(self, *arguments):
        self.arguments = [str(argument) for argument in arguments]
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._directory = tempfile.TemporaryDirectory(prefix="redis-")
        self.directory = Path(self._directory.name)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def client(self, **options):
        return redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), **options)

    def start(self):
        program = find_program("redis-server", "redis-server>=7.2")
        command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.arguments]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        try:
            wait_until(self._answers, "Redis to start")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def pause(self):
        """Keep connections open and answer nothing, until `resume`."""
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.kill()
        self._directory.cleanup()

    def _end(self, how):
        if self.process is not None:
            self.process.send_signal(how)
            self.resume()
            self.process.wait(START_SECONDS)
            self.process = None

    def _answers(self):
        if self.process.poll() is not None:
            raise ServiceError(f"Redis stopped:\n{(self.directory / 'log').read_text()[-2000:]}")
        try:
            with self.client() as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False


if __name__ == "__main__":
    asyncio.run(_solve_and_install(sys.argv[1], sys.argv[2:]))
    # rattler's threads can abort an interpreter that is shutting down.
    os._exit(0)
