"""Finding the places where a statement lets governed text out.

A column that may hold the text can be tested, sorted by and scored. Any other use of it is an exposure.
Names are resolved generously: one that might be a governed column is taken for one.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from memsieve.upstreams.postgres.catalogue import Catalogue
from memsieve.upstreams.postgres.faults import refusal
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.syntax import Node, last_name, names, walk

RANKINGS = frozenset(("ts_rank", "ts_rank_cd", "similarity", "word_similarity", "strict_word_similarity"))
_MEASURES = RANKINGS | {"count", "length", "char_length", "octet_length"}
_TESTS = frozenset(("whereClause", "quals", "sortClause", "havingClause", "agg_filter", "over", "NullTest"))

Scope = tuple[tuple[str, Source], ...]


class Exposure(NamedTuple):
    # The first reference that lets text out, as it was written.
    through: str | None
    computes: bool


class Uses:
    """The governed sources of one statement, by the identity of the node that names each."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.sources: dict[int, Source] = {}

    def named_by(self, item: Node) -> tuple[str, Source] | None:
        """The alias and the source, if this item of a FROM is a governed one."""
        if "RangeFunction" in item:
            holder = item["RangeFunction"]
            calls = [one["List"]["items"][0].get("FuncCall") for one in holder["functions"]]
            source = self.sources.get(id(calls[0])) if len(calls) == 1 else None
        else:
            holder = item.get("RangeTableSample", {}).get("relation", item)
            holder = holder.get("RangeVar", holder)
            source = self.sources.get(id(holder))
        if source is None:
            return None
        alias = holder.get("alias", {})
        if "colnames" in alias or "coldeflist" in holder or holder.get("ordinality"):
            raise refusal(f"the columns of {source} are renamed or added to", "Use its columns as they are.")
        return alias.get("aliasname", source.name), source

    def scope_of(self, node: Node) -> Scope:
        """The governed sources that a query or a change names itself."""
        items = [*node.get("fromClause", ()), *(node.get("usingClause", ()) if "relation" in node else ())]
        scope = []
        for item, joins in from_items(items):
            if found := self.named_by(item):
                if any("alias" in join or "join_using_alias" in join for join in joins):
                    raise refusal(f"a join of {found[1]} has an alias", "Give the alias to the table.")
                scope.append(found)
        if type(node.get("relation")) is dict and (target := self.named_by(node["relation"])):
            scope += [target, ("old", target[1]), ("new", target[1])]
        return tuple(scope)

    def exposure(self, node: Node, shown: Iterable[Node] = (), stored: Iterable[Node] = ()) -> Exposure:
        """`shown` are outputs that will be governed. `stored` are values that stay in their own row."""
        skipped, kept, computes = set(map(id, shown)), set(map(id, stored)), False
        # Each with the sources in scope, those that a bare star means, and what becomes of its value.
        waiting: list[tuple[Any, Scope, Scope, str]] = [(node, (), (), "output")]
        while waiting:
            value, scope, own, fate = waiting.pop()
            if type(value) is list:
                waiting += [(item, scope, own, fate) for item in value]
            if type(value) is not dict or id(value) in skipped:
                continue
            if "ColumnRef" in value:
                parts = names(value["ColumnRef"]["fields"])
                if _may_hold_text(parts, own if parts == [""] else scope):
                    if fate != "test" and id(value) not in kept:
                        return Exposure(".".join(part or "*" for part in parts), True)
                    computes = True
                continue
            outer = scope
            if "fromClause" in value or "relation" in value or "limitOption" in value:
                own = self.scope_of(value)
                scope += own
            fate = self._fate(value, "test" if id(value) in kept else fate)
            for key, child in value.items():
                tested = fate == "output" and key in _TESTS
                # The rows that an INSERT is given can't refer to its table.
                waiting.append(
                    (child, outer if key == "selectStmt" else scope, own, "test" if tested else fate)
                )
        return Exposure(None, computes)

    def is_pure(self, call: Node) -> bool:
        """Whether a call can do nothing with its arguments but return something."""
        found = self.catalogue.functions(last_name(call["funcname"]))
        return all(function.is_native and function.volatility != "v" for function in found)

    def _fate(self, node: Node, fate: str) -> str:
        if "funcname" in node:
            if not self.is_pure(node):
                return "escape"
            return "test" if fate == "output" and last_name(node["funcname"]) in _MEASURES else fate
        # A subquery can hand a value to any of its calls under another name.
        is_counted = _only_counts(node)
        if ("subselect" in node or is_counted) and not all(
            self.is_pure(one) for one in walk(node) if "funcname" in one
        ):
            return "escape" if fate == "test" else fate
        return "test" if is_counted and fate == "output" else fate


def _only_counts(node: Node) -> bool:
    """EXISTS, or a query that uses no column of its one subquery, as an ORM's `count(*)` does."""
    if node.get("subLinkType") == "EXISTS_SUBLINK":
        return True
    if "limitOption" not in node or "withClause" in node:
        return False
    if [list(item) for item in node.get("fromClause", ())] != [["RangeSubselect"]]:
        return False
    return not any("ColumnRef" in one for one in walk([node[key] for key in node if key != "fromClause"]))


def from_items(items: Iterable[Node]) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """The items of a FROM from left to right, each with the joins that it is in."""
    waiting: list[tuple[Node, tuple[Node, ...]]] = [(item, ()) for item in reversed(list(items))]
    while waiting:
        item, joins = waiting.pop()
        if join := item.get("JoinExpr"):
            waiting += [(join["rarg"], (*joins, join)), (join["larg"], (*joins, join))]
        else:
            yield item, joins


def _may_hold_text(parts: list[str], scope: Scope) -> bool:
    name = parts[-1]
    for alias, source in scope:
        if name in source.free:
            continue
        # After the alias, any other name may be a function of the whole row.
        if parts[-2] == alias if len(parts) > 1 else name in ("", alias) or name in source.columns:
            return True
    return False
