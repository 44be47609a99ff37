"""The users to whom a statement's own condition confines its rows."""

from functools import reduce

from memsieve.core.callers import Permitted, name_of, narrow
from memsieve.upstreams.postgres.plans import Reading
from memsieve.upstreams.postgres.rewriting import column_of, is_given, key_of
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.syntax import Node, Statement, names
from memsieve.upstreams.postgres.wire import Bind


def implied_users(
    reading: Reading, source: Source, owner: str, statement: Statement, bind: Bind
) -> Permitted:
    """Through AND, OR, `=` and IN, on the owner's key in the metadata.

    A column is left out: its type or collation may hold two spellings equal, and the server has applied it.
    """

    def implied(condition: Node) -> Permitted:
        if (joined := condition.get("BoolExpr")) and joined["boolop"] != "NOT_EXPR":
            parts = [implied(part) for part in joined["args"]]
            if joined["boolop"] == "AND_EXPR":
                return reduce(narrow, parts)
            return None if None in parts else frozenset(user for part in parts for user in part or ())
        test = condition.get("A_Expr", {})
        if test.get("kind") not in ("AEXPR_OP", "AEXPR_IN") or names(test["name"]) != ["="]:
            return None
        step = key_of(test.get("lexpr", {}))
        if step is None or names(test["lexpr"]["A_Expr"]["name"]) != ["->>"]:
            return None
        if (
            column_of(step[0], reading.alias, source) != source.metadata
            or statement.text_of(step[1], bind) != owner
        ):
            return None
        values = test["rexpr"].get("List", {}).get("items", [test["rexpr"]])
        users = [name_of(statement.text_of(value, bind)) if is_given(value) else None for value in values]
        return None if None in users else frozenset(filter(None, users))

    return implied(reading.condition) if reading.condition and source.metadata else None
