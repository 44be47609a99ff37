"""An action's input as click parameters, and back."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import inspect as types

from memsieve.actions.registry import AnyAction, Command
from memsieve.config.settings import Limits
from memsieve.core.documents import convert
from memsieve.core.errors import CallerError, LimitError

# The parameter that names the file of a command with `read_input`.
_INPUT_FILE = "input_file"
_LISTS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)
_SCALARS: dict[type, Any] = {types.IntType: click.INT, types.FloatType: click.FLOAT}


class _JsonText(click.ParamType):  # type: ignore[type-arg]
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return msgspec.json.decode(value)
        except (ValueError, RecursionError) as error:
            self.fail(f"not valid JSON: {error}", param, ctx)


def parameters(action: AnyAction, command: Command[Any, Any]) -> Iterator[click.Parameter]:
    info = types.type_info(action.input)
    assert isinstance(info, types.StructType)
    fields = {field.name: field for field in info.fields}
    files = {file.field for file in command.files}
    if command.read_input:
        yield click.Argument([_INPUT_FILE], metavar="FILE")
    for name in command.arguments:
        kind, _ = _unwrap(fields[name].type)
        metavar = f"{name.upper()}_FILE" if len(files) > 1 else "FILE"
        yield click.Argument(
            [name],
            type=_click_type(kind),
            nargs=-1 if isinstance(kind, _LISTS) else 1,
            required=fields[name].required,
            metavar=(metavar if fields[name].required else f"[{metavar}]") if name in files else None,
        )
    taken = {*command.arguments, "tenant_id", "confirm", *(file.name_field for file in command.files)}
    default = () if command.read_input else fields
    for name in default if command.options is None else command.options:
        if name not in taken:
            yield _option(fields[name], name in files, fields[name].required and not command.read_input)
    if "tenant_id" in fields:
        yield click.Option(["--tenant", "tenant_id"], metavar="NAME", help="The tenant to act on.")
    if action.confirmation:
        yield click.Option(["--yes", "-y", "confirm"], is_flag=True, help="Go ahead without asking.")


def _option(field: types.Field, is_file: bool, required: bool) -> click.Option:
    kind, text = _unwrap(field.type)
    flag = field.name.replace("_", "-")
    if isinstance(kind, types.BoolType):
        flags = f"--{flag}" if field.default is False else f"--{flag}/--no-{flag}"
        return click.Option([flags, field.name], is_flag=True, default=None, help=text)
    if repeats := isinstance(kind, _LISTS):
        flag, text = re.sub(r"(?<!s)s$", "", re.sub("ies$", "y", flag)), f"{text} May be repeated."
    elif isinstance(field.default, str | int | float) and field.default != "":
        text += f" [default: {field.default}]"
    return click.Option(
        [f"--{flag}", field.name],
        type=_click_type(kind),
        multiple=repeats,
        required=required,
        metavar="FILE" if is_file else None,
        help=text.strip(),
    )


def _unwrap(kind: types.Type, text: str = "") -> tuple[types.Type, str]:
    """The type without `Annotated` and `| None`, and its description."""
    if isinstance(kind, types.Metadata):
        return _unwrap(kind.type, text or (kind.extra_json_schema or {}).get("description", ""))
    if isinstance(kind, types.UnionType):
        return _unwrap(next(each for each in kind.types if not isinstance(each, types.NoneType)), text)
    return kind, text


def _click_type(kind: types.Type) -> Any:
    if isinstance(kind, _LISTS):
        return _click_type(_unwrap(kind.item_type)[0])
    if isinstance(kind, types.LiteralType):
        return click.Choice(kind.values, case_sensitive=False)
    if isinstance(kind, types.DictType | types.StructType):
        return _JsonText()
    return _SCALARS.get(type(kind), click.STRING)


def build_request(
    action: AnyAction, command: Command[Any, Any], values: dict[str, Any], limits: Limits
) -> Any:
    given = {name: value for name, value in values.items() if value is not None and value != ()}
    for file in command.files:
        if (path := given.get(file.field)) is not None:
            given[file.field] = _read_text(path, limits)
            if file.name_field:
                given[file.name_field] = _label(path)
    if command.read_input is None:
        return convert(given, action.input, CallerError)
    request = command.read_input(_read(given.pop(_INPUT_FILE), limits), limits)
    fields = [(field.name, field.type) for field in msgspec.structs.fields(request) if field.name in given]
    options = convert(given, msgspec.defstruct("Options", fields), CallerError)
    return msgspec.structs.replace(request, **msgspec.structs.asdict(options))


def _read(path: str, limits: Limits) -> bytes:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limits.request_bytes + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(limits.request_bytes + 1)
    except OSError as error:
        raise CallerError(f"can't read {_label(path)}: {error.strerror}") from None
    if len(data) > limits.request_bytes:
        raise LimitError(f"{_label(path)} is over {limits.request_bytes:,} bytes (`limits.request_bytes`)")
    return data


def _read_text(path: str, limits: Limits) -> str:
    try:
        return _read(path, limits).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CallerError(f"{_label(path)}: line {line} is not UTF-8; save the file as UTF-8") from None


def _label(path: str) -> str:
    return "stdin" if path == "-" else click.format_filename(path)
