"""A retrieval in the caller's own thread, which spares it two hops and an event loop.

On the embedded store the pipeline never really waits, so its coroutine ends in one step. Whatever doesn't,
such as a locked file or a mistake in the request, is left for the event loop to do from the start.
"""

import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from memsieve.core.entries import Entry, Prompt
from memsieve.core.model import Judgement
from memsieve.firewall import Inquiry
from memsieve.runtime import Runtime
from memsieve.stores.rows import prepare
from memsieve.stores.sqlite import SqliteStore
from memsieve.stores.sqlite_file import SqliteFile

T = TypeVar("T")


class _ImmediateStore(SqliteStore):
    async def run(self, work: Callable[[SqliteFile], T]) -> T:
        return work(self.open())

    async def append(
        self,
        tenant: str,
        entry: Entry,
        prompt: Prompt | None = None,
        notes: Mapping[str, bytes] | None = None,
    ) -> None:
        self.open().append(tenant, [prepare(entry, prompt, notes)])


class Inline:
    """A second runtime on the first one's file, as another worker would be."""

    def __init__(self, main: Runtime, observer: Callable[[Inquiry, Sequence[Judgement]], None]) -> None:
        self.lock = threading.Lock()
        self._main = main
        self._store = _ImmediateStore(main.settings, main.keys)
        self._runtime = Runtime(main.settings, main.keys, self._store, main.policy)
        self._runtime.firewall.observers[:] = [observer]
        self._closed = False

    def attempt(self, job: Callable[[Runtime], Coroutine[Any, Any, T]]) -> T | None:
        """For a job that can be begun again. `None` if it wasn't done."""
        with self.lock:
            if self._closed:
                return None
            self._runtime.firewall.policy = self._main.policy
            steps = job(self._runtime)
            try:
                steps.send(None)
            except StopIteration as done:
                result: T = done.value
                return result
            except Exception:
                return None
            steps.close()
            return None

    def release_file(self) -> None:
        """With the lock held."""
        self._store.release_file()

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.release_file()
