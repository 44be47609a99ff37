"""The firewall in this process."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from memsieve.actions.failures import UnconfirmedError
from memsieve.actions.registry import AnyAction, Call
from memsieve.actions.requests import decode_request
from memsieve.bugs import describe_bug
from memsieve.config.clients import LOCAL, OPERATOR, build_client
from memsieve.config.load import load_settings
from memsieve.config.settings import Settings
from memsieve.core.callers import Client
from memsieve.core.documents import suggest
from memsieve.core.errors import ConfigError, LimitError, MemsieveError
from memsieve.library.engines import Engine, join_engine
from memsieve.library.host import Host, Job, closed_error
from memsieve.library.methods import BaseFirewall
from memsieve.library.wire import decoder_of, to_dict
from memsieve.runtime import Runtime

T = TypeVar("T")

log = logging.getLogger("memsieve")

# These can be begun again: their ledger entry is their last step.
_INLINE_ACTIONS = frozenset(("govern", "filter"))


class Firewall(BaseFirewall):
    """The pipeline in this process, with no server.

    `config` is a config file: by default `memsieve.yaml`, if there is one. `settings` are laid over it.
    `client` names one of its clients to act as, or `operator`.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None = None, *, client: str | None = None, **settings: Any
    ) -> None:
        overrides = to_dict(settings)
        for name in ("data_dir", "policy"):
            # The file's paths start at the file, and an argument's at the working directory.
            if isinstance(path := overrides.get(name), str) and path.strip():
                overrides[name] = os.path.abspath(os.path.expanduser(path))
        self.settings = load_settings(None if config is None else Path(config).expanduser(), overrides)
        self.client = _client_named(client, self.settings)
        self._engines: list[Engine] = [join_engine(self.settings)]

    def close(self) -> None:
        """Finish the calls under way and the store's upkeep. The end of the program does so too."""
        try:
            # Taken in one step, so that two threads can't both leave.
            engine = self._engines.pop()
        except IndexError:
            return
        engine.leave()

    def submit(self, job: Job[T]) -> Future[T]:
        """For memsieve's own wrappers: run a job on the runtime's loop."""
        return self._host().submit(job)

    def _host(self) -> Host:
        for engine in self._engines:
            return engine.host
        raise closed_error()

    def _run(self, action: AnyAction, body: bytes) -> Any:
        host, job = self._host(), self._job(action, body)
        if host.inline is not None and action.name in _INLINE_ACTIONS:
            result = host.inline.attempt(job)
            if result is not None:
                return result
        return host.submit(partial(_explaining, job)).result()

    async def _arun(self, action: AnyAction, body: bytes) -> Any:
        return await asyncio.wrap_future(self.submit(partial(_explaining, self._job(action, body))))

    def _job(self, action: AnyAction, body: bytes) -> Job[Any]:
        limits = self.settings.limits
        self.client.require(action.permission)
        if len(body) > limits.request_bytes:
            raise LimitError(
                f"the request is larger than the {limits.request_bytes:,} of `limits.request_bytes`"
            )
        request = decode_request(body, decoder_of(action.input), limits.nesting)
        return partial(_perform, action, action.authorize(self.client, request), request)


async def _perform(action: AnyAction, client: Client, request: Any, runtime: Runtime) -> Any:
    call = Call(client, runtime)
    if action.confirmation and action.awaits_confirmation(request):
        preview = to_dict(await action.confirmation.preview(call, request))
        raise UnconfirmedError("nothing was changed; call it again with `confirm=True`", preview)
    outcome = action.handler(call, request)
    if not action.streams:
        return await cast(Awaitable[Any], outcome)
    items = [item async for item in cast(AsyncIterator[Any], outcome)]
    return b"".join(items) if action.output is bytes else items


async def _explaining(job: Job[T], runtime: Runtime) -> T:
    try:
        return await job(runtime)
    except MemsieveError:
        raise
    except Exception as error:
        log.error("%s", describe_bug(error))
    # Outside the handler, since the fault's own message may hold memory text.
    raise MemsieveError("memsieve failed on this request; its log says where")


def _client_named(name: str | None, settings: Settings) -> Client:
    if name is None:
        return LOCAL
    if name == OPERATOR.name:
        return OPERATOR
    if name not in settings.clients:
        hint = suggest(str(name), [*settings.clients, OPERATOR.name])
        raise ConfigError(f"`client` is the name of none of the config's `clients`; {hint}")
    return build_client(name, settings.clients[name])
