"""`memsieve init`: a commented config to start from."""

import json
import os
import shlex
from importlib.resources import files
from typing import Annotated
from urllib.parse import quote, urlsplit

from msgspec import Meta, Struct
from rich.text import Text

from memsieve.actions.display import plain
from memsieve.actions.registry import Action, Call, Command
from memsieve.config.load import DEFAULT_FILES, find_config
from memsieve.config.postgres import read_database
from memsieve.core.errors import CallerError


class Init(Struct, forbid_unknown_fields=True):
    url: Annotated[
        str | None, Meta(description="A Postgres URL: propose what to govern in that database.")
    ] = None


class Written(Struct):
    file: str
    # Whether the store's address is in it already.
    complete: bool = False


async def init(call: Call, request: Init) -> Written:
    file = find_config(call.config_file) or DEFAULT_FILES[0]
    template = files(__package__).joinpath("setup_template.yaml").read_bytes()
    if request.url is not None:
        template = await _for_postgres(template.decode(), request.url)
    try:
        if not os.path.lexists(file.parent):  # noqa: ASYNC240
            file.parent.mkdir(parents=True)
        with file.open("xb") as config:
            config.write(template)
    except FileExistsError:
        raise CallerError(f"{file} exists and was left as it is; name another with --config") from None
    except OSError as error:
        raise CallerError(f"can't write {file}: {error.strerror}") from None
    return Written(str(file), request.url is not None)


async def _for_postgres(template: str, url: str) -> bytes:
    """The template with its upstream replaced. The password stays out of it."""
    import yaml

    from memsieve.upstreams.postgres.advice import propose

    try:
        database = read_database(url)
    except ValueError as error:
        raise CallerError(f"--url {error}; write it like postgresql://app@127.0.0.1:5432/app") from None
    sections, notes = await propose(url)
    proposed = (
        yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, width=200) if sections else ""
    )
    lines = proposed.splitlines() + [f"# {json.dumps(note)[1:-1]}" for note in notes]
    address = urlsplit(url.strip())
    netloc = f"{quote(database.user)}@{address.netloc.rpartition('@')[2]}"
    upstreams = files(__package__).joinpath("setup_postgres.yaml").read_text(encoding="utf-8")
    upstreams = upstreams.format(
        url=json.dumps(address._replace(netloc=netloc).geturl()),
        sections="".join(f"    {line}\n" for line in lines),
    )
    start, end = template.index("# The stores to govern."), template.index("# Give each application")
    return (template[:start] + upstreams + template[end:]).encode()


def render(result: Written) -> Text:
    flag = "" if result.file == str(DEFAULT_FILES[0]) else f" --config {shlex.quote(result.file)}"
    steps = f"  memsieve doctor{flag}\n  memsieve serve{flag}"
    task = "Check the tables" if result.complete else "Set your store's address"
    return plain(f"Wrote {result.file}. {task} in it, then run:\n{steps}", lines=True)


ACTIONS = (
    Action(
        name="init",
        summary="Write a commented config.",
        input=Init,
        output=Written,
        handler=init,
        permission="operate",
        changes=True,
        command=Command("init", render, needs="nothing"),
    ),
)
