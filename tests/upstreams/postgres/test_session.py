"""The state machine alone, fed by hand from a real server's socket."""

import asyncio
import socket
import time
from contextlib import AsyncExitStack
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsieve.config.clients import LOCAL
from memsieve.config.load import load_settings
from memsieve.runtime import open_runtime
from memsieve.telemetry.meters import RouteMeter, UpstreamMeter
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.catalogue import Catalogue
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.metering import Metering
from memsieve.upstreams.postgres.session import Session
from memsieve.upstreams.postgres.wire import SYNC, Bind, bind, close, describe, execute, parse

READ = b"SELECT id, content, metadata FROM memories ORDER BY embedding <-> '[0,0]'"


def query(sql):
    return wire.message(b"Q", sql + b"\0")


CONVERSATION = b"".join(
    [
        query(b"BEGIN; SELECT 1; " + READ + b" LIMIT 2"),
        *(parse(b"s", READ), describe(b"S", b"s"), SYNC),
        *(bind(b"p", b"s", Bind(result_formats=[1])), describe(b"P", b"p"), execute(b"p", 2), SYNC),
        *(execute(b"p"), close(b"P", b"p"), SYNC),
        query(b"UPDATE memories SET rank = 2 WHERE id = 'b' RETURNING content"),
        *(parse(b"", b"SELECT content || '' FROM memories"), bind(b"", b"", Bind()), execute(b""), SYNC),
        query(b"ROLLBACK"),
    ]
)
NAMES = st.sampled_from([b"", b"x", b"n" * 63, b"n" * 64])
TEXTS = [
    READ,
    READ + b" LIMIT 2",
    b"SELECT 1",
    b"SELECT 1/0",
    b"BEGIN",
    b"COMMIT",
    b"ROLLBACK",
    b"",
    b"nonsense",
]
TEXTS += [b"SAVEPOINT s", b"ROLLBACK TO s", b"EXECUTE x", b"FETCH ALL x", b"DEALLOCATE x", b"DISCARD ALL"]
TEXTS += [b"CLOSE x", b"PREPARE x AS " + READ, b"DECLARE x CURSOR WITH HOLD FOR " + READ]
TEXTS += [b"UPDATE memories SET rank = 2 WHERE id = 'b' RETURNING *"]
SQL = st.sampled_from(TEXTS)
KINDS = st.sampled_from([b"S", b"P"])
MESSAGES = st.one_of(
    st.builds(query, SQL),
    st.builds(parse, NAMES, SQL),
    st.builds(bind, NAMES, NAMES, st.just(Bind())),
    st.builds(
        lambda name, sql, to: parse(name, sql) + bind(to, name, Bind()) + execute(to, 1), NAMES, SQL, NAMES
    ),
    st.builds(execute, NAMES, st.sampled_from([0, 1])),
    st.builds(describe, KINDS, NAMES),
    st.builds(close, KINDS, NAMES),
    st.just(SYNC),
)


def pieces(data, sizes):
    while data:
        size = next(sizes)
        yield data[:size]
        data = data[size:]


@pytest.fixture
def converse(seeded, stack, tmp_path):
    """Gives the client's messages in return for its bytes, with both streams cut to the given sizes."""
    upstream = {"kind": "pgvector", "url": stack.postgres.url(stack.database)}
    config = load_settings(None, {"data_dir": str(tmp_path), "upstreams": {"docs": upstream}})
    catalogue, opened = Catalogue(config.upstreams["docs"]), AsyncExitStack()

    async def talk(data, sizes):
        desk = Desk("docs", config.upstreams["docs"], config.limits, runtime.firewall, runtime.books, LOCAL)
        session = Session(desk, catalogue, time.monotonic, Metering(RouteMeter(), UpstreamMeter()))
        link = session.link

        async def feed(frames, received):
            for piece in pieces(received, sizes):
                frames.feed(piece)
                asked = session.advance()
                while asked is not None:
                    asked = session.resume(await asked)
                server.sendall(b"".join(link.to_server))
                link.to_server.clear()

        await feed(session.incoming, data + SYNC + query(b"ROLLBACK") + query(b"DISCARD ALL"))
        while link.expected:
            await feed(link.incoming, server.recv(65536))
        assert not session.incoming.messages
        return [message for message in link.to_client if b"memsieve.trace_id" not in message]

    with (
        asyncio.Runner() as runner,
        stack.postgres.connect(stack.database, sslmode="disable") as connection,
        socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as server,
    ):
        server.settimeout(20)
        runtime = runner.run(opened.enter_async_context(open_runtime(config, serving=False)))
        yield lambda data, sizes: runner.run(talk(data, cycle(sizes)))
        runner.run(opened.aclose())


def test_the_streams_may_be_split_anywhere(converse):
    whole = converse(CONVERSATION, [1 << 20])
    assert b"".join(message[:1] for message in whole) == b"CTDCTDDCZ1tTZ2TDDsZDDC3ZTDCZ1EZCZZNCZCZ"

    @settings(max_examples=25)
    @given(st.lists(st.integers(1, 90), min_size=1, max_size=12))
    def check(sizes):
        assert converse(CONVERSATION, sizes) == whole

    check()


def test_no_order_of_messages_gives_a_withheld_text_or_a_hidden_column(converse):
    @settings(max_examples=200)
    @given(st.lists(MESSAGES, min_size=3, max_size=14))
    def check(messages):
        answer = converse(b"".join(messages), [1 << 20])
        assert not [one for one in answer if b"SECRET" in one or b"memsieve_0" in one]

    check()
