"""The real CLI and server, with actions that use each thing the registry offers."""
# ruff: noqa: ASYNC110, ASYNC240, RUF012

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, json
from rich.table import Table

from memsieve.actions.registry import Action, Command, Confirmation, ConfirmedInput, FileText, Input
from memsieve.cli.main import build_cli
from memsieve.core.errors import NotFoundError, StoreError

PROGRAM = (sys.executable, "-P", __file__)


class Item(Struct, forbid_unknown_fields=True):
    text: str


class Echo(Input):
    text: str = ""
    memory_ids: list[str] = []
    limit: Annotated[int, Meta(ge=1, description="How many.")] = 5
    mode: Literal["firewall", "strict"] = "firewall"
    refill: bool = True
    context: dict[str, Any] | None = None
    items: list[Item] = []
    source: str | None = None


class Echoed(Struct):
    request: Echo
    client: str
    tenant: str
    pid: int
    trace_id: str = "trace-1"


async def echo(call, request):
    if request.text == "bug":
        raise KeyError("private words")
    if request.text == "down":
        raise StoreError("the ledger is down")
    if request.text == "absent":
        raise NotFoundError("no such trace")
    if request.text == "hold":
        Path(f"holding-{os.getpid()}").touch()
        while not Path("release").exists():
            await asyncio.sleep(0.02)
    return Echoed(request, call.client.name, call.client.tenant, os.getpid())


def careless_table(result):
    table = Table("text")
    table.add_row(result.request.text)
    return table


class Erase(ConfirmedInput):
    name: str


class Erasure(Struct):
    files: int
    done: bool


async def preview_erase(call, request):
    return Erasure(int(Path(request.name).exists()), False)


async def erase(call, request):
    Path(request.name).unlink()
    return Erasure(1, True)


class Count(Input):
    to: int
    then: Literal["end", "fail", "wait"] = "end"


async def count(call, request):
    try:
        with call.progress("Counting", request.to) as advance:
            for number in range(request.to):
                advance(1)
                yield Item(str(number))
        if request.then == "fail":
            raise StoreError("the ledger is down")
        if request.then == "wait":
            await asyncio.Event().wait()
    finally:
        Path("counted").touch()


def _echo(name, route=None, permission="read", **command):
    return Action(
        name=name,
        summary="Say it again.",
        input=Echo,
        output=Echoed,
        handler=echo,
        permission=permission,
        route=route,
        command=Command(name, careless_table, **{"needs": "settings", **command}),
    )


def catalog():
    return [
        _echo("echo", "/v1/echo", arguments=("text",), failed=lambda result: result.request.text == "fail"),
        _echo("from text", arguments=("text",), files=(FileText("text", "source"),)),
        _echo("from json", read_input=lambda data, limits: json.decode(data, type=Echo), options=("mode",)),
        _echo("operate", "/v1/operate", "operate", needs="runtime"),
        _echo("write", "/v1/write", "write"),
        Action(
            name="erase",
            summary="Erase a file.",
            input=Erase,
            output=Erasure,
            handler=erase,
            permission="delete",
            changes=True,
            confirmation=Confirmation(preview_erase, lambda found: "Erase it?" if found.files else None),
            route="/v1/erase",
            command=Command("erase", repr, ("name",), needs="settings"),
        ),
        Action(
            name="count",
            summary="Count.",
            input=Count,
            output=Item,
            handler=count,
            permission="read",
            route="/v1/count",
            command=Command("count", lambda item: item.text, ("to",), needs="settings"),
        ),
    ]


if __name__ == "__main__":
    build_cli(catalog)(prog_name="memsieve")
