"""An action as a command: it runs in this process, as the operator."""

import asyncio
import signal
import sys
from collections.abc import AsyncGenerator, Awaitable
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Any, cast

import click
from msgspec.structs import replace

from memsieve.actions.display import defuse
from memsieve.actions.failures import UnconfirmedError
from memsieve.actions.registry import AnyAction, Call, Command, Confirmation
from memsieve.cli import output
from memsieve.cli.exits import FAILED, reporting_errors
from memsieve.cli.parameters import build_request, parameters
from memsieve.config.clients import OPERATOR
from memsieve.config.load import load_settings
from memsieve.config.settings import Limits


def config_option() -> click.Option:
    return click.Option(
        ["--config", "config_file"],
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="The config. [default: memsieve.yaml, if there is one]",
    )


class ActionCommand(click.Command):
    def __init__(self, action: AnyAction, command: Command[Any, Any]) -> None:
        super().__init__(command.words.split()[-1], help=action.summary, short_help=action.summary)
        self._action = action
        self._command = command

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        # Only the command that runs pays for inspecting its input.
        if not self.params:
            as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")
            self.params = [*parameters(self._action, self._command), config_option(), as_json]
        return super().get_params(ctx)

    def invoke(self, ctx: click.Context) -> None:
        values = dict(ctx.params)
        config_file, as_json = values.pop("config_file"), values.pop("as_json")
        with reporting_errors(as_json):
            settings = None if self._command.needs == "nothing" else load_settings(config_file)
            limits = settings.limits if settings else Limits()
            request = build_request(self._action, self._command, values, limits)
            client = self._action.authorize(OPERATOR, request)
            call = Call(client, None, output.progress_bar, config_file, settings)
            failed = asyncio.run(self._run(call, request, as_json))
        ctx.exit(FAILED if failed else 0)

    async def _run(self, call: Call, request: Any, as_json: bool) -> bool:
        action = self._action
        async with AsyncExitStack() as stack:
            if self._command.needs == "runtime":
                from memsieve.runtime import open_runtime

                runtime = await stack.enter_async_context(open_runtime(call.settings, serving=False))
                call = Call(call.client, runtime, call.progress, call.config_file)
            if action.confirmation and action.awaits_confirmation(request):
                preview = await action.confirmation.preview(call, request)
                if action.confirmation.question(preview) is None:
                    return self._emit(preview, as_json)
                self._ask(action.confirmation, preview, as_json)
                request = replace(request, confirm=True)
            outcome = action.handler(call, request)
            if not action.streams:
                return self._emit(await cast(Awaitable[Any], outcome), as_json)
            failed = False
            async with aclosing(cast(AsyncGenerator[Any, None], outcome)) as items:
                async for item in items:
                    failed |= self._emit(item, as_json)
            return failed

    def _emit(self, result: Any, as_json: bool) -> bool:
        """Print a result, and say whether it is a failure."""
        if isinstance(result, bytes):
            output.write(result)
        elif as_json or self._command.render is None:
            output.write_json(result)
        else:
            output.show(self._command.render(result))
        return self._command.failed is not None and self._command.failed(result)

    def _ask(self, confirmation: Confirmation[Any, Any], preview: Any, as_json: bool) -> None:
        if self._command.render:
            output.show(self._command.render(preview), stderr=as_json)
        # asyncio's own handler would put Ctrl-C off until an answer was typed.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            click.echo(f"{defuse(confirmation.question(preview) or '')} [y/N] ", nl=False, err=True)
            answer = sys.stdin.buffer.readline().decode(errors="replace")
        finally:
            signal.signal(signal.SIGINT, handler)
        if not answer.endswith("\n"):
            click.echo(err=True)
        if answer.strip().lower() not in ("y", "yes"):
            raise UnconfirmedError("nothing was changed; answer yes, or add --yes", preview)
