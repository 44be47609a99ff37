"""The shapes of write that can be attested: one INSERT, UPDATE or DELETE that returns what it stored."""

from collections.abc import Sequence

from memsieve.upstreams.postgres.exposure import Uses, from_items
from memsieve.upstreams.postgres.faults import Guard, refusal
from memsieve.upstreams.postgres.plans import Output, Plan, Writing
from memsieve.upstreams.postgres.rewriting import Projection, column_of, hidden_columns, is_given
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.syntax import Node, Shape, last_name, names, quoted, uncast, walk

# For each column, the constants and parameters that go into it, or `None` if they can't be told.
Given = dict[str, list[Node] | None]
# In place of a row as it was before an upsert, if there may have been one that the statement can't see.
UNSEEN = b"[]"


def plan_write(shape: Shape, uses: Uses, alias: str, source: Source) -> tuple[Plan, str | None]:
    """The plan, and the reference by which the statement exposes text, if it does."""
    node = shape.node
    returning = node.get("returningClause", {})
    if not source.is_table:
        raise refusal(f"a write through {source} can't be attested", "Write to the table itself.")
    if "options" in returning:
        raise refusal("RETURNING WITH can't be governed", "Return the columns of the new row.")
    assignments = _assignments(node.get("onConflictClause", node).get("targetList", ()))
    # With nothing else to read from, whatever is stored came with the statement.
    functions = uses.catalogue.called(last_name(call["funcname"]) for call in shape.calls)
    is_closed = all(function.is_native for function in functions) and all(
        one is node["relation"]
        or (one["relname"] in shape.ctes and not uses.catalogue.relations(one["relname"]))
        for one in shape.relations
    )
    inserted = _inserted(node, source) if shape.kind == "InsertStmt" else {}
    supplied = {column for column, given in inserted.items() if is_closed or given is not None}
    updated: Given = {}
    resupplied = set()
    for column, value in assignments:
        parts = names(uncast(value).get("ColumnRef", {}).get("fields", ()))
        if shape.kind == "InsertStmt" and parts[:-1] == ["excluded"]:
            updated[column], is_supplied = inserted.get(parts[-1]), parts[-1] in supplied
        else:
            updated[column] = _given(value, node.get("fromClause", ()))
            is_supplied = updated[column] is not None or (is_closed and not _reads_row(value, alias, source))
        if is_supplied:
            resupplied.add(column)
    if (
        source.id in updated
        and (shape.kind == "UpdateStmt" or source.text not in resupplied)
        and not _keeps_id(node, assignments, source)
    ):
        raise refusal(
            f"what is known of a memory is bound to {source.id}, so that can't be changed",
            "Delete the row, and insert a new one.",
        )

    def going_into(column: str | None) -> tuple[Node, ...]:
        found = [*(inserted.get(column or "") or ()), *(updated.get(column or "") or ())]
        return tuple({id(one): one for one in found}.values())

    others = list(from_items([*node.get("fromClause", ()), *node.get("usingClause", ())]))
    projection = Projection(returning.get("exprs", ()), alias, source, [True, *(False for _ in others)])
    # A value may be made of the row's own text if it goes where a withheld row shows nothing, and the row
    # doesn't get a new text, and so a new verdict, at the same time.
    own = [
        value
        for column, value in (assignments if len(uses.sources) == 1 else ())
        if column not in source.free
        and (column == source.text or source.text not in updated or not _reads_text(value, source))
    ]
    exposure = uses.exposure(node, projection.shown, own)
    earlier = _earlier(alias, source) if assignments else b"NULL"
    if assignments and shape.kind == "InsertStmt":
        earlier = _or_unseen(earlier, alias, source, uses)
    expressions = [*source.expressions(alias), earlier]
    added = b"\n%b %b" % (b"," if returning else b"RETURNING", hidden_columns(expressions))
    template = shape.template((len(shape.text), len(shape.text), added))
    writing = Writing(
        "INSERT" if shape.kind == "InsertStmt" else "UPDATE" if assignments else "DELETE",
        frozenset(supplied),
        frozenset(resupplied),
        () if source.text_key else going_into(source.text),
        going_into(source.metadata),
    )
    plan = Plan(
        Guard.TEXT if exposure.computes else Guard.ROWS,
        ("delete" if writing.verb == "DELETE" else "write",),
        spans_owners=len(uses.sources) > 1,
        output=Output(source, template, tuple(projection.roles), projection.gap, len(expressions) + 1),
        writing=writing,
    )
    return plan, exposure.through


def _earlier(alias: str, source: Source) -> bytes:
    """A subquery in RETURNING sees the table as it was before the statement."""
    cells = b",".join(b"%b::pg_catalog.text" % one for one in source.expressions("memsieve_earlier"))
    table, key = b"%b.%b" % (quoted(source.schema), quoted(source.name)), quoted(source.id)
    return (
        b"(SELECT pg_catalog.to_json(ARRAY[%b]) FROM %b memsieve_earlier "
        b"WHERE memsieve_earlier.%b = %b.%b LIMIT 1)" % (cells, table, key, quoted(alias), key)
    )


def _or_unseen(earlier: bytes, alias: str, source: Source, uses: Uses) -> bytes:
    """An upsert also changes a row that was committed after it began. Only a new row has no `xmax`."""
    is_partitioned = any(one.kind == "p" for one in uses.catalogue.relations(source.name, source.schema))
    # A partitioned table doesn't give out its system columns.
    unseen = b"true" if is_partitioned else b"%b.xmax::pg_catalog.text <> '0'" % quoted(alias)
    return b"COALESCE(%b, CASE WHEN %b THEN '%b'::pg_catalog.json END)" % (earlier, unseen, UNSEEN)


def _keeps_id(node: Node, assignments: list[tuple[str, Node]], source: Source) -> bool:
    """`ON CONFLICT (id) DO UPDATE SET id = excluded.id` is how a row that exists is returned."""
    keys = node.get("onConflictClause", {}).get("infer", {}).get("indexElems", ())
    value = dict(assignments)[source.id].get("ColumnRef", {}).get("fields", ())
    return names(value) == ["excluded", source.id] and source.id in [
        key["IndexElem"].get("name") for key in keys
    ]


def _reads_text(value: Node, source: Source) -> bool:
    """By its column, or as a part of the whole row."""
    references = [names(node["ColumnRef"]["fields"]) for node in walk(value) if "ColumnRef" in node]
    return any(
        parts[0] != "excluded" and (parts[-1] == source.text or parts[-1] not in source.columns)
        for parts in references
    )


def _assignments(targets: Sequence[Node]) -> list[tuple[str, Node]]:
    found = []
    for target in (one["ResTarget"] for one in targets):
        value = target["val"]
        if (several := value.get("MultiAssignRef")) and "RowExpr" in several["source"]:
            values = several["source"]["RowExpr"].get("args", ())
            value = values[several["colno"] - 1] if several["colno"] <= len(values) else value
        if "indirection" in target:
            # `column[key] = value` keeps the rest of what is stored.
            value = {"List": [value, {"ColumnRef": {"fields": [{"String": {"sval": target["name"]}}]}}]}
        found.append((target["name"], value))
    return found


def _inserted(node: Node, source: Source) -> Given:
    columns = [one["ResTarget"]["name"] for one in node.get("cols", ())] or list(source.columns)
    select = node.get("selectStmt", {}).get("SelectStmt", {})
    if "valuesLists" in select:
        return {column: _given_in_rows(select, index) for index, column in enumerate(columns)}
    values = [target["ResTarget"]["val"] for target in select.get("targetList", ())]
    if len(values) != len(columns) or any("A_Star" in one for one in walk(values)):
        return dict.fromkeys(columns)
    return {
        one: _given(value, select.get("fromClause", ())) for one, value in zip(columns, values, strict=True)
    }


def _given(value: Node, items: Sequence[Node]) -> list[Node] | None:
    """The value itself, or its column in a list of VALUES, as SQLAlchemy writes many rows."""
    value = uncast(value)
    if is_given(value):
        return [value]
    if "SetToDefault" in value:
        return []
    parts = names(value.get("ColumnRef", {}).get("fields", ()))
    for item, _ in from_items(items) if parts else ():
        inner = item.get("RangeSubselect", {})
        select, alias = inner.get("subquery", {}).get("SelectStmt", {}), inner.get("alias", {})
        columns = names(alias.get("colnames", ()))
        if "valuesLists" in select and parts[-1] in columns and parts[:-1] in ([], [alias["aliasname"]]):
            return _given_in_rows(select, columns.index(parts[-1]))
    return None


def _given_in_rows(select: Node, index: int) -> list[Node] | None:
    found = []
    for row in select["valuesLists"]:
        for value in row["List"]["items"][index : index + 1]:
            if (given := _given(value, ())) is None:
                return None
            found += given
    return found


def _reads_row(value: Node, alias: str, source: Source) -> bool:
    references = [node for node in walk(value) if "ColumnRef" in node]
    return any(
        column_of(one, alias, source) or alias in names(one["ColumnRef"]["fields"]) for one in references
    )
