"""Settings from the environment: `MEMSIEVE_LIMITS__IN_FLIGHT` is `limits.in_flight`."""

import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from msgspec import inspect as types

from memsieve.config.settings import Settings
from memsieve.core.documents import Document, parse_yaml, suggest
from memsieve.core.errors import ConfigError, Issue
from memsieve.core.yaml_tree import Node, Path

PREFIX = "MEMSIEVE_"
_STEP = "__"
_LISTS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)
_PATHS = re.compile(r"data_dir|policy|tls\.\w+_file|resolvers\..+\.folder")
# Kubernetes sets these in every Pod, for each Service whose name begins with `memsieve`.
_SERVICE_LINK = re.compile(r"(.*_)?(service_host|service_port(_.+)?|port(_\d+_.+)?)")
# Other programs use the prefix too, so a strange name is a mistake only if it is this like a setting's.
_LIKENESS = 0.85


class Variable(NamedTuple):
    name: str
    path: tuple[str, ...]
    document: Document

    @property
    def overrides(self) -> dict[str, Any]:
        """Its value, in the file's shape."""
        value = self.document.value
        for step in reversed(self.path[1:]):
            value = {step: value}
        return {self.path[0]: value}

    def spelling(self, path: Path) -> str | None:
        return self.document.spelling(path[len(self.path) :])


class _UnknownNameError(ConfigError):
    pass


def read_variables(file: Mapping[str, Any], issues: list[Issue]) -> list[Variable]:
    """In the order to lay them over the file: a section before the settings in it."""
    variables: list[Variable] = []
    strangers: list[Issue] = []
    names = [name for name in os.environ if name.upper().startswith(PREFIX)]
    for name in sorted(names, key=lambda name: (name.count(_STEP), name)):
        try:
            path, kind = _place(_words(name), [file, *(variable.overrides for variable in variables)])
            variables.append(Variable(name, path, _read(os.environ[name].strip(), kind, path)))
        except _UnknownNameError as error:
            strangers.append(Issue(name, "is no setting", hint=error.message))
        except ConfigError as error:
            issues.append(Issue(name, error.message))
    key_holders = set(key_variables([file, *(variable.overrides for variable in variables)]))
    issues += [one for one in strangers if one.path not in key_holders and _is_misspelt(one.path)]
    return variables


def _words(name: str) -> str:
    return name[len(PREFIX) :].lower()


def _place(words: str, layers: list[Any]) -> tuple[tuple[str, ...], types.Type]:
    path: list[str] = []
    kind = types.type_info(Settings)
    for word in words.split(_STEP):
        if isinstance(kind, types.DictType):
            word, kind = _name_among(word, layers), kind.value_type
        elif not (fields := _fields(kind)):
            raise _UnknownNameError(f"`{'.'.join(path)}` has no settings inside it")
        elif word in fields:
            kind = fields[word]
        else:
            raise _UnknownNameError(suggest(word, fields))
        kind = _bare(kind)
        path.append(word)
        layers = [layer.get(word) for layer in layers if isinstance(layer, Mapping)]
    return tuple(path), kind


def _fields(kind: types.Type) -> dict[str, types.Type]:
    options = kind.types if isinstance(kind, types.UnionType) else (kind,)
    sections = [option for option in options if isinstance(option, types.StructType)]
    return {field.encode_name: field.type for section in sections for field in section.fields}


def _bare(kind: types.Type) -> types.Type:
    if isinstance(kind, types.UnionType):
        options = [option for option in kind.types if not isinstance(option, types.NoneType)]
        return _bare(options[0]) if len(options) == 1 else kind
    return _bare(kind.type) if isinstance(kind, types.Metadata) else kind


def _name_among(word: str, layers: list[Any]) -> str:
    """A variable's name can't tell `my-app` from `My.App`, so it means the one that exists."""
    names = {name for layer in layers if isinstance(layer, Mapping) for name in layer}
    meant = sorted(name for name in names if re.sub(r"[.-]", "_", name.lower()) == word)
    if len(meant) > 1:
        raise ConfigError(f"could mean {' or '.join(meant)}; rename one of them")
    return meant[0] if meant else word


def _read(text: str, kind: types.Type, path: tuple[str, ...]) -> Document:
    if not text:
        # A Redis URL or a user that went missing must not turn into the default.
        raise ConfigError("is empty; give it a value, or unset it")
    is_list = isinstance(kind, _LISTS)
    if isinstance(kind, types.DictType) or _fields(kind) or (is_list and text.startswith("[")):
        return parse_yaml(text)
    if is_list:
        return Document([item.strip() for item in text.split(",")])
    if _PATHS.fullmatch(".".join(path)):
        text = os.path.abspath(os.path.expanduser(text))
    return Document(text, Node(text, 1, text))


def key_variables(values: Iterable[Any]) -> Iterable[str]:
    """The variables that settings such as `key_env` name."""
    for value in values:
        if isinstance(value, Mapping):
            yield from (str(item) for name, item in value.items() if name.endswith("_env"))
            yield from key_variables(value.values())


def _is_misspelt(name: str) -> bool:
    words, settings = _words(name), _fields(types.type_info(Settings))
    if _SERVICE_LINK.fullmatch(words):
        return False
    with_one_underscore = [
        f"{section}_{inner}" for section, kind in settings.items() for inner in _fields(_bare(kind))
    ]
    named_sections = tuple(
        f"{section}_" for section, kind in settings.items() if isinstance(_bare(kind), types.DictType)
    )
    return (
        _STEP in words
        or words.startswith(named_sections)
        or bool(get_close_matches(words, [*settings, *with_one_underscore], 1, _LIKENESS))
    )
