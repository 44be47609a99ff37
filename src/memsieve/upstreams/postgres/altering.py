"""The changes to a governed table that leave its text, its ids and its labels where they are."""

from collections.abc import Sequence

from memsieve.config.terms import terms_of
from memsieve.core.claims import read_claims
from memsieve.core.model import Candidate
from memsieve.upstreams.postgres.catalogue import Catalogue
from memsieve.upstreams.postgres.sources import VECTORS, Column, Source
from memsieve.upstreams.postgres.syntax import Node, last_name, names, uncast, walk

# Others, such as a detached partition, can take text out of its governed column.
_HARMLESS = frozenset(
    f"AT_{name}"
    for name in (
        *("AddColumn", "AddConstraint", "DropConstraint", "ValidateConstraint", "ColumnDefault"),
        *("SetNotNull", "DropNotNull", "SetStatistics", "SetStorage", "SetRelOptions", "ResetRelOptions"),
        *("AddIdentity", "AttachPartition", "ChangeOwner", "EnableRowSecurity", "ForceRowSecurity"),
        "ClusterOn",
    )
)
# Within each, a value is read the same under any of the types.
_FAMILIES = (
    VECTORS,
    ("text", "varchar"),
    ("json", "jsonb"),
    ("int2", "int4", "int8"),
    ("date", "timestamp", "timestamptz"),
    ("float4", "float8", "numeric"),
)


def keeps_governed(commands: Sequence[Node], source: Source | None, catalogue: Catalogue) -> bool:
    """`source` is the table that is altered, if that is the governed one."""
    if any(one.get("contype") == "CONSTR_GENERATED" for one in walk(list(commands))) and any(
        last_name(one["typeName"]["names"]) != "tsvector" for one in walk(list(commands)) if "colname" in one
    ):
        return False
    others = [one for one in commands if one["subtype"] not in _HARMLESS]
    if not others or source is None or not source.is_table:
        return not others
    columns = {
        one.name: one for table in catalogue.relations(source.name, source.schema) for one in table.columns
    }
    dropped = {one["name"] for one in others if one["subtype"] == "AT_DropColumn"}
    # With no `tables`, it is a vector column that makes a table governed.
    if (source.vectors and source.vectors <= dropped) or any(
        _is_read(one, source, catalogue) for one in dropped
    ):
        return False
    return all(
        one["subtype"] == "AT_DropColumn"
        or (one["subtype"] == "AT_AlterColumnType" and _keeps_values(one, columns.get(one["name"])))
        for one in others
    )


def _is_read(name: str, source: Source, catalogue: Catalogue) -> bool:
    """Whether the column says something of a memory that memsieve itself reads."""
    if name in (source.id, source.text, source.metadata, *source.owner_keys):
        return True
    fields = terms_of("", catalogue.settings).fields
    with_it, without = (Candidate("", "", values, values) for values in ({name: "http://blocked"}, {}))
    return read_claims(with_it, fields) != read_claims(without, fields)


def _keeps_values(command: Node, column: Column | None) -> bool:
    definition = command["def"]["ColumnDef"]
    family = next((one for one in _FAMILIES if column and column.type in one), ())
    using = definition.get("raw_default")
    types = [node["typeName"] for node in walk(definition) if "typeName" in node]
    if any(last_name(one["names"]) not in family or "arrayBounds" in one for one in types):
        return False
    if using is None:
        return True
    if family is VECTORS:
        return all(names(one["fields"]) == [command["name"]] for one in walk(using) if "fields" in one)
    # A cast to a length would cut a text short.
    is_itself = names(uncast(using).get("ColumnRef", {}).get("fields", ())) == [command["name"]]
    return is_itself and not any("typmods" in one for one in walk(using))
