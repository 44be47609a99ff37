"""The request that is being served, for code that is far from the door it came through."""

from contextvars import ContextVar

from msgspec import Struct


class Visit(Struct, gc=False):
    traceparent: str | None = None
    # When the whole request had arrived, by `time.monotonic`.
    started: float = 0.0
    # The time in which at least one call to an upstream was under way.
    waited: float = 0.0
    calls: int = 0
    calling_since: float = 0.0
    # The code of memsieve's own error, if that is the answer.
    error: str = ""


VISIT: ContextVar[Visit | None] = ContextVar("visit", default=None)


def current_traceparent() -> str | None:
    visit = VISIT.get()
    return None if visit is None else visit.traceparent


def note_error(code: str) -> None:
    if (visit := VISIT.get()) is not None:
        visit.error = code
