"""YAML as a tree of JSON values that remember their line and their spelling.

Plain scalars are read as JSON would read them, so `no`, `012`, `12:30` and `2026-01-02` stay text.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct
from msgspec.structs import replace

from memsieve.core.errors import Issue

# Room for 20,000 rules.
LARGEST_FILE = 4 << 20
# With aliases expanded.
MOST_VALUES = 500_000
DEEPEST = 48

Path = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,39})")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|-?[1-9][eE][-+]?[0-9]{1,2}")
_TEXT_TAG = "tag:yaml.org,2002:str"
_LONGEST_KEY_SHOWN = 64


class Node(Struct):
    value: Any
    line: int
    spelling: str | None = None
    children: "dict[str | int, Node]" = {}
    size: int = 1
    height: int = 0


class UnreadableYamlError(Exception):
    def __init__(self, message: str, line: int | None = None, hint: str | None = None) -> None:
        self.issue = Issue("", message, line, hint)


def show_path(path: Path) -> str:
    shown = ""
    for step in path:
        if isinstance(step, int):
            shown += f"[{step}]"
        else:
            name = step[:_LONGEST_KEY_SHOWN]
            shown += "." + (name if name.isprintable() else ascii(name))
    return shown.removeprefix(".")


def read_tree(data: bytes | str, issues: list[Issue]) -> Node:
    """Mistakes that leave the rest readable go to `issues`. Others raise `UnreadableYamlError`."""
    if len(data) > LARGEST_FILE:
        raise UnreadableYamlError(f"the file is larger than {LARGEST_FILE >> 20} MiB")
    try:
        return _Builder(yaml.parse(data, Loader=_LOADER), issues).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise UnreadableYamlError(
            f"not valid YAML: {error.problem}{began}",
            line,
            "indent with spaces, never tabs, and quote a value that holds `: `, `#`, `*` or brackets",
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise UnreadableYamlError(
            "the file is not UTF-8 text, or holds control characters", hint="save it as UTF-8"
        ) from None


class _Builder:
    def __init__(self, events: Iterator[Any], issues: list[Issue]) -> None:
        self._events = events
        self._issues = issues
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = Node(None, 1)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, ())
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise UnreadableYamlError("the file holds a second document", node.line, "remove `---`")
        return root

    def _node(self, event: Any, path: Path) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableYamlError(
                    "this alias names no finished anchor", line, "quote a value that begins with `*`"
                )
            node = replace(self._anchors[event.anchor], line=line)
            _check_depth(len(path) + node.height, line)
            return node
        _check_depth(len(path), line)
        if event.tag not in (None, _TEXT_TAG):
            hint = "quote a value that begins with `!`"
            self._issues.append(Issue(show_path(path), "YAML tags are not supported", line, hint))
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and event.tag is None
            node = Node(_plain_value(event.value) if plain else event.value, line, event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(line, path)
        else:
            node = self._mapping(line, path)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, line: int, path: Path) -> Node:
        node = Node([], line)
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            index = len(node.value)
            child = self._node(event, (*path, index))
            _adopt(node, index, child)
            node.value.append(child.value)
        return node

    def _mapping(self, line: int, path: Path) -> Node:
        node = Node({}, line)
        merged: list[Node] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, (*path, ""))
            if key.spelling is None:
                raise UnreadableYamlError("a key must be text", key.line, "quote a value with `{{` in it")
            child = self._node(next(self._events), (*path, key.spelling))
            if key.spelling == "<<" and not getattr(event, "style", None):
                merged += child.children.values() if isinstance(child.value, list) else [child]
            elif first := node.children.get(key.spelling):
                message = f"this key is given twice; the first is on line {first.line}"
                self._issues.append(Issue(show_path((*path, key.spelling)), message, key.line, "keep one"))
            else:
                _adopt(node, key.spelling, replace(child, line=key.line))
        if sum(source.size for source in merged) > MOST_VALUES:
            raise UnreadableYamlError(f"`<<` merges more than {MOST_VALUES:,} values", line)
        for source in merged:
            if not isinstance(source.value, dict):
                raise UnreadableYamlError("`<<` merges only mappings", source.line)
            for name, child in source.children.items():
                if name not in node.children:
                    _adopt(node, name, child)
        node.value = {name: child.value for name, child in node.children.items()}
        return node


def _adopt(parent: Node, step: str | int, child: Node) -> None:
    parent.children[step] = child
    parent.size += child.size
    parent.height = max(parent.height, child.height + 1)
    if parent.size > MOST_VALUES:
        raise UnreadableYamlError(f"more than {MOST_VALUES:,} values, with aliases expanded", child.line)


def _check_depth(depth: int, line: int) -> None:
    if depth > DEEPEST:
        raise UnreadableYamlError(f"nested more than {DEEPEST} levels deep", line)


def _plain_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text
