"""The configured policy: read at start, reloaded when its file changes, and each change put on the ledger."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from memsieve.core.callers import Client
from memsieve.core.documents import describe
from memsieve.core.errors import PolicyError, StoreError
from memsieve.core.policy import Policy, compile_policy
from memsieve.firewall import Pipeline
from memsieve.telemetry.meters import PolicyMeter
from memsieve.trust.records import Records, Table

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.4
_ANNOUNCED = Table("records", str)
_ANNOUNCED_NAME = "policy"


class _UnreadableError(PolicyError):
    pass


class PolicyFile:
    def __init__(self, path: str | None) -> None:
        self._path = None if path is None else Path(path)
        self._source: bytes | None = None
        self.meter = PolicyMeter()

    def load(self) -> Policy:
        self._source = self._read()
        return self._compile(self._source)

    async def follow(self, pipeline: Pipeline, records: Records, tenants: Sequence[str]) -> None:
        announced, previous, complaint = None, self._source, None
        unread = False
        while True:
            policy = pipeline.policy
            if policy.digest != announced:
                with suppress(StoreError):
                    for tenant in tenants:
                        await _announce(pipeline, records, tenant, policy)
                    announced = policy.digest
            await asyncio.sleep(_POLL_SECONDS)
            try:
                source, settled = self._read(), previous
                previous = source
                # A file that is still being written can be a valid policy that lacks its last rules.
                if (source != self._source or unread) and source == settled:
                    self._source, complaint, unread = source, None, False
                    if not (source or b"").strip():
                        raise PolicyError("it is empty; to have no rules of your own, write `rules: []`")
                    pipeline.policy = await asyncio.to_thread(self._compile, source)
                    log.info("reloaded %s", self._path)
                    self.meter.note_loaded()
            except PolicyError as error:
                problem = "; ".join(map(describe, error.issues)) or error.message
                if problem != complaint:
                    log.error("the last good policy stays, since %s is refused: %s", self._path, problem)
                    self.meter.note_refused()
                # A file that comes back as it was must end the complaint too.
                complaint, unread = problem, isinstance(error, _UnreadableError)

    def _read(self) -> bytes | None:
        try:
            return None if self._path is None else self._path.read_bytes()
        except OSError as error:
            raise _UnreadableError(f"can't read the policy {self._path}: {error.strerror}") from None

    def _compile(self, source: bytes | None) -> Policy:
        try:
            return compile_policy(source)
        except PolicyError as error:
            raise PolicyError(f"{self._path}: {error.message}", issues=error.issues) from None


async def _announce(pipeline: Pipeline, records: Records, tenant: str, policy: Policy) -> None:
    """A restart with the same policy is no change."""
    if await records.read(tenant, _ANNOUNCED, [_ANNOUNCED_NAME]) != [policy.digest]:
        details = {"policy": policy.digest, "rules": policy.rule_digests}
        await pipeline.record_event(Client("memsieve", tenant), "policy_loaded", details)
        await records.update(tenant, _ANNOUNCED, {_ANNOUNCED_NAME: lambda _: policy.digest})
