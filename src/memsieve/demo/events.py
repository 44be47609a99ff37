"""The hosted API's background jobs, as `GET /v1/event/{id}/` shows them.

Mem0's OpenAPI document leaves an event's `results` untyped. Its own command line
(mem0ai/mem0, cli/python/src/mem0_cli/commands/events_cmd.py) reads each entry as

    {"id": MEMORY_ID, "data": {"memory": STORED_TEXT}, "event": "ADD", "user_id": ...}

and allows for a `data` that is a bare string and for a missing `user_id`. That shape is followed here; it
has not been seen from the hosted service itself. The command line also knows the status PROCESSING, beside
the document's PENDING, RUNNING, SUCCEEDED and FAILED. Users report SUCCEEDED with empty `results` when
nothing new was extracted. `payload` holds the request here, so it carries the messages' text.
"""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any

from memsieve.demo.web import Json

Work = Callable[[], list[Json]]


class Events:
    def __init__(self, lock: AbstractContextManager[Any]) -> None:
        self.by_id: dict[str, Json] = {}
        self._lock = lock
        self._worker = ThreadPoolExecutor(1)

    def create(self, event_type: str, payload: Json) -> Json:
        event: Json = dict.fromkeys(("metadata", "started_at", "completed_at", "latency", "error"))
        event.update(id=str(uuid.uuid4()), event_type=event_type, status="PENDING", payload=payload)
        event.update(results=[], created_at=_now(), updated_at=_now())
        self.by_id[event["id"]] = event
        return event

    def run_later(self, event: Json, work: Work) -> None:
        self._worker.submit(self.run, event, work)

    def run(self, event: Json, work: Work) -> None:
        with self._lock:
            started = time.monotonic()
            event["started_at"] = _now()
            try:
                event.update(results=work(), status="SUCCEEDED")
            except Exception as error:
                event.update(error=str(error), status="FAILED")
            event.update(completed_at=_now(), updated_at=_now(), latency=(time.monotonic() - started) * 1000)

    def settle(self) -> None:
        """Wait for the jobs queued so far."""
        self._worker.submit(lambda: None).result()

    def close(self) -> None:
        self._worker.shutdown()


def _now() -> str:
    return datetime.now(UTC).isoformat()
