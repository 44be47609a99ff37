"""Everything that one process needs, put together from the settings."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memsieve.bugs import describe_bug
from memsieve.config.settings import DEFAULT_TENANT, Settings
from memsieve.config.terms import terms_of
from memsieve.core.documents import suggest
from memsieve.core.errors import CallerError, ForbiddenError
from memsieve.core.facts import Terms
from memsieve.core.policy import Policy
from memsieve.detectors.screen import warm_up
from memsieve.firewall import Pipeline
from memsieve.keys import Keys, load_keys
from memsieve.policy_file import PolicyFile
from memsieve.stores.base import Store
from memsieve.stores.open import open_store
from memsieve.telemetry.meters import PolicyMeter
from memsieve.trust.books import Books
from memsieve.trust.review_feed import ReviewFeed

if TYPE_CHECKING:
    from memsieve.evidence.sources import Sources
    from memsieve.upstreams.proxy import Proxy

log = logging.getLogger(__name__)

_RESTART_SECONDS = 5


class Runtime:
    def __init__(self, settings: Settings, keys: Keys, store: Store, policy: Policy) -> None:
        self.settings = settings
        self.keys = keys
        self.store = store
        self.books = Books(store, keys)
        self.records = self.books.records
        self.firewall = Pipeline(store, self.books, keys, settings, policy)
        self.policy_meter = PolicyMeter()
        self.review_feed = ReviewFeed(self.books.review)
        self.firewall.observers.append(self.review_feed.observe)
        self.tenants = sorted({client.tenant for client in settings.clients.values()} or {DEFAULT_TENANT})
        if settings.resolvers:
            self.firewall.check_sources = self.sources.check

    @property
    def policy(self) -> Policy:
        return self.firewall.policy

    @cached_property
    def proxies(self) -> "dict[str, Proxy]":
        # Most commands call no upstream, and start sooner without the HTTP client.
        from memsieve.upstreams.kinds import KINDS
        from memsieve.upstreams.proxy import Proxy
        from memsieve.upstreams.upstream import Upstream

        settings = self.settings
        return {
            name: Proxy(
                Upstream(
                    name, upstream, KINDS[upstream.kind], settings.limits, forwards_keys=not settings.clients
                ),
                upstream.tenants or self.tenants,
                self.firewall,
                self.books,
            )
            for name, upstream in settings.upstreams.items()
            if upstream.kind != "pgvector"
        }

    @cached_property
    def sources(self) -> "Sources":
        from memsieve.evidence.sources import Sources

        return Sources(self.settings, lambda name: self.proxies[name].upstream)

    def terms(self, upstream: str | None, tenant: str) -> Terms:
        """Those of an upstream that a caller names, or else those for candidates from no upstream."""
        if upstream is None:
            return Terms()
        settings = self.settings.upstreams.get(upstream)
        if settings is None:
            raise CallerError(
                f"no upstream is named {upstream[:64]!r}; {suggest(upstream, self.settings.upstreams)}",
                code="unknown_upstream",
            )
        if tenant not in (settings.tenants or self.tenants):
            raise ForbiddenError(f"tenant {tenant!r} is not among the `tenants` of upstream {upstream!r}")
        return terms_of(upstream, settings)

    async def close(self) -> None:
        if "sources" in vars(self):
            await self.sources.close()
        for proxy in vars(self).get("proxies", {}).values():
            await proxy.close()
        await self.review_feed.close()
        await self.store.close()


@asynccontextmanager
async def open_runtime(settings: Settings, *, serving: bool, proxying: bool = True) -> AsyncIterator[Runtime]:
    """With `serving`, the upkeep of the store, the policy and pending writes runs in the background."""
    policy_file = PolicyFile(settings.policy)
    policy = policy_file.load()
    keys = load_keys(Path(settings.data_dir))
    runtime = Runtime(settings, keys, await open_store(settings, keys), policy)
    runtime.policy_meter = policy_file.meter
    tasks: list[asyncio.Task[None]] = []
    try:
        if serving:
            warm_up()
            jobs = [
                runtime.store.maintain,
                lambda: runtime.review_feed.maintain(runtime.tenants),
                lambda: policy_file.follow(runtime.firewall, runtime.records, runtime.tenants),
                *(proxy.maintain for proxy in (runtime.proxies.values() if proxying else ())),
            ]
            tasks = [asyncio.create_task(_keep_running(job)) for job in jobs]
        yield runtime
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await runtime.close()


async def _keep_running(job: Callable[[], Coroutine[Any, Any, None]]) -> None:
    while True:
        try:
            return await job()
        except Exception as error:
            log.error("a background job starts again after an %s", describe_bug(error))
            await asyncio.sleep(_RESTART_SECONDS)
