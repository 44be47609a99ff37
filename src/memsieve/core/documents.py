"""Reading a YAML file or a decoded request into a struct, and naming every mistake in it.

A message may name a key. It never quotes a value, which could be memory text or a password.
"""

import difflib
import operator
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from memsieve.core.errors import ConfigError, Issue, MemsieveError
from memsieve.core.yaml_tree import Node, Path, UnreadableYamlError, read_tree, show_path

# Past this many, a list of mistakes helps nobody, and a bad request would cost more than a good one.
MOST_ISSUES = 200
YES_OR_NO = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}

T = TypeVar("T")

_LISTS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)
_EXPECTED: list[tuple[Any, tuple[type, ...], str]] = [
    (types.NoneType, (type(None),), "null"),
    (types.BoolType, (bool,), "true or false"),
    (types.IntType, (int,), "a whole number"),
    (types.FloatType, (int, float), "a number"),
    (types.StrType, (str,), "text"),
    ((types.StructType, types.DictType), (dict,), "an object"),
    (_LISTS, (list, tuple), "a list"),
]
_BOUNDS = [
    ("ge", operator.ge, "at least"),
    ("gt", operator.gt, "more than"),
    ("le", operator.le, "at most"),
    ("lt", operator.lt, "less than"),
]
_WRITTEN_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18}(_[0-9]{3}){0,6})(?P<fraction>\.[0-9]+)?")
_type_info = cache(types.type_info)


class Document:
    """A value, and where in its file each part of it stands."""

    def __init__(self, value: Any, root: Node | None = None) -> None:
        self.value = value
        self._root = root

    def line(self, path: Path) -> int | None:
        """The line of a path such as `("rules", 0, "id")`, or of as much of it as exists."""
        node = self._root
        for step in path:
            if node is None or step not in node.children:
                break
            node = node.children[step]
        return node.line if node else None

    def spelling(self, path: Path) -> str | None:
        """A scalar as it was typed: `1.10`, where the value is 1.1."""
        node = self._root
        for step in path:
            node = node.children.get(step) if node else None
        return node.spelling if node else None

    def issue(self, path: Path, message: str, hint: str | None = None) -> Issue:
        return Issue(show_path(path), message, self.line(path), hint)


def parse_yaml(
    data: bytes | str, error_class: type[MemsieveError] = ConfigError, issues: list[Issue] | None = None
) -> Document:
    """An empty file is an empty object. Given `issues`, repeated keys are added to it instead of raised."""
    found: list[Issue] = []
    try:
        root = read_tree(data, found)
    except UnreadableYamlError as error:
        raise refusal(error_class, [*found, error.issue]) from None
    if issues is not None:
        issues += found
    elif found:
        raise refusal(error_class, found)
    return Document({} if root.value is None else root.value, root)


def convert(source: Any, struct: type[T], error_class: type[MemsieveError]) -> T:
    """Turn a `Document`, or a decoded JSON value, into a struct. Far slower than `msgspec.convert`."""
    document = source if isinstance(source, Document) else Document(source)
    issues: list[Issue] = []
    value = tidy(document, struct, issues)
    if not issues:
        try:
            return msgspec.convert(value, struct)
        except msgspec.ValidationError as error:
            message, _, place = str(error).partition(" - at `$")
            unquoted = re.sub(r"(?s)(Invalid (enum )?value) .*", r"\1", message)
            steps = re.findall(r"\.(\w+)|\[(\d+)\]", place)
            issues.append(document.issue(tuple(name or int(index) for name, index in steps), unquoted))
    raise refusal(error_class, issues)


def tidy(document: Document, struct: type, issues: list[Issue]) -> Any:
    """The value in the spelling that `struct` expects. What doesn't fit is left out and added to `issues`."""
    value = _Tidier(document, issues).tidy(document.value, _type_info(struct), ())
    return {} if value is msgspec.UNSET else value


def refusal(error_class: type[MemsieveError], issues: Sequence[Issue]) -> MemsieveError:
    ordered = sorted(issues, key=lambda issue: issue.line or 0)[:MOST_ISSUES]
    more = f" (and {len(ordered) - 1} more)" if len(ordered) > 1 else ""
    return error_class(describe(ordered[0]) + more, issues=ordered)


def describe(issue: Issue) -> str:
    parts = [f"line {issue.line}" if issue.line else "", issue.path, issue.message]
    return ": ".join(filter(None, parts)) + (f"; {issue.hint}" if issue.hint else "")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint for a word that is not among the choices."""
    known = sorted(choices)
    close = difflib.get_close_matches(word[:64].lower(), known, n=1, cutoff=0.65)
    return f"did you mean `{close[0]}`?" if close else "use one of " + ", ".join(known)


def fold(word: str) -> str:
    """One spelling for `Do Not Use`, `do-not-use` and `do_not_use`."""
    return word.strip().lower().replace("-", "_").replace(" ", "_")


class _Tidier:
    def __init__(self, document: Document, issues: list[Issue]) -> None:
        self._document = document
        self._issues = issues

    def tidy(self, value: Any, kind: Any, path: Path) -> Any:
        if len(self._issues) >= MOST_ISSUES:
            return msgspec.UNSET
        kind = _bare(kind)
        if isinstance(kind, types.RawType):
            return msgspec.Raw(msgspec.json.encode(value))
        options = [_bare(option) for option in kind.types] if isinstance(kind, types.UnionType) else [kind]
        for reading in (value, *self._other_readings(value, path)):
            fitting = [option for option in options if _fits(reading, option)]
            if sum(isinstance(option, types.StructType) for option in fitting) > 1:
                return reading
            if fitting:
                return self._check(reading, fitting[0], path)
        expected = " or ".join(dict.fromkeys(map(_expected, options)))
        return self._refuse(path, f"expected {expected}, not {_found(value)}")

    def _other_readings(self, value: Any, path: Path) -> list[Any]:
        """What else a YAML scalar can mean, once it is known which type is wanted."""
        spelling = self._document.spelling(path)
        if spelling is None or value is None:
            return []
        readings: list[Any] = [spelling]
        if spelling.lower() in YES_OR_NO:
            readings.append(YES_OR_NO[spelling.lower()])
        if number := _WRITTEN_NUMBER.fullmatch(spelling):
            readings.append(float(spelling) if number["fraction"] else int(spelling))
        return readings

    def _check(self, value: Any, kind: Any, path: Path) -> Any:
        if isinstance(kind, types.StructType):
            return self._struct(value, kind, path)
        if isinstance(kind, types.LiteralType):
            return self._choice(value, kind.values, path)
        for name, holds, words in _BOUNDS:
            if (bound := getattr(kind, name, None)) is not None and not holds(value, bound):
                return self._refuse(path, f"must be {words} {bound}")
        if (shortest := getattr(kind, "min_length", None)) and len(value) < shortest:
            return self._refuse(path, "must not be empty" if shortest == 1 else f"is shorter than {shortest}")
        if (longest := getattr(kind, "max_length", None)) is not None and len(value) > longest:
            return self._refuse(path, f"is longer than {longest:,}")
        if (pattern := getattr(kind, "pattern", None)) and not re.search(pattern, value):
            return self._refuse(path, f"must match {pattern}")
        if isinstance(kind, _LISTS):
            return [self.tidy(item, kind.item_type, (*path, index)) for index, item in enumerate(value)]
        if isinstance(kind, types.DictType):
            for key in value:
                # A key is text as it stands: the spelling at its path belongs to its value.
                if isinstance(key, str) and _fits(key, key_kind := _bare(kind.key_type)):
                    self._check(key, key_kind, (*path, key))
            return {key: self.tidy(item, kind.value_type, (*path, key)) for key, item in value.items()}
        return value

    def _struct(self, value: dict[Any, Any], kind: types.StructType, path: Path) -> dict[str, Any]:
        fields = {field.encode_name: field for field in kind.fields}
        tidied = {}
        for key, item in value.items():
            if field := fields.get(key):
                if item is None and not field.required:
                    item = _empty(_bare(field.type))
                if (item := self.tidy(item, field.type, (*path, key))) is not msgspec.UNSET:
                    tidied[key] = item
            elif key == kind.tag_field:
                tidied[key] = item
            elif kind.forbid_unknown_fields and len(self._issues) < MOST_ISSUES:
                self._refuse((*path, str(key)), "unknown field", suggest(str(key), fields))
        for name, field in fields.items():
            if field.required and name not in value:
                self._refuse((*path, name), "is required")
        return tidied

    def _choice(self, value: Any, choices: tuple[Any, ...], path: Path) -> Any:
        for choice in choices:
            if choice == value or (isinstance(value, str) and fold(value) == fold(str(choice))):
                return choice
        return self._refuse(path, "unknown value", suggest(str(value), map(str, choices)))

    def _refuse(self, path: Path, message: str, hint: str | None = None) -> Any:
        self._issues.append(self._document.issue(path, message, hint))
        return msgspec.UNSET


def _bare(kind: Any) -> Any:
    return _bare(kind.type) if isinstance(kind, types.Metadata) else kind


def _empty(kind: Any) -> Any:
    """What a section with nothing under it stands for."""
    if isinstance(kind, types.StructType | types.DictType):
        return {}
    return [] if isinstance(kind, _LISTS) else None


def _fits(value: Any, kind: Any) -> bool:
    if isinstance(kind, types.LiteralType):
        return any(type(value) is type(choice) for choice in kind.values)
    for family, classes, _ in _EXPECTED:
        if isinstance(kind, family):
            return isinstance(value, classes) and (bool in classes or not isinstance(value, bool))
    # Any other type is left to msgspec.
    return True


def _expected(kind: Any) -> str:
    if isinstance(kind, types.LiteralType):
        return "one of " + ", ".join(map(str, kind.values))
    return next(words for family, _, words in _EXPECTED if isinstance(kind, family))


def _found(value: Any) -> str:
    return next((words for _, classes, words in _EXPECTED if isinstance(value, classes)), "another type")
