"""`memsieve serve` and `memsieve demo`: the commands that run until they are stopped."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args, get_type_hints

import click

from memsieve.actions.registry import AnyAction
from memsieve.cli.commands import config_option
from memsieve.cli.exits import reporting_errors
from memsieve.config.load import load_settings
from memsieve.config.settings import UpstreamSettings
from memsieve.core.errors import ConfigError

_KINDS = get_args(get_type_hints(UpstreamSettings)["kind"])
_DEFAULT_NAME = "memories"
_DEMO_PACKAGES = ("mem0", "fastembed")


def serve_command(catalog: Callable[[], Sequence[AnyAction]]) -> click.Command:
    @click.command(params=[config_option()], short_help="Start the API and the proxy.")
    @click.option("--listen", metavar="HOST:PORT", help="[default: 127.0.0.1:8700]")
    @click.option("--data-dir", metavar="DIR", help="For keys and the embedded store. [default: .memsieve]")
    @click.option("--redis-url", metavar="URL", help="Keep the ledger and the records in Redis.")
    @click.option("--policy", metavar="FILE", help="Your own rules.")
    @click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Processes. [default: 1]")
    @click.option("--upstream", "kind", type=click.Choice(_KINDS, False), help="The kind of store to govern.")
    @click.option("--url", metavar="URL", help="That store's address.")
    @click.option("--name", metavar="NAME", help=f"Serve it at /proxy/NAME. [default: {_DEFAULT_NAME}]")
    @click.option("--api-key-env", metavar="VARIABLE", help="The variable that holds that store's key.")
    @click.option("--shadow", is_flag=True, help="Record that store's verdicts, and change no response.")
    def serve(config_file: Path | None, **flags: Any) -> None:
        """Start everything in the config. Flags are laid over it, and for one upstream they are enough:

        \b
          memsieve serve --upstream mem0 --url https://api.mem0.ai
        """
        overrides = _overrides(**flags)
        with reporting_errors():
            settings = load_settings(config_file, overrides, serving=True)
            from memsieve.server.run import run_server

            run_server(settings, catalog)

    return serve


def _overrides(
    kind: str | None, url: str | None, name: str | None, api_key_env: str | None, shadow: bool, **general: Any
) -> dict[str, Any]:
    overrides = {setting: value for setting, value in general.items() if value is not None}
    # A path in a flag is relative to the working folder, not to the config.
    for setting in ("data_dir", "policy"):
        if overrides.get(setting):
            overrides[setting] = os.path.abspath(os.path.expanduser(overrides[setting]))
    if kind and url:
        # Even if it is `None`: the config's key is for the config's address.
        upstream = {"kind": kind, "url": url, "api_key_env": api_key_env}
        if shadow:
            upstream["enforcement"] = "shadow"
        overrides["upstreams"] = {name or _DEFAULT_NAME: upstream}
    elif kind or url or name or api_key_env or shadow:
        raise click.UsageError("an upstream given by flags needs both --upstream and --url")
    return overrides


@click.command()
def demo() -> None:
    """Search a local Mem0, directly and governed."""
    from importlib.util import find_spec

    with reporting_errors():
        if missing := [name for name in _DEMO_PACKAGES if find_spec(name) is None]:
            raise ConfigError(f"the demo needs {' and '.join(missing)}: pip install '.[demo]'")
        from memsieve.demo.run import run_demo

        run_demo()
