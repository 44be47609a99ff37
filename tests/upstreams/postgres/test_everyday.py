"""What applications do every day: read, change and write back; upsert; migrate; index again."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from psycopg.types.json import Jsonb

from memsieve.config.settings import Limits, UpstreamSettings
from memsieve.upstreams.postgres.advice import examine
from tests.support.services import wait_until
from tests.upstreams.postgres.test_writes import INSERT, UPSERT, texts

LABELLED = "INSERT INTO memories VALUES (%s, %s, %s)"


@pytest.mark.parametrize("memory_id", ["b", "d", "web"])
def test_a_withheld_rows_metadata_is_not_overwritten_by_what_was_shown_of_it(
    seeded, direct, stack, memory_id
):
    stack.connect("scraper").execute(LABELLED, ("web", "scraped", Jsonb({"note": "SECRET note"})))
    read, write = (
        "SELECT metadata FROM memories WHERE id = %s",
        "UPDATE memories SET metadata = %s WHERE id = %s",
    )
    (shown,) = seeded.execute(read, [memory_id]).fetchone()
    with pytest.raises(errors.InsufficientPrivilege, match="withheld"):
        seeded.execute(write, [Jsonb(shown | {"seen": 1}), memory_id])
    seeded.execute(write.replace("%s", "metadata || %s", 1), [Jsonb({"seen": 1}), memory_id])
    assert direct.execute(read, [memory_id]).fetchone()[0].items() >= {("note", "SECRET note"), ("seen", 1)}


def test_a_marked_row_is_written_back_as_it_was(app, direct):
    rows = [("a", None, [1, 2]), ("b", "plain", {"topic": "x", "old": 1})]
    direct.cursor().executemany(LABELLED, [(*row[:2], Jsonb(row[2])) for row in rows])
    read = "SELECT id, content, metadata FROM memories ORDER BY id"
    shown = app.execute(read).fetchall()
    del shown[1][2]["old"], rows[1][2]["old"]
    for name, text, metadata in shown:
        app.execute(
            "UPDATE memories SET content = %s, metadata = %s WHERE id = %s", (text, Jsonb(metadata), name)
        )
    assert direct.execute(read).fetchall() == rows


@pytest.mark.parametrize("table", ["memories", "parted"])
def test_an_upsert_does_not_vouch_for_the_row_that_it_lost_a_race_to(app, direct, stack, table):
    app.execute("""
        CREATE TABLE parted (LIKE memories INCLUDING ALL) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
    insert, scraper = INSERT.replace("memories", table), stack.connect("scraper", autocommit=False)
    upsert = f"{insert} ON CONFLICT (id) DO UPDATE SET rank = 1 RETURNING content"
    scraper.execute(insert, ("a", "planted"))
    with ThreadPoolExecutor() as pool:
        losing = pool.submit(app.execute, upsert, ("a", "mine"))
        try:
            wait_until(lambda: direct.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount, "the wait")
        finally:
            scraper.commit()
    assert losing.result().fetchall() == [("[withheld]",)]
    # In a partitioned table, a new row can't be told from such a one.
    new = "new" if table == "memories" else "[unverified] new"
    assert app.execute(upsert, ("b", "new")).fetchall() == [(new,)]
    assert dict(app.execute(f"SELECT id, content FROM {table}")) == {"a": "[withheld]", "b": new}


@pytest.mark.parametrize("nothing", ["id = excluded.id", "content = memories.content"])
def test_get_or_create_returns_the_row_as_a_read_would(seeded, nothing):
    upsert = f"{INSERT} ON CONFLICT (id) DO UPDATE SET {nothing} RETURNING content"
    found = [seeded.execute(upsert, (name, "mine")).fetchone()[0] for name in "bcz"]
    assert found == ["[withheld]", "[unverified] likes rain", "mine"]


def test_a_transaction_that_reads_its_own_writes_still_vouches_for_them(app):
    with app.transaction():
        app.execute(INSERT, ("a", "one"))
        texts(app)
        app.execute(INSERT, ("b", "two"))
        app.execute("UPDATE memories SET rank = 1 RETURNING content")
        app.cursor().executemany(INSERT, [(f"n{n}", f"many {n}") for n in range(510)])
        with app.transaction(force_rollback=True):
            app.execute(INSERT, ("c", "three"))
    assert texts(app) == {"a": "one", "b": "two"} | {f"n{n}": f"many {n}" for n in range(510)}


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE memories SET title = upper(content), content = 'new'",
        "UPDATE memories m SET content = 'new', metadata = jsonb_build_object('was', to_jsonb(m))",
        "INSERT INTO memories VALUES ('web', 'new') ON CONFLICT (id) "
        "DO UPDATE SET content = excluded.content, title = left(memories.content, 99)",
    ],
)
def test_a_withheld_text_is_not_kept_beside_the_one_that_replaces_it(app, stack, sql):
    stack.connect("scraper").execute(INSERT, ("web", "SECRET"))
    with pytest.raises(errors.InsufficientPrivilege):
        app.execute(sql)
    app.execute("UPDATE memories SET content = 'new', metadata = metadata || '{}', title = upper(title)")


@pytest.mark.parametrize(
    "emptying",
    [
        "DELETE FROM memories",
        "TRUNCATE memories",
        "DROP TABLE memories; CREATE TABLE memories (id text PRIMARY KEY, content text, metadata jsonb)",
    ],
)
@pytest.mark.parametrize("write", [LABELLED, f"{LABELLED} ON CONFLICT (id) DO UPDATE SET content = 'x'"])
def test_rows_that_are_indexed_again_start_afresh(app, stack, emptying, write):
    app.execute(write, ("a", "prices", Jsonb({"expires_at": "2020-01-01"})))
    app.execute(write, ("b", "terms", None))
    app.execute(emptying)
    app.execute(write, ("a", "prices", Jsonb({"expires_at": "2999-01-01"})))
    stack.connect("scraper").execute(write, ("b", "terms", None))
    assert texts(app) == {"a": "prices", "b": "[withheld]"}


@pytest.mark.parametrize("emptying", ["DELETE FROM memories", "TRUNCATE memories"])
def test_an_upsert_of_a_reloaded_row_clears_its_tombstone(app, direct, emptying):
    app.cursor().executemany(INSERT, [("a", "one"), ("b", "two")])
    app.execute(emptying)
    direct.cursor().executemany(INSERT, [("a", "one"), ("b", "two")])
    app.execute(UPSERT, ("a", "one"))
    app.execute("UPDATE memories SET rank = 1")
    assert texts(app) == {"a": "one"}


@pytest.mark.parametrize("change", ["DELETE FROM shelves", "UPDATE shelves SET n = 7"])
def test_a_foreign_keys_action_quotes_no_memory(seeded, direct, change):
    direct.execute("""
        CREATE TABLE shelves (n int PRIMARY KEY); INSERT INTO shelves VALUES (2);
        DELETE FROM memories WHERE id <> 'b';
        ALTER TABLE memories ALTER rank SET NOT NULL, ADD CHECK (rank < 5),
            ADD FOREIGN KEY (rank) REFERENCES shelves ON DELETE SET NULL ON UPDATE CASCADE""")
    with pytest.raises(psycopg.IntegrityError) as raised:
        seeded.execute(change)
    assert "SECRET" not in str(raised.value)


def test_rows_can_be_counted_as_an_orm_counts_them(seeded):
    for sql, found in [
        ("SELECT count(*) AS count_1 FROM (SELECT m.id AS a, m.content AS b FROM memories m) AS anon_1", 5),
        ("SELECT COUNT(*) FROM (SELECT DISTINCT * FROM memories LIMIT 3) subquery", 3),
        ("SELECT EXISTS (SELECT * FROM memories WHERE id = 'b')", True),
    ]:
        assert seeded.execute(sql).fetchone() == (found,)
    for sql in [
        "SELECT max(b) FROM (SELECT content AS b FROM memories) s",
        "SELECT count(*) FROM (SELECT content AS b FROM memories) s WHERE pg_notify('c', b) IS NULL",
        "SELECT count(*) FROM (SELECT pg_notify('c', b) FROM (SELECT content AS b FROM memories) r) s",
        "SELECT EXISTS (SELECT pg_notify('c', b) FROM (SELECT content AS b FROM memories) r)",
        "SELECT count(*) FROM (SELECT content::int FROM memories WHERE id = 'b' ORDER BY 1) s",
    ]:
        with pytest.raises(psycopg.Error) as raised:
            seeded.execute(sql)
        assert "SECRET" not in str(raised.value)


def test_migrations_that_leave_the_text_governed_pass(seeded):
    seeded.execute("ALTER TABLE memories ADD user_id text, ADD expires_at date, ADD lifecycle_hint text")
    for change in [
        *(f"DROP {name}" for name in ("id", "content", "metadata", "embedding")),
        *(f"DROP {name}" for name in ("user_id", "expires_at", "lifecycle_hint")),
        "ALTER title TYPE text USING content",
        "ALTER title TYPE int USING title::int",
        "ALTER embedding TYPE text",
        "ALTER id TYPE text USING id || 'x'",
        "ALTER content TYPE varchar(6) USING content::varchar(6)",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            seeded.execute(f"ALTER TABLE memories {change}")
    for change in [
        "ALTER title TYPE varchar(200), ALTER content TYPE varchar, ALTER rank TYPE bigint",
        "ALTER metadata TYPE json USING metadata::json",
        "ALTER embedding TYPE halfvec(3) USING NULL",
        "ADD better vector(4)",
        "DROP title, DROP COLUMN IF EXISTS nothing, DROP embedding",
    ]:
        seeded.execute(f"ALTER TABLE memories {change}")
    found = seeded.execute("SELECT * FROM memories ORDER BY id").fetchall()
    assert ([row[1] for row in found[:2]], "SECRET" in repr(found)) == (["likes tea", "[withheld]"], False)


def test_a_row_that_a_join_repeats_is_not_its_own_duplicate(seeded):
    found = seeded.execute("""
        SELECT content, tag FROM memories, unnest('{x,y}'::text[]) tag
        ORDER BY embedding <-> '[0,0]', tag LIMIT 2""")
    assert found.fetchall() == [("likes tea", "x"), ("likes tea", "y")]


def test_a_search_is_refilled_past_what_an_hnsw_index_gives_at_once(app):
    app.execute("""
        INSERT INTO memories (id, content, metadata, embedding)
        SELECT n, 'text ' || n, CASE WHEN n < 50 THEN '{"lifecycle_hint": "archived"}'::jsonb END, ARRAY[n, 0]
        FROM generate_series(1, 200) n;
        CREATE INDEX ON memories USING hnsw (embedding vector_l2_ops); SET enable_seqscan = off""")
    with app.transaction():
        found = app.execute("SELECT id FROM memories ORDER BY embedding <-> '[0,0]' LIMIT 3").fetchall()
        assert found == [("50",), ("51",), ("52",)]
        assert app.execute("SHOW hnsw.ef_search").fetchone() == ("40",)


def test_a_fusion_of_rankings_is_a_search(seeded):
    found = seeded.execute("""
        WITH near AS (SELECT id, embedding <-> '[0,0]' AS distance FROM memories ORDER BY distance LIMIT 20)
        SELECT m.id, m.content FROM near JOIN memories m ON m.id = near.id
        ORDER BY 1 / (60 + near.distance) DESC LIMIT 2""")
    assert found.fetchall() == [("a", "likes tea"), ("c", "[unverified] likes rain")]


def test_each_tenants_schema_is_judged_as_its_own(app, direct, stack):
    other = f"{stack.schema}_other"
    direct.execute(f"CREATE SCHEMA {other}; CREATE TABLE {other}.memories (LIKE memories)")
    try:
        theirs = stack.connect(options=f"-c search_path={other}")
        theirs.execute(INSERT, ("a", "theirs"))
        app.execute(INSERT, ("a", "ours"))
        assert (texts(theirs), texts(app)) == ({"a": "theirs"}, {"a": "ours"})
        theirs.execute("DELETE FROM memories")
        assert texts(app) == {"a": "ours"}
    finally:
        direct.execute(f"DROP SCHEMA {other} CASCADE")


async def test_an_id_that_is_only_part_of_the_key_is_not_guessed(direct, stack):
    for name, kind, more in [
        ("shared", "int", ""),
        ("own", "int", ", UNIQUE (id)"),
        ("timed", "int", ", at timestamptz, UNIQUE (id, at)"),
        ("random", "uuid", ""),
    ]:
        direct.execute(f"""CREATE TABLE {name} (
            user_id text, id {kind}, content text, embedding vector(2), PRIMARY KEY (user_id, id){more})""")
    _, failures, _ = await examine(UpstreamSettings("pgvector", stack.postgres.url(stack.database)), Limits())
    assert [one.split()[0] for one in failures] == [f"{stack.schema}.shared"]
