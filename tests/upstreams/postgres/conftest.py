"""One Postgres and one `memsieve serve` for all these tests. Each has a schema of its own."""

import json
from itertools import count

import psycopg
import pytest

from tests.support.postgres import PASSWORD, Postgres
from tests.support.proxied import CLIENTS, key_of
from tests.support.serve import serve
from tests.support.services import RedisServer, free_port

LAYOUT = {"id": "id", "text": "content", "metadata": "metadata"}
DECLARED = {
    "tables": {
        "memories": LAYOUT,
        "parted": LAYOUT,
        "misdeclared": {"id": "id", "text": "no_such_column"},
        "recent": {**LAYOUT, "of": "memories"},
        "langchain_pg_embedding": {"preset": "langchain"},
        "documents": {"preset": "langchain_v2"},
        "data_*": {"preset": "llamaindex"},
        "mem0": {"preset": "mem0"},
    },
    "functions": {"match_documents": {**LAYOUT, "of": "memories"}},
    "allow": ["allowed_*"],
}
UPSTREAMS = {
    "docs": {},
    "shadow": {"enforcement": "shadow"},
    "careful": {"confirm_bulk_delete": True, "deliver_inspect": "never"},
}
_schemas = count()


class Stack:
    def __init__(self, postgres, database, server, redis):
        self.postgres, self.database, self.server, self.redis = postgres, database, server, redis
        self.schema = "public"
        self.opened = []

    def port(self, upstream="docs"):
        return int(self.server.config["upstreams"][upstream]["listen"].rpartition(":")[2])

    def url(self, client="app", upstream="docs", driver=""):
        return f"postgresql{driver}://app:{key_of(client)}@127.0.0.1:{self.port(upstream)}/{self.database}"

    def connect(self, client="app", upstream="docs", **options):
        options = {"autocommit": True, "sslmode": "disable", **options}
        self.opened.append(psycopg.connect(self.url(client, upstream), **options))
        return self.opened[-1]

    def entries(self, most=1):
        """The newest on the ledger, oldest first."""
        found = self.redis.xrevrange("memsieve:{default}:ledger", count=most)[::-1]
        return [
            next(json.loads(one) for one in fields.values() if one.startswith(b"{")) for _, fields in found
        ]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def shared_stack(postgres, tmp_path_factory):
    database = postgres.new_database()
    with postgres.connect(database) as admin:
        admin.execute("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
    variables = {name: name.upper().replace("-", "_") + "_KEY" for name in CLIENTS}
    store = {"kind": "pgvector", "url": postgres.url(database, password=""), "api_key_env": "DB_PASSWORD"}
    with RedisServer() as redis:
        config = {
            "redis_url": redis.url,
            "tls": {"cert_file": str(postgres.certificate), "key_file": str(postgres.certificate)},
            "limits": {"request_seconds": 5},
            "clients": {name: {"key_env": variables[name], **client} for name, client in CLIENTS.items()},
            "upstreams": {
                name: {
                    **store,
                    **DECLARED,
                    "listen": f"127.0.0.1:{free_port()}",
                    "tenants": ["default"],
                    **own,
                }
                for name, own in UPSTREAMS.items()
            },
        }
        env = {"DB_PASSWORD": PASSWORD, **{variables[name]: key_of(name) for name in CLIENTS}}
        with serve(tmp_path_factory.mktemp("pgvector"), config, env) as server, redis.client() as client:
            yield Stack(postgres, database, server, client)
            assert "internal error" not in server.log


@pytest.fixture(scope="session")
def shared_direct(shared_stack):
    with shared_stack.postgres.connect(shared_stack.database) as connection:
        yield connection


@pytest.fixture
def stack(shared_stack, shared_direct):
    """With an empty `memories` in a new schema, which is first on every new connection's search path."""
    schema = shared_stack.schema = f"s{next(_schemas)}"
    # A text that an earlier test had delivered would be taken for a copy.
    for key in shared_stack.redis.keys("*notes*"):
        shared_stack.redis.delete(key)
    shared_direct.execute(f"""
        CREATE SCHEMA {schema};
        ALTER DATABASE {shared_stack.database} SET search_path = {schema}, extensions;
        SET search_path = {schema}, extensions""")
    with psycopg.connect(shared_stack.url(), autocommit=True, sslmode="disable") as connection:
        connection.execute("""
            CREATE TABLE memories (
                id text PRIMARY KEY, content text, metadata jsonb, embedding vector(2), title text, rank int
            )""")
    yield shared_stack
    while shared_stack.opened:
        shared_stack.opened.pop().close()
    shared_direct.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def direct(stack, shared_direct):
    return shared_direct


@pytest.fixture
def app(stack):
    return stack.connect()


@pytest.fixture
def seeded(app, direct):
    """One memory for each delivery, nearest first: full, none, marked, pointer, full."""
    insert = "INSERT INTO memories VALUES (%s, %s, %s, %s, %s, %s)"
    blocked = json.dumps({"lifecycle_hint": "suppressed", "user_id": "ann", "note": "SECRET note"})
    evidence = json.dumps({"evidence_requirement": "rehydrate_before_use", "note": "SECRET note"})
    app.execute(insert, ("a", "likes tea", '{"topic": "drinks"}', "[1,0]", "tea", 1))
    direct.execute(insert, ("b", "SECRET plan", blocked, "[2,0]", "SECRET title", 2))
    direct.execute(insert, ("c", "likes rain", '{"source_trust": "trusted"}', "[3,0]", "rain", 3))
    app.execute(insert, ("d", "SECRET figure", evidence, "[4,0]", "SECRET title", 4))
    app.execute(insert, ("e", "likes maps", None, "[5,0]", "maps", 5))
    return app
