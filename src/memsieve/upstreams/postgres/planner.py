"""From a shape to its plan. What can reach governed text is in an allowed shape, or it is refused."""

from msgspec.structs import replace

from memsieve.upstreams.postgres.altering import keeps_governed
from memsieve.upstreams.postgres.catalogue import (
    NOTIFYING,
    Catalogue,
    Function,
    Relation,
    is_opaque,
    notifies,
    words_of,
)
from memsieve.upstreams.postgres.changing import plan_write
from memsieve.upstreams.postgres.exposure import Uses, from_items
from memsieve.upstreams.postgres.faults import Guard, SqlError, refusal
from memsieve.upstreams.postgres.plans import CONTROL, FOLLOWED, PASS, TRACE_SETTING, Plan
from memsieve.upstreams.postgres.rewriting import plan_read
from memsieve.upstreams.postgres.syntax import Node, Shape, last_name, names, walk


def _kinds(words: str) -> frozenset[str]:
    return frozenset(f"{word}Stmt" for word in words.split())


_CHANGES = _kinds("Insert Update Delete Merge")
_QUERIES = _CHANGES | _kinds("Select DeclareCursor Copy")
_FOLLOWED = _kinds("Fetch ClosePortal DeclareCursor Prepare Execute Deallocate Discard Copy")
_KEEP_CATALOGUE = (
    _QUERIES
    | (_FOLLOWED - {"DiscardStmt"})
    | _kinds(
        "VariableSet VariableShow Listen Unlisten Notify Lock Vacuum Truncate Explain Call ConstraintsSet"
    )
)
# What these name isn't used until the thing that they make is, and that is judged then.
_DEFINITIONS = _kinds("View CreateFunction Grant Comment Prepare")
_UPKEEP = _kinds(
    "Create Index Reindex Cluster Vacuum Lock CreateStats CreateSeq AlterSeq AlterTable Drop Truncate"
)
_DIRECTLY = "Run it on a direct connection to the database."
_PLAIN_COLUMNS = (
    "Select the text and the metadata as plain columns of one governed table in the outermost SELECT, "
    "without grouping. A column that never repeats the text can be listed under its table's `plain`."
)


def names_in(shape: Shape) -> set[str]:
    """What must be looked up before the shape can be planned."""
    if shape.kind in _DEFINITIONS:
        return set()
    if shape.kind == "ListenStmt":
        return {NOTIFYING}
    found = {one["relname"] for one in shape.relations} | {last_name(one["funcname"]) for one in shape.calls}
    return found | shape.operators | (words_of(_block(shape)[1]) if shape.kind == "DoStmt" else set())


def doubtful_names(shape: Shape, catalogue: Catalogue) -> list[str]:
    """Those that no remembered answer settles: they were missing, or depend on the search path."""
    if shape.kind in _DEFINITIONS:
        return []
    if shape.kind == "ListenStmt":
        return [NOTIFYING]
    called = [last_name(call["funcname"]) for call in shape.calls]
    doubtful = [name for name in called if not catalogue.functions(name)]
    for node in shape.relations:
        found = catalogue.relations(node["relname"], node.get("schemaname"))
        if len(found) > 1 and catalogue.reaches(found) if found else node["relname"] not in shape.ctes:
            doubtful.append(node["relname"])
    return doubtful


def are_ambiguous(doubtful: list[str], shape: Shape, catalogue: Catalogue) -> bool:
    """Whether nothing is missing, so that the search path alone settles them."""
    return (
        all(catalogue.functions(last_name(call["funcname"])) for call in shape.calls)
        and all(
            catalogue.relations(node["relname"], node.get("schemaname"))
            for node in shape.relations
            if node["relname"] in doubtful
        )
        and NOTIFYING not in doubtful
    )


def plan(shape: Shape, catalogue: Catalogue) -> Plan:
    if shape.kind == "TransactionStmt":
        return CONTROL
    into = "intoClause" in shape.node or (
        shape.kind == "ExplainStmt" and any("into" in n for n in walk(shape.node))
    )
    reshapes = into or shape.kind not in _KEEP_CATALOGUE
    try:
        found = Plan() if shape.kind in _DEFINITIONS else _Planner(shape, catalogue).plan()
    except SqlError as error:
        found = Plan(permissions=_permissions(shape, reshapes), spans_owners=True, refusal=error)
    if reshapes or found != PASS:
        return replace(found, reshapes=reshapes)
    is_trace = shape.kind == "VariableShowStmt" and shape.node["name"].lower() == TRACE_SETTING
    return FOLLOWED if shape.kind in _FOLLOWED or shape.executes or is_trace else PASS


class _Planner:
    def __init__(self, shape: Shape, catalogue: Catalogue) -> None:
        self._shape = shape
        self._catalogue = catalogue
        self._uses = Uses(catalogue)
        self._unjudged: list[str] = []
        self._destroys: list[str] = []
        self._guard = Guard.NOTHING
        # The tables that the statement changes, wherever in it, each with the kind of change.
        self._targets = {
            id(node[kind]["relation"]): kind
            for node in walk({shape.kind: shape.node})
            for kind in node.keys() & (_CHANGES | {"CopyStmt"})
            if kind != "CopyStmt" or node[kind].get("is_from")
        }

    def plan(self) -> Plan:
        shape = self._shape
        self._check_settings()
        for node in shape.relations:
            self._resolve_relation(node)
        self._resolve_calls()
        if shape.kind == "ListenStmt":
            self._check_listening()
        if shape.node.get("behavior") == "DROP_CASCADE" or shape.kind in ("DropOwnedStmt", "DropdbStmt"):
            self._destroys.append("whatever depends on what it names")
        found = self._governed() if self._uses.sources else Plan()
        if self._guard > found.guard:
            found = replace(found, guard=self._guard)
        if self._destroys:
            found = replace(found, permissions=(*found.permissions, "delete"), destroys=tuple(self._destroys))
        if self._unjudged:
            permissions = (*found.permissions, *_permissions(shape, False))
            found = replace(found, permissions=permissions, unjudged=tuple(self._unjudged))
        return replace(found, spans_owners=True) if self._destroys or self._unjudged else found

    def _resolve_relation(self, node: Node) -> None:
        shape, catalogue, name = self._shape, self._catalogue, node["relname"]
        found = catalogue.relations(name, node.get("schemaname"))
        if len(found) > 1:
            found = [one for one in found if one.visible is not False]
        if not found:
            # It might come to be before the server looks.
            if shape.kind in _QUERIES and name not in shape.ctes:
                dotted = ".".join(filter(None, (node.get("schemaname"), name)))
                raise SqlError("42P01", f'relation "{dotted}" does not exist')
            return
        relation, change = found[0], self._targets.get(id(node))
        if shape.kind in _UPKEEP and shape.kind != "AlterTableStmt" and catalogue.declaration(relation):
            # A table whose declaration is wrong can still be made, indexed and dropped.
            self._note_upkeep(node, relation)
        elif source := catalogue.source(relation):
            if name in shape.ctes and "schemaname" not in node:
                raise refusal(f"a WITH query has the name of {source}", "Give it another name.")
            self._uses.sources[id(node)] = source
        else:
            if shape.kind not in _UPKEEP | {"RefreshMatViewStmt"} or shape.kind == "TruncateStmt":
                self._require_harmless(relation)
            for trigger in catalogue.called(relation.triggers) if change else ():
                self._require_harmless(trigger)
            if change in ("DeleteStmt", "MergeStmt") and catalogue.cascades_to_governed(
                relation, deleting=True
            ):
                self._destroys.append(f"the rows that refer to {relation.schema}.{relation.name}")
            only_adds = change == shape.kind == "InsertStmt" and "onConflictClause" not in shape.node
            if (
                change not in (None, "CopyStmt")
                and not only_adds
                and catalogue.cascades_to_governed(relation, deleting=False)
            ):
                # If a foreign key's action fails, the error quotes the governed row.
                self._guard = Guard.ROWS

    def _note_upkeep(self, node: Node, relation: Relation) -> None:
        if self._shape.kind in ("DropStmt", "TruncateStmt"):
            self._destroys.append(f"{relation.schema}.{relation.name}")
        if self._shape.kind not in ("DropStmt", "CreateStmt") and (
            source := self._catalogue.source(relation)
        ):
            self._uses.sources[id(node)] = source

    def _resolve_calls(self) -> None:
        shape, catalogue = self._shape, self._catalogue
        in_from = {
            id(item["RangeFunction"]["functions"][0]["List"]["items"][0].get("FuncCall"))
            for node in walk(shape.node)
            for item, _ in from_items(node.get("fromClause", ()))
            if len(item.get("RangeFunction", {}).get("functions", ())) == 1
        }
        for call in shape.calls:
            *schema, name = names(call["funcname"])
            found = catalogue.functions(name, schema[-1] if schema else None)
            sources = {catalogue.source(function) for function in found}
            if sources <= {None}:
                for function in found:
                    self._require_harmless(function)
            elif len(sources) == 1 and id(call) in in_from and (source := sources.pop()):
                self._uses.sources[id(call)] = source
            else:
                hint = "Call it alone in FROM, and with its schema if another function has its name."
                raise refusal(f"this call of {name} can't be governed", hint)
        for function in catalogue.called(shape.operators):
            self._require_harmless(function)
        if shape.kind == "DoStmt":
            language, body = _block(shape)
            if is_opaque(language, body) or catalogue.reaches(catalogue.mentioned(body)):
                raise refusal("this DO block could reach governed text", _DIRECTLY)

    def _require_harmless(self, thing: Relation | Function) -> None:
        if not self._catalogue.reaches([thing]):
            return
        name = f"{thing.schema}.{thing.name}"
        if not self._catalogue.is_allowed(thing):
            section = "tables" if isinstance(thing, Relation) else "functions"
            hint = (
                f"Declare it under the upstream's `{section}`, or list it under `allow` to use it unjudged."
            )
            raise refusal(f"{name} could give out governed text", hint)
        self._unjudged.append(name)

    def _check_listening(self) -> None:
        catalogue = self._catalogue
        for relation in filter(catalogue.declaration, catalogue.relations(NOTIFYING)):
            for trigger in catalogue.called(relation.triggers):
                if not catalogue.is_allowed(trigger) and any(map(notifies, catalogue.reached([trigger]))):
                    hint = "If it sends no text, list it under the upstream's `allow`."
                    raise refusal(f"the trigger function {trigger.name} could notify of governed text", hint)

    def _check_settings(self) -> None:
        """With other values of these two, the server would read another statement than we have parsed."""
        node = self._shape.node
        if self._shape.kind != "VariableSetStmt" or "args" not in node:
            return
        given = [one["sval"].get("sval", "") for one in walk(node["args"]) if type(one.get("sval")) is dict]
        value = "".join(filter(str.isalnum, "".join(given).lower()))
        for name, usable in (
            ("client_encoding", ("utf8", "unicode")),
            ("standard_conforming_strings", ("on", "true")),
        ):
            if node.get("name", "").lower() == name and value not in usable:
                raise SqlError("0A000", f"{name} must stay {usable[0].upper()}")

    def _governed(self) -> Plan:
        shape, uses = self._shape, self._uses
        node, source = shape.node, next(iter(uses.sources.values()))
        if shape.kind in _UPKEEP:
            return self._upkeep()
        changed = self._targets.keys() & uses.sources.keys()
        target = uses.named_by(node["relation"]) if shape.kind in _CHANGES - {"MergeStmt"} else None
        if len(changed) > bool(target) and (shape.kind != "ExplainStmt" or "options" in node):
            hint = "Use an INSERT, UPDATE or DELETE of its own."
            raise refusal(f"this way of writing to {source} can't be attested", hint)
        if shape.kind == "CopyStmt" and "relation" in node:
            raise refusal(f"COPY of {source} can't be governed", "Use SELECT, or a key with `unfiltered`.")
        if shape.kind not in _QUERIES | _kinds("Explain CreateTableAs"):
            raise refusal(f"this statement could take text out of {source}", _DIRECTLY)
        if shape.kind == "MergeStmt":
            raise refusal(f"MERGE from {source} can't be governed", "Use INSERT or UPDATE.")
        select = node.get("query", {}).get("SelectStmt") if shape.kind != "SelectStmt" else node
        if target:
            found, through = plan_write(shape, uses, *target)
        else:
            delivers = select and shape.kind in _kinds("Select DeclareCursor Explain")
            read = plan_read(shape, select, uses) if delivers else None
            through, computes = uses.exposure(node, read[2] if read else ())
            is_opaque_source = not all(one.is_table for one in uses.sources.values())
            found = Plan(
                Guard.TEXT if computes or is_opaque_source else Guard.ROWS, ("read",), spans_owners=True
            )
            if read and shape.kind != "ExplainStmt":
                found = replace(found, spans_owners=len(uses.sources) > 1, output=read[0], reading=read[1])
        if through is not None:
            raise refusal(
                f"this use of `{through}` could give out the text of {source} unjudged", _PLAIN_COLUMNS
            )
        return found

    def _upkeep(self) -> Plan:
        shape, uses = self._shape, self._uses
        sources = list(uses.sources.values())
        commands = [one["AlterTableCmd"] for one in shape.node.get("cmds", ())]
        altered = uses.sources.get(id(shape.node.get("relation")))
        if not keeps_governed(commands, altered, self._catalogue) or not all(
            map(
                uses.is_pure,
                (call for call in shape.calls if any("ColumnRef" in one for one in walk(call))),
            )
        ):
            raise refusal(f"this change could take text out of {sources[0]}", _DIRECTLY)
        emptied = [
            one.collection for one in sources if shape.kind == "TruncateStmt" and str(one) == one.collection
        ]
        return Plan(
            Guard.TEXT if any("ColumnRef" in one for one in walk(shape.node)) else Guard.ROWS,
            ("write",) if commands else (),
            spans_owners=bool(commands),
            empties=tuple(emptied),
        )


def _permissions(shape: Shape, reshapes: bool) -> tuple[str, ...]:
    """What a statement needs if it goes through unjudged."""
    kinds = {kind for node in walk({shape.kind: shape.node}) for kind in node.keys() & _CHANGES}
    needed = {"delete" if kind == "DeleteStmt" else "write" for kind in kinds}
    if shape.kind in ("CallStmt", "DoStmt", "TruncateStmt") or "MergeStmt" in kinds:
        needed |= {"write", "delete"}
    if reshapes or shape.node.get("is_from"):
        needed.add("write")
    return tuple(sorted(needed)) or ("read",)


def _block(shape: Shape) -> tuple[str, str]:
    """The language and the body of a DO."""
    given = {one["DefElem"]["defname"]: last_name([one["DefElem"]["arg"]]) for one in shape.node["args"]}
    return given.get("language", "plpgsql").lower(), given.get("as", "")
