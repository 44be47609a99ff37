"""A real `memsieve serve` process on a free loopback port.

with serve(tmp_path, {"upstreams": {...}}, env={"APP_KEY": ...}) as server:
    httpx.post(f"{server.url}/v1/memory/govern", json=...)
    server.cli("ledger", "tail", "--json").stdout
"""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from tests.support.services import free_port
from tests.support.services import wait_until as wait_for

MEMSIEVE = (sys.executable, "-m", "memsieve")
READY = "memsieve is listening on"
KEYS = {"APP_KEY": "app-key-of-some-length", "READER_KEY": "reader-key-of-some-length"}


def environment(env=None):
    """The developer's own memsieve keys stay out of a test."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEMSIEVE_")}
    return {**inherited, "MEM0_TELEMETRY": "False", **(env or {})}


def run_cli(folder, *args, env=None, stdin="", program=MEMSIEVE):
    """Run a command in `folder`. The result has `returncode`, `stdout` and `stderr`."""
    command = [*program, *map(str, args)]
    return subprocess.run(
        command, cwd=folder, env=environment(env), input=stdin, capture_output=True, text=True, timeout=120
    )


class Server:
    """Change `config` or `env` before `restart()` to start again with other settings."""

    def __init__(self, folder, config=None, env=None, program=MEMSIEVE):
        self.folder = Path(folder)
        self.config = {"listen": f"127.0.0.1:{free_port()}", **(config or {})}
        self.env = dict(env or {})
        self.config_file = self.folder / "memsieve.yaml"
        self.process = None
        self._program = program
        self._log_file = self.folder / "serve.log"

    @property
    def url(self):
        return f"{'https' if self.config.get('tls') else 'http'}://{self.config['listen']}"

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """What the process has printed since it last started."""
        return self._log_file.read_text()

    @property
    def operator_key(self):
        file = self.folder / self.config.get("data_dir", ".memsieve") / "operator.key"
        return self.env.get("MEMSIEVE_OPERATOR_KEY") or file.read_text().strip()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(yaml.safe_dump(self.config, sort_keys=False))
        with self._log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*self._program, "serve", "--config", str(self.config_file)],
                cwd=self.folder,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: READY in self.log or self.process.poll() is not None, "memsieve to start")
        assert self.process.poll() is None, f"memsieve exited with {self.process.returncode}:\n{self.log}"

    def stop(self):
        """Stop gracefully, and return the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self):
        """As `kill -9`, of the workers too."""
        for process in [psutil.Process(self.pid), *psutil.Process(self.pid).children()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def restart(self):
        """Start again on the same port, with the same data."""
        self.stop()
        self.start()

    def cli(self, *args, stdin=""):
        return run_cli(
            self.folder, *args, "--config", self.config_file, env=self.env, stdin=stdin, program=self._program
        )


@contextmanager
def serve(folder, config=None, env=None, program=MEMSIEVE):
    server = Server(folder, config, env, program)
    try:
        server.start()
        yield server
    finally:
        if server.process:
            server.stop()
