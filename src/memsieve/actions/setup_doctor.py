"""`memsieve doctor`: everything that would keep `serve` from working, each with its fix."""

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace
from rich.console import Group
from rich.table import Table

from memsieve.actions.display import plain
from memsieve.actions.operator_key import operator_key, operator_key_place
from memsieve.actions.registry import Action, Call, Command
from memsieve.config.address import parse_address
from memsieve.config.clients import read_key
from memsieve.config.load import find_config, load_settings
from memsieve.config.postgres import shown_url
from memsieve.config.secrets import key_mistakes, tls_context
from memsieve.config.settings import Settings
from memsieve.core.documents import describe
from memsieve.core.errors import MemsieveError
from memsieve.keys import load_keys

if TYPE_CHECKING:
    from memsieve.runtime import Runtime

Status = Literal["ok", "warning", "failed"]
_STYLES: dict[Status, str] = {"ok": "green", "warning": "yellow", "failed": "bold red"}


class Doctor(Struct, forbid_unknown_fields=True):
    pass


class Finding(Struct):
    check: str
    status: Status
    # Unless all is well, it says what to change.
    message: str


class Report(Struct):
    ok: bool
    findings: list[Finding]


class _Findings(list[Finding]):
    def add(self, check: str, status: Status, message: str) -> None:
        self.append(Finding(check, status, message))

    @contextmanager
    def trying(self, check: str) -> Iterator[None]:
        """A failure is noted, and the other checks still run."""
        try:
            yield
        except MemsieveError as error:
            for message in [describe(issue) for issue in error.issues] or [error.message]:
                self.add(check, "failed", message)


async def doctor(call: Call, request: Doctor) -> Report:
    findings = _Findings()
    settings = None
    with findings.trying("config"):
        settings = load_settings(call.config_file)
        file = find_config(call.config_file)
        findings.add("config", "ok", str(file or "no file, so the defaults; `memsieve init` writes one"))
    if settings:
        _check_environment(settings, findings)
        _check_transport(settings, findings)
        _check_policy(settings, findings)
        opened = _check_key_files(settings, findings) and await _check_services(settings, findings)
        if not opened:
            findings.add("services", "warning", "the store and the upstreams are checked once that is mended")
    return Report(all(finding.status != "failed" for finding in findings), list(findings))


def _check_environment(settings: Settings, findings: _Findings) -> None:
    mistakes = list(key_mistakes(settings))
    for mistake in mistakes:
        findings.add("environment", "failed", f"{mistake.message}; {mistake.hint}")
    if not mistakes:
        findings.add("environment", "ok", "every variable that the config names is usable")


def _check_transport(settings: Settings, findings: _Findings) -> None:
    address = parse_address(settings.listen)
    if settings.tls:
        with findings.trying("tls"):
            tls_context(settings.tls)
            findings.add("tls", "ok", settings.tls.cert_file)
    elif address and not address.is_loopback:
        advice = "keys and memories cross the network in the clear; set `tls`, unless a mesh encrypts them"
        findings.add("tls", "warning", advice)


def _check_policy(settings: Settings, findings: _Findings) -> None:
    from memsieve.policy_file import PolicyFile

    with findings.trying("policy"):
        policy = PolicyFile(settings.policy).load()
        findings.add("policy", "ok", settings.policy or "the built-in rules")
        for warning in policy.warnings:
            findings.add("policy", "warning", describe(warning))


def _check_key_files(settings: Settings, findings: _Findings) -> bool:
    """Whether the secret is usable."""
    keys, folder = None, Path(settings.data_dir)
    with findings.trying("keys"):
        keys = load_keys(folder)
        operator_key(settings)
        findings.add("keys", "ok", f"the operator's key is in {operator_key_place(settings)}")
    for file in sorted(folder.glob("*.key")):
        if os.name == "posix" and file.exists() and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            findings.add("keys", "warning", f"other users have access to {file}; `chmod 600` it")
    return keys is not None


async def _check_services(settings: Settings, findings: _Findings) -> bool:
    """Whether the runtime could be opened."""
    from memsieve.runtime import open_runtime

    with findings.trying("store"):
        # The policy has had its own check, and a bad one mustn't hide what else is wrong.
        async with open_runtime(replace(settings, policy=None), serving=False) as runtime:
            await _check_store(runtime, findings)
            for found in await asyncio.gather(
                *(_check_upstream(runtime, name) for name in settings.upstreams)
            ):
                findings += found
        return True
    return False


async def _check_store(runtime: "Runtime", findings: _Findings) -> None:
    settings = runtime.settings
    try:
        await runtime.store.check()
        findings.add("store", "ok", "Redis" if settings.redis_url else f"SQLite in {settings.data_dir}")
        for warning in await runtime.store.diagnose():
            findings.add("store", "warning", warning)
    except MemsieveError as error:
        fix = "check `redis_url`, and that Redis is running" if settings.redis_url else "check `data_dir`"
        findings.add("store", "failed", f"{error.message}; {fix}")


async def _check_upstream(runtime: "Runtime", name: str) -> list[Finding]:
    check, upstream = f"upstream {name}", runtime.settings.upstreams[name]
    if upstream.api_key_env and not read_key(upstream.api_key_env):
        return [Finding(check, "warning", f"not checked until {upstream.api_key_env} is set")]
    try:
        if upstream.kind == "pgvector":
            from memsieve.upstreams.postgres.advice import examine

            governed, failures, warnings = await examine(upstream, runtime.settings.limits)
            return [
                Finding(check, "ok", f"{shown_url(upstream)}: {governed}"),
                *(Finding(check, "failed", message) for message in failures),
                *(Finding(check, "warning", message) for message in warnings),
            ]
        return [Finding(check, "ok", f"{upstream.url}: {await runtime.proxies[name].probe()}")]
    except MemsieveError as error:
        fix = (
            "" if "; " in error.message else f"; check `upstreams.{name}.url`, and that the store is running"
        )
        if error.code == "upstream_key" and upstream.kind == "pgvector" and not runtime.settings.clients:
            return [Finding(check, "warning", f"callers bring their own login, but {error.message}")]
        return [Finding(check, "failed", error.message + fix)]


def render(report: Report) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    table.add_column(overflow="fold")
    for finding in report.findings:
        status = plain(finding.status, _STYLES[finding.status])
        table.add_row(status, plain(finding.check, "bold"), plain(finding.message))
    return Group(table, "\nReady to serve." if report.ok else "\nMend what failed, and run this again.")


ACTIONS = (
    Action(
        name="doctor",
        summary="Check the config, keys, policy, store and upstreams.",
        input=Doctor,
        output=Report,
        handler=doctor,
        permission="operate",
        command=Command("doctor", render, failed=lambda report: not report.ok, needs="nothing"),
    ),
)
