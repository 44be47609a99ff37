"""Reading SQL with Postgres's own scanner and parser, once for each fingerprint."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import postgast
from postgast import pg_query_pb2 as tokens
from postgast.errors import PgQueryError, check_error
from postgast.native import lib

from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.wire import Bind

Node = dict[str, Any]

_CACHED_BYTES = 16_384
_CACHED = 2000
# The parser writes its tree by recursion in C, and would overflow the stack far beyond this.
_DEEPEST = 5000
# In a shape, the literal number N stands as a string of this byte and N.
_MARK = "\x01"
_MARKED = re.compile(rb"'\x01\d+'")
_NUMBERS = re.compile(rb"\[([-+\d\s.,e]+)\]")
_COMMENTS = frozenset((tokens.SQL_COMMENT, tokens.C_COMMENT))
_QUERIES = frozenset(
    (tokens.SELECT, tokens.WITH, tokens.INSERT, tokens.UPDATE, tokens.DELETE_P, tokens.DECLARE, ord("("))
)
# Elsewhere an integer may be part of the statement's meaning, as in `ORDER BY 2`.
_BEFORE_VALUES = frozenset((*b"=<>", tokens.LIMIT, tokens.LESS_EQUALS, tokens.GREATER_EQUALS))
_OPENING, _CLOSING = frozenset((*b"([", tokens.CASE)), frozenset((*b")]", tokens.END_P))
_FLAT = frozenset((*b",;", tokens.AND, tokens.OR, tokens.WHEN))
_CHAINING = frozenset((tokens.UNION, tokens.INTERSECT, tokens.EXCEPT, tokens.JOIN, tokens.BETWEEN))


class Token(NamedTuple):
    kind: int
    start: int
    end: int


class Shape:
    """One statement. Statements that differ only in their literals share one."""

    def __init__(self, text: bytes, tree: Node, *, marked: bool = False) -> None:
        self.text = text
        self.marked = marked
        self.is_small = len(text) <= _CACHED_BYTES
        self.kind: str = next(iter(tree))
        self.node: Node = tree[self.kind]
        # Neither the table that INTO makes nor the aliases after FOR UPDATE OF are read.
        nodes = list(walk(tree, skipping=("intoClause", "into", "lockingClause")))
        self.relations = [node for node in nodes if "relname" in node] + _dropped(self.kind, self.node)
        self.calls = [node for node in nodes if "funcname" in node]
        self.operators = {last_name(node["A_Expr"]["name"]) for node in nodes if "A_Expr" in node}
        self.ctes = {node["ctename"] for node in nodes if "ctename" in node}
        self.executes = [node["ExecuteStmt"]["name"].encode() for node in nodes if "ExecuteStmt" in node]

    @cached_property
    def tokens(self) -> list[Token]:
        return _scan(self.text)

    def template(self, *edits: tuple[int, int, bytes]) -> bytes:
        """The text with spans replaced, ready for `% literals`."""
        text = self.text
        for start, end, replacement in sorted(edits, reverse=True):
            text = text[:start] + replacement + text[end:]
        text = text.replace(b"%", b"%%")
        return _MARKED.sub(b"%b", text) if self.marked else text


class Statement(NamedTuple):
    sql: bytes
    shape: Shape
    literals: tuple[bytes, ...] = ()

    def literal_index(self, node: Node) -> int | None:
        text: str = node.get("A_Const", {}).get("sval", {}).get("sval", "")
        return int(text[1:]) if self.shape.marked and text.startswith(_MARK) else None

    def text_of(self, node: Node, bind: Bind) -> str | None:
        """The value of a constant or of a parameter that is text."""
        node = uncast(node)
        if "ParamRef" in node:
            index = node["ParamRef"].get("number", 0) - 1
            value = bind.values[index] if 0 <= index < len(bind.values) else None
            return None if value is None else value.decode(errors="replace")
        if (index := self.literal_index(node)) is not None:
            return _literal_value(self.literals[index])
        return _constant(node)

    def count_of(self, node: Node, bind: Bind) -> int | None:
        index = uncast(node).get("ParamRef", {}).get("number", 0) - 1
        if 0 <= index < len(bind.values) and bind.is_binary(index):
            value = bind.values[index] or b""
            return int.from_bytes(value) if len(value) in (2, 4, 8) and value[0] < 0x40 else None
        text = (self.text_of(node, bind) or "").strip()
        return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


_by_text: dict[bytes, tuple[Statement, ...]] = {}
_by_fingerprint: dict[bytes, Shape] = {}
# What `read` gave for a text, if that is still known.
recall = _by_text.get


def read(sql: bytes) -> tuple[Statement, ...]:
    """The statements in a text. What this parser can't read never reaches the server."""
    found = _by_text.get(sql)
    if found is None:
        try:
            found = _read(sql)
        except PgQueryError as error:
            raise SqlError("42601", error.message, position=error.cursorpos) from None
        except UnicodeDecodeError:
            raise SqlError("22021", "the statement is not valid UTF-8") from None
        _keep(_by_text, sql, found)
    return found


def walk(tree: Any, skipping: Sequence[str] = ()) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if type(value) is dict:
            yield value
            waiting += [child for key, child in value.items() if key not in skipping]
        elif type(value) is list:
            waiting += value


def names(parts: Sequence[Node]) -> list[str]:
    """A dotted name. A star is an empty part, which no identifier can be."""
    return [part.get("String", {}).get("sval", "") for part in parts]


def last_name(parts: Sequence[Node]) -> str:
    return names(parts[-1:])[0]


def uncast(node: Node) -> Node:
    while "TypeCast" in node:
        node = node["TypeCast"]["arg"]
    return node


def quoted(name: str) -> bytes:
    return b'"%b"' % name.replace('"', '""').encode()


def _read(sql: bytes) -> tuple[Statement, ...]:
    found = _scan(sql)
    while found and found[-1].kind == ord(";"):
        sql, found = sql[: found[-1].start], found[:-1]
    if not found:
        return ()
    if found[0].kind in _QUERIES and all(token.kind != ord(";") for token in found):
        fingerprint, literals = _fingerprint(sql, found)
        if (shape := _by_fingerprint.get(fingerprint)) is None:
            _check_depth(found)
            shape = _marked_shape(fingerprint, len(literals))
        if shape is not None:
            return (Statement(sql, shape, literals),)
    _check_depth(found)
    parsed = _parse(sql)
    if len(parsed) == 1 and found[0].kind != ord(";"):
        return (Statement(sql, Shape(sql, parsed[0]["stmt"])),)
    spans = [(raw.get("stmt_location", 0), raw.get("stmt_len") or len(sql)) for raw in parsed]
    return tuple(one for start, length in spans for one in read(sql[start : start + length]))


def _marked_shape(fingerprint: bytes, literals: int) -> Shape | None:
    """`None` where a mark can't stand for a literal, so that the text must be parsed as it is."""
    if fingerprint.count(_MARK.encode()) != literals:
        return None
    try:
        shape = Shape(fingerprint, _parse(fingerprint)[0]["stmt"], marked=True)
    except PgQueryError:
        return None
    _keep(_by_fingerprint, fingerprint, shape)
    return shape


def _scan(sql: bytes) -> list[Token]:
    scanned = postgast.scan(sql.decode()).tokens
    return [
        Token(kind, token.start, token.end) for token in scanned if (kind := token.token) not in _COMMENTS
    ]


def _fingerprint(sql: bytes, found: list[Token]) -> tuple[bytes, tuple[bytes, ...]]:
    literals: list[bytes] = []
    parts, at, before = [], 0, 0
    for kind, start, end in found:
        if start < at:
            continue
        is_value = kind in (tokens.SCONST, tokens.FCONST) or (
            kind == tokens.ICONST and before in _BEFORE_VALUES
        )
        # psycopg2 writes a vector as ARRAY[...], with other signs each time.
        if before == tokens.ARRAY and (numbers := _NUMBERS.match(sql, start)) and b"--" not in numbers[1]:
            is_value, (start, end) = True, numbers.span(1)
        if is_value:
            parts.append(b"%b '\x01%d'" % (sql[at:start], len(literals)))
            literals.append(sql[start:end])
            at = end
        before = kind
    return b"".join(parts) + sql[at:], tuple(literals)


def _parse(sql: bytes) -> list[Node]:
    # postgast's own `parse` goes through protobuf, which gives up at about fifty levels of expression.
    result = lib.pg_query_parse(sql)
    try:
        check_error(result)
        parsed: list[Node] = msgspec.json.decode(result.parse_tree)["stmts"]
    except RecursionError:
        raise _too_deep() from None
    finally:
        lib.pg_query_free_parse_result(result)
    return parsed


def _check_depth(found: list[Token]) -> None:
    """Bound the tree's depth from above: each token of one expression may add a level."""
    if len(found) <= _DEEPEST:
        return
    outer: list[tuple[int, int, int]] = []
    run = longest = chained = before = 0
    for kind, _, _ in found:
        # After a dot, a keyword is a name.
        kind, before = (0 if before == ord(".") else kind), kind
        if kind in _OPENING:
            outer.append((run, longest, chained))
            run = longest = chained = 0
        elif kind in _CLOSING and outer:
            inner = longest + chained
            run, longest, chained = outer.pop()
            run += inner + 1
        else:
            run = 0 if kind in _FLAT else run + 1
            chained += kind in _CHAINING
        longest = max(longest, run)
        if longest + chained + len(outer) > _DEEPEST:
            raise _too_deep()


def _too_deep() -> SqlError:
    return SqlError("54001", "the statement is nested too deeply", "Split its longest expression.")


def _dropped(kind: str, node: Node) -> list[Node]:
    """DROP names its tables as lists of words."""
    if kind != "DropStmt" or node.get("removeType") != "OBJECT_TABLE":
        return []
    dotted = [names(name["List"]["items"]) for name in node["objects"]]
    return [dict(zip(("relname", "schemaname"), reversed(parts), strict=False)) for parts in dotted]


def _literal_value(literal: bytes) -> str | None:
    if literal[:1] == b"'" and b"'" not in literal[1:-1]:
        return literal[1:-1].decode()
    if literal[:1] not in b"'$Ee":
        return literal.decode()
    return _constant(
        _parse(b"SELECT " + literal)[0]["stmt"]["SelectStmt"]["targetList"][0]["ResTarget"]["val"]
    )


def _constant(node: Node) -> str | None:
    constant = node.get("A_Const", {})
    if "ival" in constant:
        return str(constant["ival"].get("ival", 0))
    return constant["sval"].get("sval", "") if "sval" in constant else None


def _keep(cache: dict[bytes, Any], key: bytes, value: object) -> None:
    if len(key) <= _CACHED_BYTES:
        if len(cache) >= _CACHED:
            cache.clear()
        cache[key] = value
