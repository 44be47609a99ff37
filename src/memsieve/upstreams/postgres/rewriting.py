"""The shapes of read that can be governed, and the hidden columns that make it possible."""

from collections.abc import Sequence

from postgast import pg_query_pb2 as tokens

from memsieve.upstreams.postgres.exposure import RANKINGS, Uses, from_items
from memsieve.upstreams.postgres.faults import refusal
from memsieve.upstreams.postgres.plans import (
    CONTEXT_SETTINGS,
    FREE,
    Limit,
    Output,
    Reading,
    Role,
    private_name,
)
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.syntax import Node, Shape, last_name, names, quoted, uncast, walk

_DISTANCES = frozenset(("<->", "<=>", "<#>", "<+>", "<~>", "<%>"))
_SCORES = RANKINGS | {
    "inner_product",
    *(f"{n}_distance" for n in ("l1", "l2", "cosine", "hamming", "jaccard")),
}
_GROUPING = ("groupClause", "havingClause", "distinctClause", "intoClause", "larg")
_BINARY_CURSOR = 1
# As a subquery it is computed once, and not for each row that is sorted.
_CONTEXT = b"(SELECT pg_catalog.json_build_array(%b))" % b",".join(
    b"pg_catalog.current_setting('memsieve.%b',true)" % name.encode() for name in CONTEXT_SETTINGS
)
# No statement holds this byte, so it can mark a place in one.
_SEAM = b"\0"


def hidden_columns(expressions: Sequence[bytes]) -> bytes:
    """The caller's context is always the last."""
    return b",".join(b"%b AS memsieve_%d" % (one, n) for n, one in enumerate((*expressions, _CONTEXT)))


class Projection:
    """What each output of a SELECT or a RETURNING holds."""

    def __init__(self, targets: Sequence[Node], alias: str, source: Source, star: Sequence[bool]) -> None:
        """`star` has an entry for each table that a bare star spans: whether it is the governed one."""
        self._alias, self._source = alias, source
        self.roles: list[Role] = []
        self.gap: int | None = None
        # The outputs that are governed, and so are no exposure.
        self.shown: list[Node] = []
        for target in targets:
            value = target["ResTarget"]["val"]
            parts = names(value.get("ColumnRef", {}).get("fields", ()))
            if parts[-1:] == [""]:
                spanned = star if parts == [""] else [parts[-2] == alias]
                for is_governed in spanned:
                    self._add_star(is_governed)
                if any(spanned):
                    self.shown.append(value)
            elif "A_Indirection" in value and "A_Star" in value["A_Indirection"]["indirection"][-1]:
                self._add_star(False)
            elif role := self._role(value):
                self.roles.append(role)
                self.shown.append(value)
            else:
                self.roles.append(FREE)

    def _add_star(self, is_governed: bool) -> None:
        if is_governed:
            self.roles += [self._role_of(name)._replace(name=name) for name in self._source.columns]
        elif self.gap in (None, len(self.roles)):
            self.gap = len(self.roles)
        else:
            raise refusal(f"stars stand on both sides of {self._source}'s columns", "Name the columns.")

    def _role(self, value: Node) -> Role | None:
        if column := column_of(value, self._alias, self._source):
            return self._role_of(column)
        if (step := key_of(value)) and column_of(step[0], self._alias, self._source) == (
            self._source.metadata or ""
        ):
            return Role("key", key=step[1], as_json=last_name(value["A_Expr"]["name"]) == "->")
        return None

    def _role_of(self, column: str) -> Role:
        source = self._source
        if column == source.metadata:
            return Role("metadata")
        if column == source.text:
            return Role("text")
        return Role("vector") if column in source.vectors else FREE if column in source.free else Role("copy")


def column_of(value: Node, alias: str, source: Source) -> str | None:
    parts = names(value.get("ColumnRef", {}).get("fields", ()))
    return parts[-1] if parts and parts[-1] in source.columns and parts[-2:-1] in ([], [alias]) else None


def key_of(value: Node) -> tuple[Node, Node] | None:
    """The object and the key of `object -> key` or `object ->> key`, where the key is a given value."""
    step = value.get("A_Expr", {})
    if step.get("kind") != "AEXPR_OP" or "lexpr" not in step or names(step["name"]) not in (["->"], ["->>"]):
        return None
    return (step["lexpr"], step["rexpr"]) if is_given(step["rexpr"]) else None


def is_given(value: Node) -> bool:
    return not uncast(value).keys().isdisjoint(("A_Const", "ParamRef"))


def plan_read(shape: Shape, select: Node, uses: Uses) -> tuple[Output, Reading, list[Node]] | None:
    """`None` unless each row of the result is one row of one governed source."""
    items = list(from_items(select.get("fromClause", ())))
    governed = [(item, joins, found) for item, joins in items if (found := uses.named_by(item))]
    if len(governed) != 1 or any(key in select for key in _GROUPING) or _aggregates(select, uses):
        return None
    item, joins, (alias, source) = governed[0]
    targets = select.get("targetList", [])
    places = [node["location"] for node in walk(select["fromClause"][0]) if node.get("location", -1) >= 0]
    froms = [
        one.start for one in shape.tokens if one.kind == tokens.FROM and one.start < min(places, default=0)
    ]
    if not froms or not targets or any(_may_be_null(item, join) for join in joins):
        return None
    # USING moves columns to the front of a star.
    merges = any("usingClause" in join or join.get("isNatural") for _, some in items for join in some)
    if merges and any(
        names(one["ResTarget"]["val"].get("ColumnRef", {}).get("fields", ())) == [""] for one in targets
    ):
        return None
    projection = Projection(targets, alias, source, [one is item for one, _ in items])
    expressions = source.expressions(alias)
    edits = [(froms[-1], froms[-1], b" ,%b " % hidden_columns(expressions))]
    if shape.kind == "DeclareCursorStmt":
        if shape.node.get("options", 0) & _BINARY_CURSOR:
            raise refusal("a BINARY cursor can't be governed", "Ask for binary results when you fetch.")
        name = private_name(shape.node["portalname"].encode())
        edits.append((shape.tokens[1].start, shape.tokens[2].start, name + b" "))
    starred = projection.gap is not None or len(projection.roles) != len(targets)
    # A hybrid search sorts by a score that it makes of its subqueries' ranks.
    search = "RangeFunction" in item or (
        "sortClause" in select
        and any(_is_ranked(one, starred and one is select) for one in walk(select) if "sortClause" in one)
    )
    output = Output(
        source, shape.template(*edits), tuple(projection.roles), projection.gap, len(expressions) + 1
    )
    limit = _limit(shape, select, edits) if search else None
    return output, Reading(search, limit, alias, select.get("whereClause")), projection.shown


def _aggregates(select: Node, uses: Uses) -> bool:
    outputs = walk([select.get("targetList"), select.get("sortClause")], skipping=("subselect",))
    calls = [last_name(node["funcname"]) for node in outputs if "funcname" in node and "over" not in node]
    return any(function.kind == "a" for function in uses.catalogue.called(calls))


def _may_be_null(item: Node, join: Node) -> bool:
    on_left = any(one is item for one, _ in from_items([join["larg"]]))
    return join["jointype"] not in ("JOIN_INNER", "JOIN_LEFT" if on_left else "JOIN_RIGHT")


def _is_ranked(select: Node, starred: bool) -> bool:
    """Whether any sort key is a distance or a score, itself or by the name or the number of an output."""
    keys = [key["SortBy"]["node"] for key in select.get("sortClause", ())]
    labels = {parts[0] for node in walk(keys) if len(parts := names(node.get("fields", ()))) == 1}
    numbers = {key.get("A_Const", {}).get("ival", {}).get("ival") for key in keys} - {None}
    targets = [target["ResTarget"] for target in select.get("targetList", ())]
    # Past a star, a number may mean any output.
    for number, target in enumerate(targets, 1):
        called = target["val"].get("FuncCall", {}).get("funcname")
        if (
            target.get("name", called and last_name(called)) in labels
            or number in numbers
            or (numbers and starred)
        ):
            keys.append(target["val"])
    return any(
        ("funcname" in node and last_name(node["funcname"]) in _SCORES)
        or ("A_Expr" in node and last_name(node["A_Expr"]["name"]) in _DISTANCES)
        for node in walk(keys)
    )


def _limit(shape: Shape, select: Node, edits: list[tuple[int, int, bytes]]) -> Limit | None:
    """A page isn't refilled, since the next would repeat its rows. Nor are further rows locked."""
    count, offset = select.get("limitCount"), select.get("limitOffset", {"A_Const": {"ival": {}}})
    if count is None or not is_given(count) or offset.get("A_Const", {}).get("ival") != {}:
        return None
    if "lockingClause" in select or select["limitOption"] != "LIMIT_OPTION_COUNT":
        return None
    (given,) = uncast(count).values()
    token = next((one for one in shape.tokens if one.start == given.get("location")), None)
    if token is None or given.get("isnull"):
        return None
    # A parameter must keep the type that the server gave it in the client's own statement.
    cast = count.get("TypeCast")
    kind = b".".join(map(quoted, names(cast["typeName"]["names"]))) if cast else b"pg_catalog.int8"
    raised = b"(CAST(%b AS %b)+%b)" % (shape.text[token.start : token.end], kind, _SEAM)
    before, _, after = shape.template(*edits, (token.start, token.end, raised)).partition(_SEAM)
    return Limit(count, before, after, before.replace(b"%%", b"").count(b"%b"))
