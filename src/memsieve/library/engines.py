"""The hosts of this process: shared by firewalls with the same settings, and seen through fork and exit."""

import atexit
import os
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from memsieve.config.settings import Settings
from memsieve.keys import load_keys
from memsieve.library.host import Host, closed_error

# Held while a host opens or closes, and across a fork.
_lock = threading.Lock()
_engines: dict[tuple[object, ...], "Engine"] = {}
_pauses = ExitStack()
# What a child got from its parent. Collected, it would say goodbye on the parent's sockets.
_inherited: list[object] = []


class Engine:
    """A host for as long as it has users, in whichever process they find themselves."""

    def __init__(self, key: tuple[object, ...], settings: Settings) -> None:
        self._key = key
        self._settings = settings
        self.users = 0
        self.running: Host | None = Host(settings)

    @property
    def host(self) -> Host:
        if (host := self.running) is None:
            with _lock:
                if not self.users:
                    raise closed_error()
                host = self.running = self.running or Host(self._settings)
        return host

    def leave(self) -> None:
        with _lock:
            self.users -= 1
            if not self.users:
                del _engines[self._key]
                self.stop()

    def stop(self) -> None:
        host, self.running = self.running, None
        if host is not None:
            host.close()


def join_engine(settings: Settings) -> Engine:
    # A new firewall must start from the files as they are now, and be refused if they are wrong.
    policy = None
    if settings.policy is not None:
        with suppress(OSError):
            policy = Path(settings.policy).read_bytes()
    key = msgspec.json.encode(settings), policy, load_keys(Path(settings.data_dir)).fingerprint
    with _lock:
        engine = _engines[key] = _engines.get(key) or Engine(key, settings)
        engine.users += 1
        return engine


@atexit.register
def _stop_all() -> None:
    with _lock:
        for engine in _engines.values():
            engine.stop()


def _before_fork() -> None:
    _pauses.enter_context(_lock)
    for engine in _engines.values():
        if engine.running is not None:
            _pauses.enter_context(engine.running.paused())


def _in_child() -> None:
    global _lock
    # Nothing is resumed: the threads that held these locks are not in this process.
    _inherited.append(_pauses.pop_all())
    _lock = threading.Lock()
    for engine in _engines.values():
        _inherited.append(engine.running)
        engine.running = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_pauses.close, after_in_child=_in_child)
