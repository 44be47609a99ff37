"""Finding a request's route."""

from collections.abc import Iterable
from typing import Generic, TypeVar
from urllib.parse import unquote

from memsieve.core.errors import CallerError

T = TypeVar("T")

_PATHS_KEPT = 4096
_LONGEST_KEPT = 256
# The one name that may hold an escaped slash. Pinecone's SDKs send `acme/docs` so.
_SLASHED = "{namespace}"
_MISLEADING = "a part of the path is `.` or `..`, or holds a slash or a control character"


class Router(Generic[T]):
    """Routes are tried in their order, so `events/` must be listed before `{id}/`.

    A last part `*` stands for every path below it that no other route has.
    """

    def __init__(self, routes: Iterable[tuple[str, T]]) -> None:
        self._plain: dict[tuple[str, str], T] = {}
        self._patterns: dict[tuple[str, int], list[tuple[list[str], T]]] = {}
        self._subtrees: list[tuple[str, str, T]] = []
        self._found: dict[tuple[str, str], tuple[T, dict[str, str]]] = {}
        for name, value in routes:
            method, path = name.split()
            if path.endswith("/*"):
                self._subtrees.append((method, path.removesuffix("*"), value))
                continue
            segments = path.split("/")
            self._patterns.setdefault((method.upper(), len(segments)), []).append((segments, value))
            if "{" not in path:
                self._plain.setdefault((method.upper(), path), value)

    def find(self, method: str, path: str) -> tuple[T, dict[str, str]] | None:
        if (value := self._plain.get((method, path))) is not None:
            return value, {}
        found = self._found.get((method, path))
        if found is None and (found := self._match(method, path)) and len(path) <= _LONGEST_KEPT:
            if len(self._found) >= _PATHS_KEPT:
                self._found.clear()
            self._found[method, path] = found
        return found

    def _match(self, method: str, path: str) -> tuple[T, dict[str, str]] | None:
        segments = [unquote(segment) for segment in path.split("/")]
        # The store, or the HTTP client, would take these for another route than we do.
        if "#" in path or any(
            part in (".", "..") or "\\" in part or not part.isprintable()
            for segment in segments
            for part in segment.split("/")
        ):
            raise CallerError(_MISLEADING)
        for pattern, value in self._patterns.get((method, len(segments)), ()):
            pairs = list(zip(pattern, segments, strict=True))
            if all(_fits(wanted, found) for wanted, found in pairs):
                return value, {wanted[1:-1]: found for wanted, found in pairs if wanted.startswith("{")}
        if any("/" in segment for segment in segments):
            raise CallerError(_MISLEADING)
        for own_method, prefix, value in self._subtrees:
            if own_method == method and f"{path}/".startswith(prefix):
                return value, {}
        return None


def _fits(wanted: str, found: str) -> bool:
    if not wanted.startswith("{"):
        return found == wanted
    return bool(found) and (wanted == _SLASHED or "/" not in found)
