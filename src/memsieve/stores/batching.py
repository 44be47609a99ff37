"""Group commit: calls that arrive while one batch is under way leave together in the next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from memsieve.core.errors import StoreError

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """Batches run in a task of their own, so a cancelled caller harms nobody else."""

    def __init__(
        self, handle: Callable[[list[Job]], Awaitable[Sequence[Result]]], seconds: float, late: str
    ) -> None:
        self._handle = handle
        self._seconds = seconds
        self._late = late
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[Job, asyncio.Future[Result], float]] = []
        self._running: list[tuple[Job, asyncio.Future[Result], float]] = []
        self._wake: asyncio.Future[None] | None = None
        # One timer serves every call: it is set for the oldest, and set again only when it rings.
        self._alarm: asyncio.TimerHandle | None = None
        self._overdue = False
        self._task = self._loop.create_task(self._work())

    def submit(self, job: Job) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = self._loop.create_future()
        deadline = self._loop.time() + self._seconds
        self._waiting.append((job, future, deadline))
        if self._wake is not None:
            self._wake.set_result(None)
            self._wake = None
        if self._alarm is None:
            self._alarm = self._loop.call_at(deadline, self._ring)
        return future

    async def close(self) -> None:
        """Finish what was submitted, within its deadline."""
        while pending := [future for _, future, _ in self._running + self._waiting if not future.done()]:
            await asyncio.wait(pending)
        if self._alarm is not None:
            self._alarm.cancel()
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _work(self) -> None:
        while True:
            if not self._waiting:
                self._wake = self._loop.create_future()
                await self._wake
            self._running, self._waiting = self._waiting, []
            try:
                results = await self._handle([job for job, _, _ in self._running])
            except asyncio.CancelledError:
                if not self._overdue or self._task.uncancel():
                    raise
                self._fail(StoreError(self._late))
            except Exception as error:
                self._fail(error)
            else:
                for (_, future, _), result in zip(self._running, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            self._running = []
            self._overdue = False

    def _fail(self, error: Exception) -> None:
        for _, future, _ in self._running:
            if not future.done():
                future.set_exception(error)

    def _ring(self) -> None:
        self._alarm = None
        now = self._loop.time()
        if self._running and self._running[0][2] <= now and not self._overdue:
            self._overdue = True
            self._task.cancel()
        calls = self._waiting if self._overdue else self._running + self._waiting
        if calls:
            self._alarm = self._loop.call_at(max(calls[0][2], now + 0.001), self._ring)
