"""Finding a request's route."""

from collections.abc import Iterable
from typing import Generic, TypeVar
from urllib.parse import unquote

from memsieve.core.errors import CallerError

T = TypeVar("T")


class Router(Generic[T]):
    """Routes are tried in their order, so `events/` must be listed before `{id}/`."""

    def __init__(self, routes: Iterable[tuple[str, T]]) -> None:
        self._plain: dict[tuple[str, str], T] = {}
        self._patterns: dict[tuple[str, int], list[tuple[list[str], T]]] = {}
        for name, value in routes:
            method, path = name.split()
            segments = path.split("/")
            self._patterns.setdefault((method.upper(), len(segments)), []).append((segments, value))
            if "{" not in path:
                self._plain.setdefault((method.upper(), path), value)

    def find(self, method: str, path: str) -> tuple[T, dict[str, str]] | None:
        if (value := self._plain.get((method, path))) is not None:
            return value, {}
        segments = [unquote(segment) for segment in path.split("/")]
        # The store, or the HTTP client, would take these for another route than we do.
        if "#" in path or any(
            segment in (".", "..") or "/" in segment or "\\" in segment or not segment.isprintable()
            for segment in segments
        ):
            raise CallerError("a part of the path is `.` or `..`, or holds a slash or a control character")
        for pattern, value in self._patterns.get((method, len(segments)), ()):
            pairs = list(zip(pattern, segments, strict=True))
            if all(found if wanted.startswith("{") else found == wanted for wanted, found in pairs):
                return value, {wanted[1:-1]: found for wanted, found in pairs if wanted.startswith("{")}
        return None
