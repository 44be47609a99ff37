"""A runtime on an event loop of its own, so that callers may be on any thread and any loop, or none."""

import asyncio
import selectors
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from memsieve.config.settings import Settings
from memsieve.core.errors import StoreError, UnavailableError
from memsieve.core.model import Judgement
from memsieve.firewall import Inquiry
from memsieve.library.inline import Inline
from memsieve.runtime import Runtime, open_runtime
from memsieve.stores.sqlite import SqliteStore

T = TypeVar("T")
Job = Callable[[Runtime], Coroutine[Any, Any, T]]

_OBSERVE_SECONDS = 0.1
_LAST_UPKEEP_SECONDS = 2
# A forked child shares its parent's epoll set, and would take sockets out of it as it cleans up.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def closed_error() -> UnavailableError:
    return UnavailableError("this firewall is closed", code="closed")


class _Workers(ThreadPoolExecutor):
    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            return super().submit(work, *args, **kwargs)
        except RuntimeError:
            # Python shuts thread pools before it calls `atexit`, where the last upkeep is done.
            done: Future[T] = Future()
            done.set_result(work(*args, **kwargs))
            return done


class Host:
    def __init__(self, settings: Settings) -> None:
        """Raises what opening the runtime raises."""
        self._loop = asyncio.SelectorEventLoop(_Selector())
        self._renew_workers()
        self._lock = threading.Lock()
        self._closed = False
        self._stopping = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._unobserved: deque[tuple[Inquiry, Sequence[Judgement]]] = deque()
        opened: Future[Runtime] = Future()
        self._thread = threading.Thread(
            target=self._live, args=(settings, opened), name="memsieve", daemon=True
        )
        self._thread.start()
        self._runtime = opened.result()
        # Redis and evidence resolvers are waited for, which takes a loop.
        waits = settings.redis_url or settings.resolvers
        self.inline = None if waits else Inline(self._runtime, self._observe_soon)

    def submit(self, job: Job[T]) -> Future[T]:
        """The job runs to its end even if its caller leaves, so that no record is half written."""
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise closed_error()
            self._loop.call_soon_threadsafe(self._begin, job, result)
        return result

    def close(self) -> None:
        if self.inline is not None:
            self.inline.close()
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """With no SQLite connection open: in a child, one would pass for locks that it doesn't hold."""
        parked, resumed = threading.Event(), threading.Event()

        def park() -> None:
            try:
                self._workers.shutdown()
                self._renew_workers()
                if isinstance(self._runtime.store, SqliteStore):
                    self._runtime.store.release_file()
            finally:
                parked.set()
            resumed.wait()

        with nullcontext() if self.inline is None else self.inline.lock:
            if self.inline is not None:
                self.inline.release_file()
            self._loop.call_soon_threadsafe(park)
            try:
                parked.wait()
                yield
            finally:
                resumed.set()

    def _renew_workers(self) -> None:
        self._workers = _Workers(thread_name_prefix="memsieve")
        self._loop.set_default_executor(self._workers)

    def _live(self, settings: Settings, opened: Future[Runtime]) -> None:
        try:
            self._loop.run_until_complete(self._serve(settings, opened))
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)
        finally:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._workers.shutdown()
            self._loop.close()

    async def _serve(self, settings: Settings, opened: Future[Runtime]) -> None:
        async with open_runtime(settings, serving=True, proxying=False) as runtime:
            opened.set_result(runtime)
            await self._stopping.wait()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=settings.limits.store_seconds)
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._observe()
            # A short program ends before the upkeep's first round does.
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(_LAST_UPKEEP_SECONDS):
                    await runtime.store.keeper.tend()

    def _begin(self, job: Job[T], result: Future[T]) -> None:
        task = self._loop.create_task(self._do(job, result))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _do(self, job: Job[T], result: Future[T]) -> None:
        try:
            self._observe()
            result.set_result(await job(self._runtime))
        except asyncio.CancelledError:
            result.set_exception(closed_error())
        except Exception as error:
            result.set_exception(error)

    def _observe_soon(self, inquiry: Inquiry, judgements: Sequence[Judgement]) -> None:
        """The observers belong to the loop, which is woken once for many retrievals."""
        self._unobserved.append((inquiry, judgements))
        if len(self._unobserved) == 1:
            self._loop.call_soon_threadsafe(self._loop.call_later, _OBSERVE_SECONDS, self._observe)

    def _observe(self) -> None:
        while self._unobserved:
            retrieval = self._unobserved.popleft()
            for observer in self._runtime.firewall.observers:
                observer(*retrieval)
