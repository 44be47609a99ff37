"""Fetching evidence, and telling whether a memory's source is still what it was."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from memsieve.config.settings import Settings
from memsieve.core.callers import Client
from memsieve.core.model import Candidate
from memsieve.core.pointers import Pointer, read_pointer, refs_in
from memsieve.evidence.excerpts import excerpt
from memsieve.evidence.resolvers import (
    EvidenceError,
    Fetched,
    FolderResolver,
    HttpResolver,
    RecordResolver,
    Resolver,
)
from memsieve.upstreams.upstream import Upstream

# How long a source's digest is believed.
_RECHECK_SECONDS = 5
_DIGESTS_KEPT = 10_000
_FETCHES_AT_ONCE = 8
_FLAGS = {"gone": "source_gone", "refused": "source_unchecked", "unavailable": "source_unchecked"}


class Evidence(NamedTuple):
    resolver: Resolver
    fetched: Fetched
    sha256: str
    # Of a file or a page.
    excerpt: str = ""


class Sources:
    def __init__(self, settings: Settings, upstream: Callable[[str], Upstream]) -> None:
        limits = settings.limits
        resolvers = [
            RecordResolver(name, one, limits, upstream)
            if one.upstream
            else (HttpResolver if one.url else FolderResolver)(name, one, limits)
            for name, one in settings.resolvers.items()
        ]
        self._resolvers = sorted(resolvers, key=lambda resolver: -len(resolver.prefix))
        self._seconds = limits.evidence_seconds
        self._text_chars = limits.text_chars
        self._turns = asyncio.Semaphore(_FETCHES_AT_ONCE)
        # By resolver and location: until when, and the digest or else the fact that stands for the failure.
        self._digests: dict[tuple[str, str], tuple[float, asyncio.Task[str]]] = {}

    async def fetch(self, client: Client, pointer: Pointer) -> Evidence:
        resolver = self._resolver(client, pointer)
        if resolver is None:
            raise EvidenceError("refused", "no resolver of this tenant covers it")
        evidence = await self._fetch(resolver, pointer)
        if evidence.fetched.row is None:
            text = await asyncio.to_thread(excerpt, evidence.fetched.data, pointer, self._text_chars)
            return evidence._replace(excerpt=text)
        return evidence

    async def check(self, client: Client, candidates: Sequence[Candidate]) -> dict[int, tuple[str, ...]]:
        """By position, the facts about each candidate whose recorded digests no longer hold."""
        checks = [
            (position, pointer.sha256, self._digest(resolver, pointer))
            for position, candidate in enumerate(candidates)
            for pointer in map(read_pointer, refs_in(candidate))
            if pointer.sha256 and (resolver := self._resolver(client, pointer))
        ]
        if unfinished := {task for _, _, task in checks if not task.done()}:
            await asyncio.wait(unfinished)
        flags: dict[int, tuple[str, ...]] = {}
        for position, recorded, task in checks:
            if not (found := task.result()).startswith(recorded):
                flag = found if found in _FLAGS.values() else "source_changed"
                flags[position] = (*flags.get(position, ()), flag)
        return flags

    async def close(self) -> None:
        for _, task in self._digests.values():
            task.cancel()
        for resolver in self._resolvers:
            await resolver.close()

    def _resolver(self, client: Client, pointer: Pointer) -> Resolver | None:
        for resolver in self._resolvers:
            tenants = resolver.settings.tenants
            if pointer.location.startswith(resolver.prefix) and (tenants is None or client.tenant in tenants):
                return resolver
        return None

    async def _fetch(self, resolver: Resolver, pointer: Pointer) -> Evidence:
        try:
            async with asyncio.timeout(self._seconds), self._turns:
                fetched = await resolver.fetch(pointer.location.removeprefix(resolver.prefix))
        except TimeoutError:
            message = f"it didn't arrive in {self._seconds:g} s (`limits.evidence_seconds`)"
            raise EvidenceError("unavailable", message) from None
        return Evidence(resolver, fetched, hashlib.sha256(fetched.data).hexdigest())

    def _digest(self, resolver: Resolver, pointer: Pointer) -> asyncio.Task[str]:
        """Retrievals that ask at about the same time share one fetch."""

        async def work() -> str:
            try:
                return (await self._fetch(resolver, pointer)).sha256
            except EvidenceError as error:
                return _FLAGS[error.failure]

        key, now = (resolver.name, pointer.location), time.monotonic()
        known = self._digests.get(key)
        if known is None or (known[0] < now and known[1].done()):
            if len(self._digests) >= _DIGESTS_KEPT:
                self._digests.clear()
            known = self._digests[key] = now + _RECHECK_SECONDS, asyncio.create_task(work())
        return known[1]
