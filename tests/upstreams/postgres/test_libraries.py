"""The real libraries, from making their tables to searching, with nothing changed but the DSN."""

import subprocess
import uuid

import psycopg
import psycopg2
import pytest
import sqlalchemy
from sqlalchemy import orm

from tests.support.proxied import key_of

TEXTS = ["likes tea", "SECRET plan", "likes maps"]
METADATA = [{"topic": "a"}, {"topic": "a", "lifecycle_hint": "archived"}, {"topic": "a"}]
DELIVERED = ["likes tea", "likes maps"]


def vector(text):
    return [1.0, float(TEXTS.index(text) if text in TEXTS else 0)]


@pytest.fixture
def embeddings():
    from langchain_core.embeddings import Embeddings

    class Fixed(Embeddings):
        def embed_documents(self, texts):
            return list(map(vector, texts))

        def embed_query(self, text):
            return vector(text)

    return Fixed()


def test_psql(seeded, stack):
    script = "\\d memories\nSELECT content FROM memories WHERE id < 'c' ORDER BY id;\n"
    script += "SHOW memsieve.trace_id;\n\\dt"
    command = [stack.postgres.programs / "psql", "-XAt", "-v", "ON_ERROR_STOP=1", stack.url()]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "embedding|vector(2)" in done.stdout
    assert f"likes tea\n[withheld]\n{stack.entries()[0]['trace_id']}" in done.stdout


def test_pg_dump_needs_an_unfiltered_key(seeded, stack):
    for client, works in (("app", False), ("backup", True)):
        command = [stack.postgres.programs / "pg_dump", "-n", stack.schema, stack.url(client)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode == 0, "SECRET plan" in done.stdout) == (works, works)


def test_psycopg2(seeded, stack):
    with psycopg2.connect(stack.url()) as connection, connection.cursor() as cursor:
        cursor.execute("INSERT INTO memories VALUES ('z', %s, NULL, %s)", ("it's 100%", [0.5, -0.5]))
        connection.commit()
        for query in ([0.0, -1.0], [-0.25, 0.0]):
            cursor.execute(
                "SELECT content FROM memories ORDER BY embedding <-> %s::vector LIMIT %s", (query, 3)
            )
            assert cursor.fetchall() == [("it's 100%",), ("likes tea",), ("[unverified] likes rain",)]
    connection.close()


async def test_async_psycopg(stack):
    async with await psycopg.AsyncConnection.connect(stack.url()) as connection:
        await connection.execute("INSERT INTO memories VALUES (%s, %s)", ("a", "one"))
        await connection.commit()
        assert await (await connection.execute("SELECT content FROM memories")).fetchall() == [("one",)]


def test_sqlalchemy(stack):
    from pgvector.sqlalchemy import Vector
    from sqlalchemy.dialects.postgresql import JSONB

    class Base(orm.DeclarativeBase):
        pass

    class Note(Base):
        __tablename__ = "parted"
        id = orm.mapped_column(sqlalchemy.Integer, primary_key=True)
        content = orm.mapped_column(sqlalchemy.Text)
        labels = orm.mapped_column("metadata", JSONB)
        embedding = orm.mapped_column(Vector(2))

    engine = sqlalchemy.create_engine(stack.url(driver="+psycopg"))
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(
            Note(content=t, labels=m, embedding=vector(t)) for t, m in zip(TEXTS, METADATA, strict=True)
        )
        session.commit()
        nearest = sqlalchemy.select(Note).order_by(Note.embedding.l2_distance([1, 0])).limit(2)
        assert [note.content for note in session.scalars(nearest)] == DELIVERED
    engine.dispose()


def test_langchains_pgvector(stack, embeddings):
    from langchain_postgres import PGVector

    engine = sqlalchemy.create_engine(stack.url(driver="+psycopg"))
    store = PGVector(embeddings, connection=engine)
    ids = store.add_texts(TEXTS, METADATA)
    for found in (
        store.similarity_search("q", 2, {"topic": "a"}),
        store.max_marginal_relevance_search("q", 2),
    ):
        assert [one.page_content for one in found] == DELIVERED
    assert store.get_by_ids(ids[1:2])[0].page_content == "[withheld]"
    store.delete(ids[:1])
    assert [one.page_content for one in store.similarity_search("q")] == DELIVERED[1:]
    store.delete_collection()
    store.drop_tables()
    engine.dispose()


async def test_langchains_pgvectorstore(stack, embeddings):
    from langchain_postgres import Column, PGEngine, PGVectorStore
    from langchain_postgres.v2.hybrid_search_config import HybridSearchConfig

    engine, place = (
        PGEngine.from_connection_string(stack.url(driver="+asyncpg")),
        {"schema_name": stack.schema},
    )
    await engine.ainit_vectorstore_table("documents", 2, metadata_columns=[Column("topic", "text")], **place)
    store = await PGVectorStore.create(engine, embeddings, "documents", metadata_columns=["topic"], **place)
    ids = await store.aadd_texts(TEXTS, METADATA)
    for options in ({}, {"filter": {"topic": "a"}}, {"hybrid_search_config": HybridSearchConfig()}):
        found = await store.asimilarity_search("plan", 2, **options)
        assert [one.page_content for one in found] == DELIVERED
    assert (await store.aget_by_ids(ids[1:2]))[0].page_content == "[withheld]"
    await store.adelete(ids[:1])
    assert [one.page_content for one in await store.asimilarity_search("q")] == DELIVERED[1:]
    await engine.close()


async def test_llamaindex(stack):
    from llama_index.core.schema import TextNode
    from llama_index.core.vector_stores import VectorStoreQuery
    from llama_index.vector_stores.postgres import PGVectorStore

    store = PGVectorStore.from_params(
        host="127.0.0.1",
        port=stack.port(),
        database=stack.database,
        user="app",
        password=key_of("app"),
        schema_name=stack.schema,
        embed_dim=2,
        hybrid_search=True,
        hnsw_kwargs={"hnsw_m": 16, "hnsw_ef_construction": 64, "hnsw_ef_search": 40},
    )
    nodes = [TextNode(text=t, metadata=m, embedding=vector(t)) for t, m in zip(TEXTS, METADATA, strict=True)]
    store.add(nodes[:2])
    await store.async_add(nodes[2:])
    for mode in ("default", "hybrid"):
        query = VectorStoreQuery([1.0, 0.0], 2, query_str="plan", mode=mode)
        for found in (store.query(query), await store.aquery(query)):
            assert [node.text for node in found.nodes] == DELIVERED
    assert store.get_nodes([nodes[1].node_id])[0].text == "[withheld]"
    store.delete_nodes([nodes[0].node_id])
    assert [node.text for node in store.query(query).nodes] == DELIVERED[1:]
    await store.close()


def test_mem0s_store(stack, direct):
    from mem0.vector_stores.pgvector import PGVector

    store = PGVector(stack.database, "mem0", 2, "app", key_of("app"), "127.0.0.1", stack.port(), False, True)
    ids, mine = [str(uuid.uuid4()) for _ in TEXTS], {"user_id": "ann"}
    payloads = [{"data": t, "text_lemmatized": t, **mine, **m} for t, m in zip(TEXTS, METADATA, strict=True)]
    store.insert(list(map(vector, TEXTS)), payloads, ids)
    assert [one.payload for one in store.search("q", [1.0, 0.0], 2, mine)] == payloads[::2]
    assert store.keyword_search("plan", 2, mine) == []
    withheld = store.get(ids[1]).payload
    assert (withheld["data"], "SECRET" in repr(store.list(mine))) == ("[withheld]", False)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        store.update(ids[1], payload=withheld)

    direct.execute("""UPDATE mem0 SET payload = payload || '{"data": "edited"}' WHERE id = %s""", (ids[0],))
    store.update(ids[0], [1.0, 0.0], store.get(ids[0]).payload | {"topic": "b"})
    stored = direct.execute("SELECT payload FROM mem0 WHERE id = %s", (ids[0],)).fetchone()[0]
    assert stored == {"data": "edited", "topic": "b", **mine}
    alone = "SELECT payload->>'data', payload->%s, payload->>'text_lemmatized' FROM mem0 WHERE id = %s"
    for memory_id, shown in zip(ids, ("[unverified] edited", "[withheld]"), strict=False):
        assert stack.connect().execute(alone, ("data", memory_id), binary=True).fetchone() == (
            shown,
            shown,
            None,
        )
    store.delete(ids[0])
    assert store.get(ids[0]) is None
    for text in ("Lives in Leeds", "Lives in Porto"):
        store.insert(
            [[9.0, 9.0]], [{"data": text, "user_id": "bob"}], [str(uuid.uuid5(uuid.NAMESPACE_URL, text))]
        )
    older = store.get(str(uuid.uuid5(uuid.NAMESPACE_URL, "Lives in Leeds")))
    assert older.payload["data"] == "[possibly outdated] Lives in Leeds"
    store.reset()
    store.connection_pool.close()
