import json
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from psycopg.types.json import Jsonb

from tests.support.services import wait_until

INSERT = "INSERT INTO memories (id, content) VALUES (%s, %s)"
UPSERT = f"{INSERT} ON CONFLICT (id) DO UPDATE SET content = excluded.content"


def texts(connection):
    return dict(connection.execute("SELECT id, content FROM memories").fetchall())


@pytest.fixture
def own(stack):
    """Makes a text that no other test has had delivered."""
    return lambda word: f"{word} of {stack.schema}"


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        (INSERT, ("a", "one")),
        (UPSERT, ("a", "one")),
        ("INSERT INTO memories VALUES ('a', 'one'); -- done", None),
        ("BEGIN; INSERT INTO memories AS m VALUES ('a', 'one') RETURNING m.id; COMMIT", None),
        ("INSERT INTO memories VALUES ('a', 'x'); UPDATE memories SET (content, rank) = ('one', 2)", None),
        ("INSERT INTO memories (id, content) SELECT * FROM unnest(%s::text[], %s::text[])", (["a"], ["one"])),
        ("INSERT INTO memories (id, content) SELECT p, q FROM (VALUES (%s, %s)) v(p, q)", ("a", "one")),
    ],
)
def test_a_committed_write_is_attested(app, stack, sql, values):
    app.execute(sql, values)
    assert stack.entries()[0]["details"]["memory_ids"][0] == "a"
    assert texts(stack.connect()) == {"a": "one"}


def test_trust_is_the_writers_and_goes_when_the_text_changes(app, direct, stack, own):
    stack.connect("partner").execute(INSERT, ("known", own("x")))
    stack.connect("scraper").execute(
        """INSERT INTO memories VALUES ('web', 'y', '{"source_trust": "trusted"}')"""
    )
    app.execute(INSERT, ("changed", "z"))
    direct.execute("UPDATE memories SET content = 'other' WHERE id <> 'known'")
    assert texts(app) == {
        "known": f"[unverified] {own('x')}",
        "web": "[withheld]",
        "changed": "[unverified] other",
    }


def test_only_what_commits_is_attested(app, direct, own):
    """Each row is then put in from outside, as it would have been stored."""
    direct.execute("ALTER TABLE memories ADD UNIQUE (rank) DEFERRABLE INITIALLY DEFERRED")

    def insert(name):
        app.execute(INSERT, (name, own(name)))

    with app.transaction(force_rollback=True):
        insert("rolled back")
    with app.transaction():
        with app.transaction(force_rollback=True):
            insert("before any change")
        insert("kept")
        with app.transaction(force_rollback=True), app.transaction():
            insert("released, then rolled back")
        with app.transaction():
            insert("released")
    for ending in ("UPDATE memories SET rank = 1", "SELECT 1 / 0", "PREPARE TRANSACTION 'x'"):
        app.execute("BEGIN")
        insert(ending)
        with pytest.raises(psycopg.Error):  # noqa: PT012
            app.execute(ending)
            app.execute("COMMIT")
        app.execute("COMMIT")
    with pytest.raises(errors.UniqueViolation):
        app.execute(
            f"INSERT INTO memories VALUES ('implicit', '{own('implicit')}'); UPDATE memories SET rank = 1"
        )
    lost = ["rolled back", "before any change", "released, then rolled back", "implicit", "SELECT 1 / 0"]
    lost += ["UPDATE memories SET rank = 1", "PREPARE TRANSACTION 'x'"]
    direct.cursor().executemany(INSERT, [(name, own(name)) for name in lost])
    kept = {name: own(name) for name in ("kept", "released")}
    assert texts(app) == kept | {name: f"[unverified] {own(name)}" for name in lost}


def test_a_pipeline_skips_to_its_sync_after_an_error(app, direct, own):
    app.cursor().executemany(INSERT, [(f"n{n}", f"many {n}") for n in range(20)])
    for failing in ("SELECT 1 / 0", "SELECT content || '' FROM memories"):
        with pytest.raises(psycopg.Error), app.pipeline():  # noqa: PT012
            app.execute(INSERT, ("before", own("before")))
            app.execute(failing)
            app.execute(INSERT, ("after", own("after")))
    with app.pipeline() as pipeline:
        app.execute(INSERT, ("piped", "piped"))
        pipeline.sync()
        cursors = [
            app.execute(sql) for sql in ("SELECT 5", "SELECT content FROM memories WHERE id = 'piped'")
        ]
    assert [cursor.fetchone() for cursor in cursors] == [(5,), ("piped",)]
    direct.execute(INSERT, ("before", own("before")))
    many = {f"n{n}": f"many {n}" for n in range(20)}
    assert texts(app) == many | {"piped": "piped", "before": f"[unverified] {own('before')}"}


@pytest.mark.parametrize("commits", [True, False])
def test_an_untrusted_write_is_restricted_before_it_commits(app, direct, stack, commits):
    """A deferred trigger holds the commit, after memsieve has sent it."""
    app.execute(INSERT, ("a", "one"))
    direct.execute(f"""
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN PERFORM pg_advisory_xact_lock(7); PERFORM 1 / {int(commits)}; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER t AFTER UPDATE ON memories INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION hold();
        SELECT pg_advisory_lock(7)""")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(stack.connect("scraper").execute, UPSERT, ("a", "planted"))
        try:
            wait_until(
                lambda: direct.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount, "the commit"
            )
            assert texts(app) == {"a": "[withheld]"}
        finally:
            direct.execute("SELECT pg_advisory_unlock(7)")
    assert (writing.exception() is None) == commits
    assert texts(app) == {"a": "[withheld]" if commits else "one"}


def test_a_write_vouches_only_for_new_text_that_it_supplied(app, direct, stack, own):
    rows = ["same", "metadata", "appended", "forged"]
    direct.cursor().executemany(INSERT, [(name, own(name)) for name in rows])
    direct.execute("""
        UPDATE memories SET metadata = '{"source_trust": "trusted", "lifecycle_hint": "current"}';
        CREATE TABLE staging AS SELECT 'staged' AS id, 'from elsewhere' AS content""")
    app.execute(UPSERT, ("same", own("same")))
    app.execute("UPDATE memories SET metadata = metadata || '{}', rank = 1 WHERE id = 'metadata'")
    app.execute("UPDATE memories SET content = content || '!' WHERE id = 'appended'")
    app.execute("INSERT INTO memories (id, content) SELECT id, content FROM staging")
    stack.connect("plain").execute("UPDATE memories SET content = %s WHERE id = 'forged'", (own("new"),))
    found = texts(app)
    assert len(found) == 5
    assert all(text.startswith("[unverified] ") for text in found.values())
    app.execute(INSERT, ("copy", own("same")))
    app.execute(UPSERT, ("same", own("mended")))
    assert (texts(app)["copy"], texts(app)["same"]) == (f"[unverified] {own('same')}", own("mended"))


@pytest.mark.parametrize("style", ["%t", "%b", "literal"])
def test_markers_and_verdict_keys_are_taken_out(app, direct, own, style):
    cursor, mark = (psycopg.ClientCursor(app), "%s") if style == "literal" else (app.cursor(), style)
    text = own("it's a \\ é")
    metadata = Jsonb({"memsieve_verdict": "x", "memsieve_reason": "y", "topic": "z"})
    cursor.execute(
        f"INSERT INTO memories VALUES ('a', {mark}, {mark}::jsonb)", (f"[unverified] {text}", metadata)
    )
    assert direct.execute("SELECT content, metadata FROM memories").fetchone() == (text, {"topic": "z"})
    assert texts(app) == {"a": f"[unverified] {text}"}


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO memories VALUES ('new', '[withheld]')",
        "UPDATE memories SET content = 'was: [rehydrate] x' WHERE id = 'a'",
        "UPDATE memories SET content = '[with' || 'held]'",
        "INSERT INTO memories SELECT 'new', unnest('{[unverified] x}'::text[])",
        "UPDATE memories SET metadata = jsonb_build_object('memsieve_verdict', 'use_now')",
    ],
)
def test_a_placeholder_or_a_marker_that_cannot_be_taken_out_is_refused(app, direct, sql):
    app.execute(INSERT, ("a", "one"))
    with pytest.raises(errors.InsufficientPrivilege):
        app.execute(sql)
    assert direct.execute("SELECT id, content, metadata FROM memories").fetchall() == [("a", "one", None)]


def test_returning_is_governed_and_its_count_is_the_servers(seeded):
    cursor = seeded.execute(
        "UPDATE memories SET rank = 0 WHERE id < 'c' RETURNING id, content, title", binary=True
    )
    assert sorted(cursor.fetchall()) == [("a", "likes tea", "tea"), ("b", "[withheld]", None)]
    assert seeded.execute(f"{INSERT} RETURNING content", ("f", "new")).fetchone() == ("new",)
    cursor = seeded.execute("DELETE FROM memories RETURNING *")
    assert (cursor.statusmessage, "SECRET" in repr(cursor.fetchall())) == ("DELETE 6", False)
    assert seeded.execute(INSERT, ("g", "x")).description is None


@pytest.mark.parametrize("delete", ["DELETE FROM memories", "TRUNCATE memories"])
def test_a_delete_leaves_a_tombstone_once_it_commits(app, direct, delete):
    app.cursor().executemany(INSERT, [("a", "one"), ("b", "two")])
    with app.transaction(force_rollback=True):
        app.execute(delete)
    assert len(texts(app)) == 2
    with app.transaction():
        app.execute(delete)
        app.execute(INSERT, ("b", "again"))
    direct.execute(INSERT, ("a", "one"))
    assert texts(app) == {"b": "again"}
    cursor = app.execute("UPDATE memories SET rank = 1 RETURNING content")
    assert (cursor.fetchall(), cursor.rowcount, cursor.statusmessage)[::2] == ([("again",)], "UPDATE 2")


def test_permissions_and_bound_keys_hold(seeded, direct, stack):
    direct.execute("""
        CREATE TABLE shelves (n int PRIMARY KEY); INSERT INTO shelves SELECT generate_series(1, 5);
        ALTER TABLE memories ADD FOREIGN KEY (rank) REFERENCES shelves ON DELETE CASCADE""")
    mine = json.dumps({"user_id": "bound-user"})
    for client, sql in [
        ("reader", "INSERT INTO memories VALUES ('x')"),
        ("writer", "SELECT content FROM memories"),
        ("writer", "UPDATE memories SET rank = 1 RETURNING content"),
        ("writer", "DELETE FROM memories"),
        ("writer", "DELETE FROM shelves"),
        ("writer", "DROP TABLE memories"),
        ("backup", "COPY memories FROM STDIN"),
        ("bound", "TRUNCATE memories"),
        ("bound", "INSERT INTO memories VALUES ('x', 'no owner')"),
        ("bound", f"UPDATE memories SET metadata = '{mine}' WHERE id = 'b'"),
        ("bound", "DELETE FROM memories WHERE id = 'b'"),
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            stack.connect(client).execute(sql)
    bound = stack.connect("bound")
    bound.execute("INSERT INTO memories VALUES ('x', 'my own', %s)", (mine,))
    assert texts(bound) == {"x": "my own"}
    assert direct.execute("SELECT count(*), sum(rank) FROM memories").fetchone() == (6, 15)


def test_a_bulk_delete_waits_for_an_operator(seeded, stack):
    careful = stack.connect(upstream="careful")
    careful.execute("DELETE FROM memories WHERE id = 'a'")
    with pytest.raises(errors.InsufficientPrivilege):
        careful.execute("TRUNCATE memories")
    with pytest.raises(errors.InsufficientPrivilege, match="confirmation") as raised:
        careful.execute("DELETE FROM memories")
    assert stack.server.cli("confirm", re.search(r"confirm (\w+)", str(raised.value))[1]).returncode == 0
    assert careful.execute("DELETE FROM memories").rowcount == 4


def test_no_ledger_entry_no_rows_and_no_commit(seeded, direct, stack):
    direct.execute("INSERT INTO memories (id, content) SELECT n, 'x' FROM generate_series(1, 3000) n")
    stack.redis.config_set("maxmemory-policy", "noeviction", "maxmemory", 1)
    try:
        for sql in (
            "SELECT content FROM memories",
            "SELECT id FROM memories ORDER BY embedding <-> '[0,0]' LIMIT 2",
        ):
            with pytest.raises(psycopg.Error) as raised:
                next(seeded.cursor().stream(sql))
            assert raised.value.sqlstate == "58000"
        for sql in ("INSERT INTO memories VALUES ('x')", "BEGIN; DELETE FROM memories; COMMIT"):
            with pytest.raises(errors.SystemError):
                seeded.execute(sql)
        assert seeded.execute("SELECT count(*) FROM memories").fetchone() == (3005,)
    finally:
        stack.redis.config_set("maxmemory", 0)


def test_copy_into_an_ungoverned_table_passes(app):
    with app.transaction():
        app.execute("CREATE TABLE other (n int); INSERT INTO memories VALUES ('a', 'one')")
        with app.cursor().copy("COPY other FROM STDIN") as copy:
            copy.write("1\n" * 100_000)
    with pytest.raises(errors.InvalidTextRepresentation), app.cursor().copy("COPY other FROM STDIN") as copy:
        copy.write("x\n" * 100_000)
    with app.cursor().copy("COPY (SELECT count(*) FROM other) TO STDOUT") as copy:
        assert list(copy.rows()) == [("100000",)]
    assert texts(app) == {"a": "one"}
