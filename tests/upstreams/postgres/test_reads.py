import json

import asyncpg
import psutil
import psycopg
import pytest

from tests.support.services import wait_until

SEARCH = "SELECT id, content FROM memories ORDER BY embedding <-> '[0,0]'"
FILL = """
    INSERT INTO memories (id, content, metadata, embedding, rank)
    SELECT 'n' || n, 'note ' || n, CASE WHEN %s THEN '{"lifecycle_hint": "archived"}'::jsonb END,
        ARRAY[n, 0], n
    FROM generate_series(1, %d) n"""


def column(cursor, index=0):
    return [row[index] for row in cursor.fetchall()]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("prepare", [False, True])
def test_a_search_drops_marks_and_points(seeded, binary, prepare):
    sql = "SELECT id, content, metadata, title FROM memories ORDER BY embedding <-> %s::text::vector LIMIT %s"
    for _ in range(3):
        cursor = seeded.execute(sql, ("[0,0]", 10), binary=binary, prepare=prepare)
        assert [one.name for one in cursor.description] == ["id", "content", "metadata", "title"]
        full, marked, pointer, bare = rows = cursor.fetchall()
        assert cursor.statusmessage == "SELECT 4"
        assert full == ("a", "likes tea", {"topic": "drinks"}, "tea")
        assert marked[:2] == ("c", "[unverified] likes rain")
        assert marked[2]["memsieve_verdict"] == "inspect_before_use"
        assert pointer[1].startswith("[rehydrate]")
        assert bare == ("e", "likes maps", None, "maps")
        assert "SECRET" not in repr(rows)


def test_any_other_read_keeps_a_placeholder(seeded):
    (row,) = seeded.execute("SELECT * FROM memories WHERE id = 'b'").fetchall()
    keys = {"user_id": "ann", "memsieve_verdict": "do_not_use", "memsieve_reason": "suppressed"}
    assert row == ("b", "[withheld]", keys, None, None, 2)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT content FROM memories WHERE id = 'b'", ("[withheld]",)),
        ("SELECT content AS id, id AS content FROM memories WHERE rank = 2", ("[withheld]", "b")),
        ("SELECT m.content, m.content FROM memories m WHERE m.id = 'b';", ("[withheld]", "[withheld]")),
        (
            "SELECT title, metadata->>'note', metadata->'note' FROM memories WHERE id = 'b'",
            (None, None, None),
        ),
        (
            "/* FROM */ SELECT rank IS DISTINCT FROM 1, content FROM memories -- '\nWHERE id = $$b$$",
            (True, "[withheld]"),
        ),
        ("""SELECT "content", '%b' AS "%s" FROM "memories" WHERE id = E'\\142'""", ("[withheld]", "%b")),
        ("WITH k AS (SELECT 'b' AS id) SELECT content FROM k JOIN memories USING (id)", ("[withheld]",)),
        (
            "SELECT k.*, content FROM (SELECT 'x' AS y, 2 AS z) k JOIN memories ON z = rank",
            ("x", 2, "[withheld]"),
        ),
        (
            "SELECT content, count(*) OVER () FROM ONLY memories WHERE content LIKE 'SECRET p%'",
            ("[withheld]", 1),
        ),
        ("SELECT content FROM memories WHERE id = 'b' FOR UPDATE OF memories", ("[withheld]",)),
    ],
)
@pytest.mark.parametrize("binary", [False, True])
def test_a_column_is_known_by_its_place_and_never_by_its_name(seeded, sql, expected, binary):
    assert seeded.execute(sql, binary=binary).fetchall() == [expected]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM memories ORDER BY id",
        "SELECT * FROM other o JOIN memories m ON m.rank = o.n ORDER BY 1",
        "SELECT m.*, o.* FROM memories m LEFT JOIN other o ON m.rank = o.n ORDER BY m.id",
        "SELECT id, 1 - (embedding <=> ARRAY[-1.5, 2e0]::vector) AS s, content FROM memories "
        "ORDER BY s, id LIMIT 7",
        "SELECT content, embedding <#> '[1,1]' FROM memories ORDER BY 2 FETCH FIRST 3 ROWS ONLY",
        "SELECT content FROM memories ORDER BY embedding <+> '[0,0]' LIMIT 4 OFFSET 3",
        "SELECT content FROM memories "
        "ORDER BY embedding <-> (SELECT embedding FROM memories WHERE id = '3') LIMIT 1",
        "SELECT content FROM memories WHERE false ORDER BY embedding <-> '[0,0]' LIMIT 5",
        "SELECT content FROM memories ORDER BY embedding <-> '[0,0]' LIMIT 0",
        "SELECT count(*), max(rank), count(content) FROM memories",
        "SELECT id FROM memories UNION SELECT content FROM other ORDER BY 1",
        "SELECT content FROM other WHERE n IN (SELECT rank FROM memories WHERE content <> '') ORDER BY n",
        "SELECT " + " || ".join(["'a'"] * 120),
    ],
)
def test_with_nothing_withheld_a_result_is_the_direct_one(app, direct, sql):
    app.execute("CREATE TABLE other AS SELECT n, 'other ' || n AS content FROM generate_series(2, 9) n")
    app.execute("""
        INSERT INTO memories
        SELECT n, 'né ''' || n, '{"big": 123456789012345678901234567890.5}', ARRAY[n, 1], '', n
        FROM generate_series(1, 12) n""")
    for binary in (False, True):
        ours, theirs = (one.execute(sql, binary=binary) for one in (app, direct))
        assert list(map(tuple, ours.description)) == list(map(tuple, theirs.description))
        assert ours.statusmessage == theirs.statusmessage
        assert ours.fetchall() == theirs.fetchall()


@pytest.mark.parametrize(("limit", "values"), [("3", None), ("%s", (3,)), ("%t::int", (3,)), ("%b", (3,))])
def test_a_nearest_neighbour_limit_is_refilled(app, direct, stack, limit, values):
    direct.execute(FILL % ("n <= 60", 80))
    assert column(app.execute(f"{SEARCH} LIMIT {limit}", values)) == ["n61", "n62", "n63"]
    (entry,) = stack.entries()
    assert [one["delivered"] for one in entry["admissions"]] == ["none"] * 60 + ["marked"] * 3


def test_a_large_limit_is_refilled_as_it_streams(app, direct):
    direct.execute(FILL % ("n % 2 = 0", 2000))
    assert column(app.execute(f"{SEARCH} LIMIT 600")) == [f"n{n}" for n in range(1, 1200, 2)]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("limit", [None, 50])
def test_a_named_cursor_is_complete(stack, direct, binary, limit):
    direct.execute(FILL % ("n BETWEEN 5 AND 14", 100))
    with stack.connect(autocommit=False).cursor("mine", binary=binary) as cursor:
        cursor.itersize = 10
        cursor.execute(SEARCH + (f" LIMIT {limit}" if limit else ""))
        assert [row[0] for row in cursor] == [f"n{n}" for n in (*range(1, 5), *range(15, 101))][:limit]


def test_a_held_cursor_stays_governed_and_only_goes_forward(seeded):
    seeded.execute(f"DECLARE kept SCROLL CURSOR WITH HOLD FOR {SEARCH}")
    assert column(seeded.execute("FETCH 2 FROM kept")) == ["a", "c"]
    (private,) = column(seeded.execute("SELECT name FROM pg_cursors"))
    for sql in (
        "FETCH BACKWARD 1 FROM kept",
        "MOVE 1 IN kept",
        "FETCH FIRST FROM kept",
        f"FETCH ALL {private}",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            seeded.execute(sql)
    assert column(seeded.execute("FETCH ALL FROM kept")) == ["d", "e"]
    seeded.execute("CLOSE kept; DECLARE kept CURSOR WITH HOLD FOR SELECT 7")
    assert column(seeded.execute("FETCH kept")) == [7]


async def test_asyncpg_reuses_a_described_statement_and_pages_a_portal(stack, direct):
    direct.execute(FILL % ("n % 3 <> 0", 90))
    connection = await asyncpg.connect(stack.url())
    sql = "SELECT id, content, metadata FROM memories ORDER BY embedding <-> '[0,0]' LIMIT $1"
    statement = await connection.prepare(sql)
    for count in (2, 5, 2):
        assert [row["id"] for row in await statement.fetch(count)] == [f"n{3 * n + 3}" for n in range(count)]
    row = await connection.fetchrow(sql, 4)
    assert (row["content"], json.loads(row["metadata"])["memsieve_reason"]) == (
        "[unverified] note 3",
        "unverified",
    )
    async with connection.transaction():
        assert len([row async for row in connection.cursor(SEARCH, prefetch=4)]) == 30
        assert len([row async for row in connection.cursor(sql, 10, prefetch=4)]) == 10
    await connection.close()


def test_the_trace_id_can_be_had_from_the_session(seeded, stack):
    seeded.execute(SEARCH)
    (entry,) = stack.entries()
    assert seeded.execute("SHOW memsieve.trace_id").fetchone() == (entry["trace_id"],)
    assert seeded.info.parameter_status("memsieve.trace_id") == entry["trace_id"]
    assert (entry["route"], entry["upstream"]) == (f"SELECT {stack.schema}.memories", "docs")
    assert "likes" not in json.dumps(entry)


def test_owners_come_from_the_key_the_session_and_the_condition(app, stack):
    for name in ("bound-user", "ann", None):
        app.execute(
            "INSERT INTO memories VALUES (%s, %s, %s)", (str(name), str(name), json.dumps({"user_id": name}))
        )
    everyone = "SELECT id FROM memories ORDER BY id"
    bound = stack.connect("bound")
    assert column(bound.execute(everyone)) == ["bound-user"]
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="bound to one"):
        bound.execute("SELECT count(*) FROM memories")
    with app.transaction():
        app.execute("SET LOCAL memsieve.user_id = 'ann'")
        assert column(app.execute(everyone)) == ["None", "ann"]
    assert len(column(app.execute(everyone))) == 3
    app.execute("SELECT content FROM memories WHERE metadata->>%s = %s AND true", ("user_id", "ann"))
    assert stack.entries()[0]["user_id"] == "ann"


def test_columns_beside_the_metadata_are_read_under_any_date_style(app):
    app.execute(
        "ALTER TABLE memories ADD expires_at timestamptz, ADD source text; SET DateStyle = 'SQL, DMY'"
    )
    app.execute("""
        INSERT INTO memories (id, content, expires_at, source)
        VALUES ('old', 'x', '2020-01-13', NULL), ('new', 'y', '2999-01-13', NULL),
            ('web', 'z', NULL, 'web')""")
    assert column(app.execute("SELECT content FROM memories ORDER BY id")) == [
        "y",
        "[withheld]",
        "[withheld]",
    ]


@pytest.mark.parametrize(
    ("client", "upstream", "mode"), [("app", "shadow", "shadow"), ("backup", "docs", "unfiltered")]
)
def test_shadow_and_unfiltered_change_nothing_and_are_recorded(seeded, stack, direct, client, upstream, mode):
    connection = stack.connect(client, upstream)
    assert connection.execute(SEARCH).fetchall() == direct.execute(SEARCH).fetchall()
    (entry,) = stack.entries()
    assert (entry["enforcement"], entry["admissions"][1]["verdict"]) == (mode, "do_not_use")
    with connection.cursor().copy("COPY memories TO STDOUT") as copy:
        assert b"SECRET" in b"".join(map(bytes, copy))
    assert stack.entries()[0]["action"] == "passed_unjudged"


def test_100_000_rows_stream_in_bounded_memory_and_wait_for_a_slow_reader(stack, direct):
    direct.execute(
        "INSERT INTO memories (id, content, title) "
        "SELECT n, 'note', repeat('x', 800) FROM generate_series(1, 100000) n"
    )
    server = psutil.Process(stack.server.pid)
    before, entries = server.memory_info().rss, stack.redis.xlen("memsieve:{default}:ledger")
    rows = stack.connect().cursor().stream("SELECT id, title FROM memories", size=1000)
    next(rows)
    blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"
    wait_until(lambda: direct.execute(blocked).fetchone(), "Postgres to be held back")
    count, most = 1, 0
    for count, _ in enumerate(rows, 2):
        if count % 5000 == 0:
            most = max(most, server.memory_info().rss)
            assert (stack.redis.xlen("memsieve:{default}:ledger") - entries) * 500 >= count
    assert count == 100_000
    # The result is 160 MB with its hidden columns.
    assert most - before < 80 << 20
