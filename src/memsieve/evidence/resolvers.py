"""The three places that evidence can be: a folder, an HTTP prefix, and an upstream's records."""

import asyncio
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import quote, unquote

from msgspec.structs import replace

from memsieve.config.clients import read_key
from memsieve.config.settings import Limits, ResolverSettings
from memsieve.core.errors import CallerError, MemsieveError
from memsieve.core.model import Candidate
from memsieve.upstreams.connection import Connection
from memsieve.upstreams.messages import Request
from memsieve.upstreams.upstream import RefusalError, Upstream

if TYPE_CHECKING:
    from memsieve.upstreams.routes import Api

Failure = Literal["gone", "refused", "unavailable"]


class EvidenceError(Exception):
    """The message never holds any of the evidence, or a path outside the pointer."""

    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(message)
        self.failure = failure


class Fetched(NamedTuple):
    data: bytes
    # For a record, which is judged as the memory that it is.
    row: Candidate | None = None


class Resolver(ABC):
    def __init__(self, name: str, settings: ResolverSettings, limits: Limits) -> None:
        self.name = name
        self.settings = settings
        self.prefix = f"{name}:" if settings.prefix is None else settings.prefix
        self._limits = limits

    @abstractmethod
    async def fetch(self, rest: str) -> Fetched:
        """`rest` is the pointer's location after the prefix."""

    async def close(self) -> None:
        return None


def _segments(rest: str) -> list[str]:
    """Refuses whatever a file system or a server might take for a way up, and hidden files."""
    segments = [unquote(segment) for segment in rest.split("/")]
    for segment in segments:
        if not segment.strip() or segment.lstrip().startswith(".") or not segment.isprintable():
            raise EvidenceError("refused", "a part of its path is empty or hidden, or leads upwards")
        if not frozenset("/\\%?").isdisjoint(segment):
            raise EvidenceError("refused", "a part of its path holds a slash, `%` or `?`")
    return segments


def _is_mounted(root: Path, real: Path) -> bool:
    """Kubernetes keeps a ConfigMap's files in a hidden folder, to which `..data` links."""
    top, *rest = real.relative_to(root).parts
    is_current = os.path.realpath(root / "..data") == str(root / top)
    return is_current and not any(part.startswith(".") for part in rest)


class FolderResolver(Resolver):
    async def fetch(self, rest: str) -> Fetched:
        return Fetched(await asyncio.to_thread(self._read, _segments(rest)))

    def _read(self, segments: list[str]) -> bytes:
        root = Path(os.path.realpath(self.settings.folder or ""))
        real = Path(os.path.realpath(root.joinpath(*segments)))
        if not real.is_relative_to(root):
            raise EvidenceError("refused", "it is a link that leads out of the resolver's folder")
        if any(part.startswith(".") for part in real.relative_to(root).parts) and not _is_mounted(root, real):
            raise EvidenceError("refused", "it is a link that leads to a hidden file")
        most = self._limits.evidence_bytes
        with ExitStack() as stack:
            try:
                descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
            except OSError as error:
                # An unmounted volume doesn't mean that each file in it is gone.
                raise EvidenceError("unavailable", f"the folder can't be opened: {error.strerror}") from None
            stack.callback(os.close, descriptor)
            try:
                # Step by step and through no link, so that one swapped in meanwhile leads nowhere.
                for part in real.relative_to(root).parts:
                    descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                    stack.callback(os.close, descriptor)
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise EvidenceError("refused", "it is not a plain file")
                with open(descriptor, "rb", closefd=False) as file:
                    data = file.read(most + 1)
            except (FileNotFoundError, NotADirectoryError):
                raise EvidenceError("gone", "there is no such file") from None
            except OSError as error:
                raise EvidenceError("unavailable", f"it can't be read: {error.strerror}") from None
        if len(data) > most:
            raise EvidenceError("unavailable", f"it is larger than the {most:,} of `limits.evidence_bytes`")
        return data


class HttpResolver(Resolver):
    def __init__(self, name: str, settings: ResolverSettings, limits: Limits) -> None:
        super().__init__(name, settings, limits)
        url = (settings.url or "").rstrip("/")
        # The slash keeps `/docs` from covering `/docs-private`, and a host from covering a longer one.
        self.prefix = f"{url}/" if settings.prefix is None else settings.prefix
        bounds = replace(limits, reply_bytes=limits.evidence_bytes, upstream_seconds=limits.evidence_seconds)
        self._connection = Connection(name, url, bounds)

    async def fetch(self, rest: str) -> Fetched:
        path = "/" + "/".join(quote(segment, safe="") for segment in _segments(rest.removesuffix("/")))
        variable = self.settings.api_key_env
        headers = {"authorization": f"Bearer {read_key(variable)}"} if variable else {}
        try:
            reply = await self._connection.send(Request("GET", path + "/" * rest.endswith("/")), headers)
        except MemsieveError as error:
            message = error.message.replace("limits.reply", "limits.evidence")
            raise EvidenceError(
                "unavailable", message.replace("limits.upstream", "limits.evidence")
            ) from None
        if reply.status != 200:
            failure: Failure = "gone" if reply.status in (404, 410) else "unavailable"
            raise EvidenceError(failure, f"its server answered {reply.status}")
        return Fetched(reply.body)

    async def close(self) -> None:
        await self._connection.close()


class RecordResolver(Resolver):
    def __init__(
        self, name: str, settings: ResolverSettings, limits: Limits, upstream: Callable[[str], Upstream]
    ) -> None:
        super().__init__(name, settings, limits)
        self._upstream = upstream
        self._api: Api | None = None

    async def fetch(self, rest: str) -> Fetched:
        upstream, memory_id = self._upstream(self.settings.upstream or ""), unquote(rest)
        try:
            self._api = api = self._api or await upstream.find_api()
            rows = await upstream.fetch(
                api, upstream.headers_for(api, {}), [memory_id], self.settings.collection
            )
        except CallerError as error:
            raise EvidenceError("refused", error.message) from None
        except (MemsieveError, RefusalError) as error:
            raise EvidenceError("unavailable", str(error)) from None
        if memory_id not in rows:
            raise EvidenceError("gone", "there is no such record")
        return Fetched(rows[memory_id].text.encode(), rows[memory_id])
