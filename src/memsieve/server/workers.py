"""Several worker processes on one listening socket."""

import multiprocessing
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from memsieve.bugs import describe_bug
from memsieve.core.errors import ConfigError, Issue, MemsieveError
from memsieve.server.errors import log

# Serves until SIGTERM, in the numbered place, and calls its second argument once it is ready.
Work = Callable[[int, Callable[[], None]], None]

# A worker that can't start must not be started in a tight loop.
_RESTART_SECONDS = 1
_POLL_SECONDS = 0.1


class _Worker:
    def __init__(self, work: Work, place: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.reports, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_run, args=(work, place, sender))
        self.process.start()
        self.started = time.monotonic()
        sender.close()

    def report(self) -> ConfigError | None:
        """Wait for the next word from the worker: `None` that it is ready, or else why it ended."""
        try:
            failure: tuple[str, tuple[Issue, ...]] | None = self.reports.recv()
        except EOFError:
            self.process.join()
            return ConfigError(f"a worker ended with exit code {self.process.exitcode}")
        return None if failure is None else ConfigError(failure[0], issues=failure[1])


def supervise(work: Work, count: int, ready: Callable[[], None], closing: Callable[[], None]) -> None:
    """A failure at the start ends them all. After that, a worker that ends is replaced."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))
    workers: list[_Worker] = []
    try:
        workers.extend(_Worker(work, place) for place in range(count))
        for worker in workers:
            if (failure := worker.report()) and not signals:
                raise failure
        if not signals:
            ready()
        while not signals:
            _replace_ended(workers, work)
            time.sleep(_POLL_SECONDS)
    finally:
        # Once the workers close it too, new connections are refused rather than left waiting.
        closing()
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join()


def _replace_ended(workers: list[_Worker], work: Work) -> None:
    for index, worker in enumerate(workers):
        if worker.process.is_alive() or time.monotonic() < worker.started + _RESTART_SECONDS:
            continue
        failure = worker.report() or worker.report()
        log.error("starting another worker: %s", failure)
        worker.reports.close()
        workers[index] = _Worker(work, index)


def _run(work: Work, place: int, reports: Connection) -> None:
    # Ctrl-C reaches the whole group. Until the server handles it, the supervisor's SIGTERM is enough.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        work(place, lambda: reports.send(None))
    except MemsieveError as error:
        reports.send((error.message, error.issues))
    except Exception as error:
        reports.send((describe_bug(error), ()))


def _stop_with_supervisor() -> None:
    """An orphan would keep the port."""
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    signal.raise_signal(signal.SIGTERM)
