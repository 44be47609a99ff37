"""pgvector behind the Postgres wire protocol.

shape      a statement with its literals taken out, parsed once
source     a governed table, view or function, with the columns that the catalogue shows
plan       what is done with a shape: it is passed, guarded, rewritten or refused
hidden     columns that a rewrite adds for the rules, and that no client sees
link       the server's side of a session: what was sent, and what is still to be answered
session    the state machine of one connection, with no I/O; `listener` is its shell
desk       a session's way to the pipeline and the records
"""

from importlib.util import find_spec

from memsieve.core.errors import ConfigError

if not all(map(find_spec, ("postgast", "psycopg", "scramp"))):
    raise ConfigError(
        "a pgvector upstream needs the extra `pgvector`: in memsieve's clone, pip install '.[pgvector]'"
    )
