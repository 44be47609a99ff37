"""`memsieve init`: a commented config to start from."""

import os
import shlex
from importlib.resources import files

from msgspec import Struct
from rich.text import Text

from memsieve.actions.display import plain
from memsieve.actions.registry import Action, Call, Command
from memsieve.config.load import DEFAULT_FILES, find_config
from memsieve.core.errors import CallerError


class Init(Struct, forbid_unknown_fields=True):
    pass


class Written(Struct):
    file: str


async def init(call: Call, request: Init) -> Written:
    file = find_config(call.config_file) or DEFAULT_FILES[0]
    template = files(__package__).joinpath("setup_template.yaml").read_bytes()
    try:
        if not os.path.lexists(file.parent):  # noqa: ASYNC240
            file.parent.mkdir(parents=True)
        with file.open("xb") as config:
            config.write(template)
    except FileExistsError:
        raise CallerError(f"{file} exists and was left as it is; name another with --config") from None
    except OSError as error:
        raise CallerError(f"can't write {file}: {error.strerror}") from None
    return Written(str(file))


def render(result: Written) -> Text:
    flag = "" if result.file == str(DEFAULT_FILES[0]) else f" --config {shlex.quote(result.file)}"
    steps = f"  memsieve doctor{flag}\n  memsieve serve{flag}"
    return plain(f"Wrote {result.file}. Set your store's address in it, then run:\n{steps}", lines=True)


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
