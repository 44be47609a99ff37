"""A real `memsieve serve` for the demo, on the embedded store."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from memsieve.core.errors import ConfigError
from memsieve.keys import SECRET_ENV

_START_SECONDS = 60
_CLIENTS = {
    "app": {"default_labels": {"source_trust": "trusted", "lifecycle_hint": "current"}},
    "crawler": {"default_labels": {"source_trust": "untrusted"}},
}


class Served(NamedTuple):
    url: str
    # Each client's key, by its name.
    keys: dict[str, str]
    data_dir: Path
    secret: str


@contextmanager
def serve_in_front_of(mem0_url: str, mem0_key: str, folder: Path) -> Iterator[Served]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    keys = {name: secrets.token_hex(24) for name in _CLIENTS}
    config = {
        "listen": f"127.0.0.1:{port}",
        "data_dir": str(folder / "data"),
        "clients": {name: {"key_env": f"{name.upper()}_KEY", **rest} for name, rest in _CLIENTS.items()},
        "upstreams": {"memories": {"kind": "mem0", "url": mem0_url, "api_key_env": "MEM0_API_KEY"}},
    }
    config_file, log_file = folder / "memsieve.yaml", folder / "serve.log"
    config_file.write_text(yaml.safe_dump(config), encoding="utf-8")
    # The user's own settings must not lead the demo to a real Redis or a real ledger.
    env = {name: value for name, value in os.environ.items() if not name.startswith("MEMSIEVE_")}
    env.update({f"{name.upper()}_KEY": key for name, key in keys.items()}, MEM0_API_KEY=mem0_key)
    env[SECRET_ENV] = secret = secrets.token_hex(32)
    command = [sys.executable, "-m", "memsieve", "serve", "--config", str(config_file)]
    with log_file.open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        _wait_for(process, log_file)
        yield Served(f"http://127.0.0.1:{port}", keys, folder / "data", secret)
    finally:
        process.kill()
        process.wait()


def _wait_for(process: subprocess.Popen[bytes], log_file: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while "is listening" not in (log := log_file.read_text(errors="replace")):
        if process.poll() is not None or time.monotonic() > deadline:
            raise ConfigError(f"memsieve didn't start: {log.strip() or 'it printed nothing'}")
        time.sleep(0.05)
