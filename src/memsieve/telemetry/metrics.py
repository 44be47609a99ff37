"""A worker's part in the metrics: keeping its totals posted, and answering a scrape."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import monotonic

from memsieve.core.errors import MemsieveError, UnavailableError
from memsieve.telemetry.board import Board
from memsieve.telemetry.exposition import render
from memsieve.telemetry.tally import Tally

log = logging.getLogger(__name__)

# How old another worker's counts can be, and how much of them a killed worker takes along.
_POST_SECONDS = 0.25
# A scrape must be answered while the ledger hangs, and Prometheus waits ten seconds at most.
_LEDGER_SECONDS = 2


class Metrics:
    def __init__(
        self, tally: Tally, board: Board, workers: int, check_ledger: Callable[[], Awaitable[None]]
    ) -> None:
        self.routes = tally.routes
        self._tally = tally
        self._board = board
        self._workers = workers
        self._check_ledger = check_ledger
        self._failing = False

    async def scrape(self) -> bytes:
        started = monotonic()
        try:
            async with asyncio.timeout(_LEDGER_SECONDS):
                await self._check_ledger()
            ledger_seconds = monotonic() - started
        except (MemsieveError, TimeoutError):
            ledger_seconds = None
        try:
            snapshots = self._board.exchange(self._tally.snapshot())
        except OSError as error:
            # One worker's counts would look like a reset of them all.
            raise UnavailableError(f"the workers can't share their counts: {error.strerror}") from None
        return render(snapshots, self._workers, ledger_seconds)

    @asynccontextmanager
    async def posting(self) -> AsyncIterator[None]:
        self._post()
        task = asyncio.create_task(self._keep_posting())
        try:
            yield
        finally:
            task.cancel()
            self._post()

    async def _keep_posting(self) -> None:
        while True:
            await asyncio.sleep(_POST_SECONDS)
            self._post()

    def _post(self) -> None:
        try:
            self._board.post(self._tally.snapshot())
            self._failing = False
        except OSError as error:
            if not self._failing:
                log.error("the workers can't share their counts: %s", error.strerror)
            self._failing = True
