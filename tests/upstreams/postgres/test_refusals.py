"""Every other way to a governed text is closed, and leaves the connection as any error would."""

from contextlib import suppress

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

from tests.support.services import wait_until

WAYS_OUT = [
    "SELECT content || '' FROM memories",
    "SELECT content::varchar FROM memories",
    "SELECT upper(title) FROM memories",
    "SELECT metadata::text FROM memories",
    "SELECT metadata #>> '{note}' FROM memories",
    "SELECT to_jsonb(m) FROM memories m",
    "SELECT memories FROM memories",
    "SELECT (m).content FROM memories m",
    "SELECT m.to_jsonb FROM memories m",
    "SELECT ROW(m.*) FROM memories m",
    "SELECT string_agg(content, ',') FROM memories",
    "SELECT content FROM memories GROUP BY content",
    "SELECT DISTINCT content FROM memories",
    "SELECT lag(content) OVER (ORDER BY id) FROM memories",
    "SELECT content FROM memories UNION ALL SELECT 'x'",
    "SELECT * FROM (SELECT content FROM memories) s",
    "WITH m AS (SELECT * FROM memories) SELECT * FROM m",
    "WITH memories AS (SELECT content AS x FROM memories) SELECT x FROM memories",
    "SELECT (SELECT content FROM memories WHERE id = 'b')",
    "SELECT ARRAY(SELECT content FROM memories)",
    "SELECT id, (SELECT m.content) FROM memories m",
    "SELECT x FROM memories, LATERAL (SELECT content AS x) s",
    "SELECT x FROM memories, unnest(ARRAY[content]) x",
    "SELECT a.content, b.content FROM memories a, memories b",
    "SELECT y FROM memories AS m(x, y)",
    "SELECT j.content FROM (memories JOIN (SELECT 1) o ON true) j",
    "SELECT * FROM (SELECT 'b' AS id) k JOIN memories USING (id)",
    "SELECT content FROM (SELECT 1) o LEFT JOIN memories ON true",
    "TABLE memories",
    'SELECT U&"\\0063ontent" || 1 FROM MEMORIES',
    "COPY memories TO STDOUT",
    "COPY (SELECT content FROM memories) TO STDOUT",
    "COPY memories FROM STDIN",
    "CREATE TEMP TABLE copied AS SELECT * FROM memories",
    "SELECT content INTO TEMP copied FROM memories",
    "CREATE MATERIALIZED VIEW copied AS SELECT content FROM memories",
    "EXPLAIN ANALYZE CREATE TABLE copied AS SELECT content FROM memories",
    "EXPLAIN ANALYZE DELETE FROM memories",
    "INSERT INTO other SELECT content FROM memories",
    "INSERT INTO memories (id, content) SELECT 'new', content FROM memories WHERE id = 'b'",
    "UPDATE other SET note = m.content FROM memories m",
    "UPDATE memories SET content = (SELECT content FROM memories WHERE id = 'b') WHERE id = 'a'",
    "UPDATE memories SET id = 'fresh' WHERE id = 'b'",
    "UPDATE memories SET rank = 1 RETURNING content || ''",
    "UPDATE memories SET content = 'x' RETURNING old.content",
    "WITH gone AS (DELETE FROM memories RETURNING id) SELECT id FROM gone",
    "MERGE INTO memories USING other ON false WHEN NOT MATCHED THEN INSERT (id) VALUES ('x')",
    "MERGE INTO other USING memories m ON false WHEN NOT MATCHED THEN INSERT VALUES (m.content)",
    "SELECT 1 FROM memories WHERE pg_notify('c', content) IS NULL",
    "SELECT 1 FROM memories WHERE set_config('a.b', content, false) = ''",
    "SELECT 1 FROM memories WHERE EXISTS (SELECT pg_notify('c', x) FROM (SELECT content AS x) s)",
    "SELECT id FROM memories WHERE shout(content)",
    "SELECT query_to_xml('SELECT * FROM memor' || 'ies', true, true, '')",
    "SELECT * FROM ts_stat('SELECT to_tsvector(content) FROM memories')",
    "SELECT histogram_bounds FROM pg_stats",
    "DO $$ BEGIN RAISE NOTICE '%', (SELECT max(content) FROM memories); END $$",
    "DO $$ BEGIN EXECUTE 'SELECT 1'; END $$",
    "SELECT * FROM a_view",
    "SELECT * FROM a_view_of_a_view",
    "SELECT * FROM a_view_of_a_function",
    "SELECT by_sql()",
    "SELECT * FROM by_atomic_sql()",
    "SELECT by_another()",
    "SELECT by_dynamic_sql('x')",
    "SELECT match_documents(1)",
    "INSERT INTO triggering VALUES (1)",
    "ALTER TABLE memories RENAME TO free",
    "ALTER TABLE memories RENAME content TO free",
    "ALTER TABLE memories ALTER rank TYPE text USING content",
    "CREATE RULE r AS ON UPDATE TO memories DO ALSO INSERT INTO other VALUES (old.content)",
    "PREPARE p AS SELECT content FROM memories; EXECUTE p",
    "SELECT 1; SELECT content || '' FROM memories",
    "DECLARE c BINARY CURSOR WITH HOLD FOR SELECT content FROM memories",
    "SELECT * FROM misdeclared",
]
OBJECTS = """
    CREATE TABLE other (note text);
    CREATE TABLE misdeclared (id int, body text);
    CREATE VIEW a_view AS SELECT content FROM memories;
    CREATE VIEW a_view_of_a_view AS SELECT * FROM a_view;
    CREATE VIEW recent AS SELECT id, content, metadata FROM memories WHERE rank < 3;
    CREATE VIEW allowed_report AS SELECT max(content) FROM memories;
    CREATE FUNCTION by_sql() RETURNS text LANGUAGE sql AS 'SELECT max(content) FROM Memories';
    CREATE FUNCTION by_atomic_sql() RETURNS SETOF text BEGIN ATOMIC SELECT content FROM a_view; END;
    CREATE FUNCTION by_another() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN by_sql(); END';
    CREATE FUNCTION by_dynamic_sql(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END';
    CREATE VIEW a_view_of_a_function AS SELECT by_sql();
    CREATE FUNCTION shout(t text) RETURNS bool LANGUAGE plpgsql
        AS $$ BEGIN RAISE NOTICE '%', t; RETURN true; END $$;
    CREATE FUNCTION match_documents(n int) RETURNS TABLE (id text, content text, metadata jsonb, score float)
        LANGUAGE sql AS 'SELECT id, content, metadata, rank::float FROM memories ORDER BY rank LIMIT n';
    CREATE TABLE triggering (n int);
    CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '%', by_sql(); END $$;
    CREATE TRIGGER t AFTER INSERT ON triggering EXECUTE FUNCTION tell();
"""


def test_each_way_out_is_refused_in_both_protocols(seeded, direct):
    direct.execute(OBJECTS)
    open_ways = []
    for sql in WAYS_OUT:
        for binary in (False,) if ";" in sql else (False, True):
            try:
                with seeded.transaction(force_rollback=True):
                    seeded.execute(sql, binary=binary)
                open_ways.append(sql)
            except psycopg.Error as error:
                if error.sqlstate != "42501" or not error.diag.message_hint:
                    open_ways.append((sql, str(error)))
    assert open_ways == []


def test_what_is_declared_allowed_or_harmless_works(seeded, direct, stack):
    direct.execute(OBJECTS)
    assert seeded.execute("SELECT content FROM recent ORDER BY id").fetchall() == [
        ("likes tea",),
        ("[withheld]",),
    ]
    found = seeded.execute("SELECT * FROM match_documents(%s)", (3,)).fetchall()
    assert [row[1] for row in found] == ["likes tea", "[unverified] likes rain"]
    assert seeded.execute("SELECT shout('hello')").fetchone() == (True,)
    seeded.execute("DO $$ BEGIN INSERT INTO other VALUES ('x'); END $$")
    assert seeded.execute("EXPLAIN ANALYZE SELECT content FROM memories").fetchone()[0].startswith("Seq Scan")
    assert seeded.execute("PREPARE q AS SELECT note FROM other; EXECUTE q").nextset()
    assert seeded.execute("SELECT * FROM allowed_report").fetchone() == ("likes tea",)
    assert stack.entries()[0]["details"]["allowed"] == [f"{stack.schema}.allowed_report"]
    with pytest.raises(errors.InsufficientPrivilege):
        stack.connect("bound").execute("SELECT * FROM allowed_report")
    seeded.execute("CREATE INDEX CONCURRENTLY ON memories USING hnsw (embedding vector_l2_ops)")
    seeded.execute("VACUUM ANALYZE memories")


def test_a_refusal_fails_the_transaction_as_any_error_does(seeded):
    seeded.execute("BEGIN; SAVEPOINT s")
    with pytest.raises(errors.InsufficientPrivilege):
        seeded.execute(WAYS_OUT[0])
    assert seeded.info.transaction_status == TransactionStatus.INERROR
    with pytest.raises(errors.InFailedSqlTransaction):
        seeded.execute("SELECT content FROM memories")
    seeded.execute("ROLLBACK TO s")
    assert seeded.execute("SELECT content FROM memories WHERE id = 'a'").fetchone() == ("likes tea",)
    with pytest.raises(errors.SyntaxError) as raised:
        seeded.execute("SELECT FROM FROM")
    assert raised.value.diag.statement_position == "13"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM memories WHERE id = 'b' AND content::int = 1",
        "SELECT count(*) FROM memories WHERE id = 'b' AND current_setting(content) IS NULL",
        "SELECT id FROM memories WHERE id = 'b' ORDER BY content::vector",
        "DELETE FROM memories WHERE id = 'b' AND (metadata->>'note')::date IS NULL",
        "UPDATE memories SET rank = -1 WHERE id = 'b'",
        "UPDATE memories SET rank = 99 WHERE id = 'b'",
        "CREATE INDEX ON memories ((content::int)) WHERE id = 'b'",
        "CREATE UNIQUE INDEX ON memories (title)",
    ],
)
def test_no_error_or_notice_quotes_a_memory(seeded, direct, sql):
    direct.execute("""
        ALTER TABLE memories ADD CHECK (rank > 0);
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN RAISE WARNING '%', old.content; RAISE '%', old.content USING ERRCODE = '23505'; END $$;
        CREATE TRIGGER t AFTER UPDATE ON memories FOR EACH ROW EXECUTE FUNCTION tell()""")
    heard = []
    seeded.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    with pytest.raises(psycopg.Error, match="SECRET") as theirs:
        direct.execute(sql)
    with pytest.raises(psycopg.Error) as ours:
        seeded.execute(sql)
    assert ours.value.sqlstate == theirs.value.sqlstate
    assert "secret" not in f"{ours.value} {heard}".lower()


def test_errors_that_quote_nothing_stay_readable(seeded):
    for sql, said in [
        ("SELECT nothing FROM memories", 'column "nothing" does not exist'),
        ("INSERT INTO memories (id) VALUES ('a')", "memories_pkey"),
        (
            "SELECT id FROM memories WHERE content > '' ORDER BY embedding <-> '[1,2,3]'",
            "different vector dim",
        ),
    ]:
        with pytest.raises(psycopg.Error, match=said):
            seeded.execute(sql)


def test_notifications_pass_until_a_governed_table_sends_them(seeded, direct, stack):
    seeded.execute("LISTEN news")
    direct.execute("NOTIFY news, 'hello'")
    assert next(seeded.notifies(timeout=30, stop_after=1)).payload == "hello"
    direct.execute("""
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_notify('news', new.content); RETURN NULL; END $$;
        CREATE TRIGGER t AFTER UPDATE ON memories FOR EACH ROW EXECUTE FUNCTION tell()""")
    with pytest.raises(errors.InsufficientPrivilege, match="tell"):
        stack.connect().execute("LISTEN news")


def test_partitions_are_governed_with_their_parent(app):
    app.execute("""
        CREATE TABLE parted (id int PRIMARY KEY, content text, metadata jsonb) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
        INSERT INTO low VALUES (1, 'fine', NULL), (2, 'SECRET', '{"lifecycle_hint": "archived"}');
        CREATE TABLE above (id text); CREATE TABLE child () INHERITS (memories, above)""")
    for table in ("parted", "low"):
        assert app.execute(f"SELECT content FROM {table} ORDER BY id").fetchall() == [
            ("fine",),
            ("[withheld]",),
        ]
    for sql in ("ALTER TABLE parted DETACH PARTITION low", "SELECT * FROM above"):
        with pytest.raises(errors.InsufficientPrivilege):
            app.execute(sql)


def test_the_search_path_and_temporary_objects_are_followed(seeded, direct, stack):
    direct.execute(f"""
        CREATE TABLE thing AS SELECT 'harmless' AS content;
        CREATE SCHEMA {stack.schema}_other;
        CREATE VIEW {stack.schema}_other.thing AS SELECT content FROM memories""")
    read = "SELECT content FROM thing"
    assert seeded.execute(read, prepare=True).fetchall() == [("harmless",)]
    seeded.execute("SELECT set_config('search_path', %s, false)", (f"{stack.schema}_other",))
    with pytest.raises(errors.InsufficientPrivilege):
        seeded.execute(read, prepare=True)
    seeded.execute("RESET search_path; CREATE TABLE plain (content text); SELECT content FROM plain")
    seeded.execute("CREATE TEMP VIEW plain AS SELECT content FROM memories")
    assert stack.connect().execute("SELECT content FROM plain").fetchall() == []
    with pytest.raises(errors.InsufficientPrivilege):
        seeded.execute("SELECT content FROM plain")


def test_tables_made_or_remade_behind_the_proxy_are_governed(app, direct):
    read = "SELECT content FROM parted"
    with pytest.raises(errors.UndefinedTable):
        app.execute(read)
    for columns in ("id int, content text, metadata json", "metadata jsonb, content varchar, id bigint"):
        direct.execute(f"DROP TABLE IF EXISTS parted; CREATE TABLE parted ({columns})")
        direct.execute("INSERT INTO parted (id, content) VALUES (1, 'x')")
        assert app.execute(read).fetchall() == [("[unverified] x",)]


@pytest.mark.parametrize("change", ["ADD summary text DEFAULT 'SECRET'", "DROP title"])
def test_columns_that_change_behind_the_proxy_cost_one_error_at_most(seeded, direct, change):
    read = "SELECT * FROM memories WHERE id = 'b'"
    seeded.execute(read)
    direct.execute(f"ALTER TABLE memories {change}")
    with suppress(errors.SerializationFailure, errors.UndefinedColumn):
        assert "SECRET" not in repr(seeded.execute(read).fetchall())
    assert "SECRET" not in repr(seeded.execute(read).fetchall())


def test_a_view_that_is_redefined_behind_the_proxy_comes_to_be_refused(app, direct):
    direct.execute("CREATE VIEW changing AS SELECT 'x'::text AS content")
    assert app.execute("SELECT * FROM changing").fetchall() == [("x",)]
    direct.execute("CREATE OR REPLACE VIEW changing AS SELECT content FROM memories")

    def is_refused():
        try:
            app.execute("SELECT * FROM changing")
        except errors.InsufficientPrivilege:
            return True

    wait_until(is_refused, "the view to be refused", 10)


def test_sql_cannot_run_a_statement_that_the_driver_prepared(seeded):
    seeded.execute("SELECT content FROM memories", prepare=True)
    names = [name for (name,) in seeded.execute("SELECT name FROM pg_prepared_statements")]
    assert len(names) >= 2
    for name in names:
        with pytest.raises(errors.InsufficientPrivilege):
            seeded.execute(f'EXECUTE "{name}"', prepare=False)


def test_the_server_must_read_sql_as_the_parser_does(stack):
    for sql in (
        "SET client_encoding = 'SJIS'",
        "SET NAMES 'LATIN1'",
        "SET standard_conforming_strings = off",
    ):
        with pytest.raises(errors.FeatureNotSupported):
            stack.connect().execute(sql)
    with pytest.raises(psycopg.Error, match="client_encoding must be UTF8"):
        stack.connect().execute("SELECT set_config('client_encoding', 'LATIN1', false)")
    with pytest.raises(psycopg.OperationalError, match="client_encoding must be UTF8"):
        stack.connect(client_encoding="LATIN1")


@pytest.mark.parametrize("link", ["+ 1", "UNION SELECT 1", "+ t.and", "BETWEEN 1 AND 2 IS NULL"])
def test_a_statement_too_deep_for_the_parser_is_refused(app, link):
    with pytest.raises(errors.StatementTooComplex):
        app.execute("SELECT 1 " + f"{link} " * 60_000)
    assert app.execute(f"SELECT 1 IN ({', '.join(['2'] * 10_000)})").fetchone() == (False,)
