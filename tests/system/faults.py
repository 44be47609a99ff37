"""Faults to put a rig through. Each lasts until clients have felt it, and mends only what it broke."""

import errno
import resource
import subprocess
from contextlib import contextmanager

from tests.support.services import wait_until
from tests.system.rig import IN_FLIGHT, WORKERS


def kill_workers(rig):
    for worker in rig.workers():
        worker.kill()
    rig.await_outcomes("broken", 1)


def kill_youngest_worker(rig):
    """The other lives on, so that a leak in it would show."""
    worker = rig.workers()[-1]
    worker.kill()
    wait_until(lambda: worker not in rig.workers(), "the worker to end")


def kill_redis(rig):
    rig.redis.kill()
    rig.await_outcomes("503")
    rig.redis.start()


def freeze_redis(rig):
    rig.redis.pause()
    rig.await_outcomes("503")
    rig.redis.resume()


def fill_redis(rig):
    with rig.redis.client() as client:
        client.config_set("maxmemory", client.info("memory")["used_memory"] // 2)
        rig.await_outcomes("503", 40)
        assert client.info("errorstats")["errorstat_OOM"]["count"]
        client.config_set("maxmemory", 0)


@contextmanager
def small_disk(folder):
    """Mount a tmpfs, and say whether this user may."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", folder]
    mounted = subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill_disk(rig):
    assert rig.data_dir.is_mount()
    filler = rig.data_dir / "filler"
    with filler.open("wb", buffering=0) as file:
        # SQLite gives space back when it empties its log, so take that too.
        def refused():
            try:
                while True:
                    file.write(bytes(1 << 16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            return sum(one.label == "503" for one in rig.traffic.outcomes.copy()) >= 40

        wait_until(refused, "a full disk to be felt")
    filler.unlink()


def limit_file_size(rig):
    workers = rig.workers()
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    for worker in workers:
        worker.rlimit(resource.RLIMIT_FSIZE, (1 << 16, hard))
    rig.await_outcomes("503", 40)
    for worker in workers:
        worker.rlimit(resource.RLIMIT_FSIZE, (soft, hard))


def _misbehave(rig, label, count=4, **how):
    rig.store.behave(**how)
    rig.await_outcomes(label, count)
    rig.store.behave()


def slow_upstream(rig):
    _misbehave(rig, "200", len(rig.traffic.outcomes) + 30, delay=0.3)


def hanging_upstream(rig):
    _misbehave(rig, "504", hang=True)


def half_answer(rig):
    _misbehave(rig, "502", half=True)


def half_answer_then_silence(rig):
    _misbehave(rig, "504", half=True, hang=True)


def overload(rig):
    def refused():
        rig.traffic.burst(WORKERS * IN_FLIGHT + 8)
        return any(one.label == "overloaded" for one in rig.traffic.outcomes.copy())

    rig.store.behave(delay=1)
    wait_until(refused, "an overload")
    rig.store.behave()


def endure(rig, fault):
    """Put the rig through a fault until it has recovered by itself. Returns what `Rig.audit` does."""
    fault(rig)
    rig.await_health()
    counts, violations = rig.audit()
    if counts["broken"] and fault not in (kill_workers, kill_youngest_worker):
        violations["a request got no answer"] = counts["broken"]
    if counts["overloaded"] and fault is not overload:
        violations["a request was refused below `limits.in_flight`"] = counts["overloaded"]
    return counts, violations


UPSTREAM_FAULTS = (slow_upstream, hanging_upstream, half_answer, half_answer_then_silence, overload)
