"""Logins, TLS, cancelling, and bytes that are not the protocol."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsieve.upstreams.postgres import wire
from tests.support.postgres import PASSWORD
from tests.support.serve import serve
from tests.support.services import free_port, wait_until

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.mark.parametrize(
    "options",
    [
        {"sslmode": "prefer"},
        {"sslmode": "verify-full", "channel_binding": "require", "require_auth": "scram-sha-256"},
        {"sslmode": "require", "sslnegotiation": "direct"},
        {"sslmode": "require", "channel_binding": "disable"},
    ],
)
def test_tls_and_scram_on_both_legs(stack, options):
    connection = stack.connect(sslrootcert=stack.postgres.root_certificate, **options)
    assert connection.pgconn.ssl_in_use
    assert connection.execute(ENCRYPTED).fetchone() == (True,)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"password": "wrong"}, "key of none"),
        ({"password": PASSWORD}, "key of none"),
        ({"client": "other-tenant"}, "tenants"),
        ({"dbname": "postgres"}, "serves only"),
        ({"replication": "database"}, "replication"),
    ],
)
def test_a_login_is_refused_with_its_cause(stack, options, said):
    with pytest.raises(psycopg.OperationalError, match=said):
        stack.connect(**options)


@pytest.mark.parametrize("version", ["3.0", "3.2"])
def test_a_request_to_cancel_arrives_on_a_new_connection(stack, direct, version):
    connection = stack.connect(max_protocol_version=version, sslmode="require")
    connection.execute("INSERT INTO memories VALUES ('a')")
    sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(connection.execute, "SELECT content, pg_sleep(30) FROM memories")
        wait_until(lambda: direct.execute(sleeping).rowcount, "the statement to start")
        connection.cancel_safe()
    assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
    assert connection.execute("SELECT 1").fetchone() == (1,)


def read_until_closed(sock):
    received = b""
    try:
        while more := sock.recv(65536):
            received += more
    except ConnectionResetError:
        pass
    return received


@pytest.mark.parametrize(
    "junk",
    [
        b"Q\0\0\0\x02",
        b"Q\x7f\xff\xff\xff",
        wire.message(b"Q", b"SELECT 1"),
        wire.message(b"?"),
        wire.message(b"E", b"\0\0"),
        wire.message(b"P", b"name"),
        wire.parse(b"", b"SELECT content FROM memories") + wire.message(b"B", b"\0\0\0\x09"),
    ],
)
def test_a_malformed_message_closes_its_own_connection(app, stack, junk):
    with socket.fromfd(stack.connect().fileno(), socket.AF_INET, socket.SOCK_STREAM) as sock:
        sock.settimeout(30)
        sock.sendall(junk)
        assert b"C08P01\0" in read_until_closed(sock)
    assert app.execute("SELECT count(*) FROM memories").fetchone() == (0,)


@settings(max_examples=40)
@given(
    st.sampled_from([b"", b"\0\0\0\x20\0\x03\0\0", b"\0\0\0\x04", struct.pack("!ii", 8, 80877103)]),
    st.binary(),
)
def test_junk_before_a_login_harms_nobody(shared_stack, start, junk):
    with socket.create_connection(("127.0.0.1", shared_stack.port()), 30) as sock:
        sock.sendall(start + junk)
        sock.shutdown(socket.SHUT_WR)
        assert b"R\0\0\0\x08\0\0\0\0" not in read_until_closed(sock)
    assert "ERROR" not in shared_stack.server.log


def test_without_clients_the_callers_own_login_is_used_and_vector_tables_are_governed(postgres, tmp_path):
    database, ports = postgres.new_database(), [free_port() for _ in range(3)]
    with postgres.connect(database) as admin:
        admin.execute("""
            CREATE EXTENSION vector; CREATE TABLE notes (id int, body text, embedding vector(1));
            INSERT INTO notes VALUES (1, 'x'); GRANT SELECT ON notes TO PUBLIC;
            CREATE USER plain PASSWORD 'p'; CREATE USER trusted;
            SET password_encryption = md5; CREATE USER legacy PASSWORD 'p'""")
    urls = [
        postgres.url(database, password=""),
        postgres.url(database) + f"?sslmode=verify-full&sslrootcert={postgres.root_certificate}",
        postgres.url(database) + "?sslmode=verify-full",
    ]
    upstreams = {
        f"u{port}": {"kind": "pgvector", "url": url, "listen": f"127.0.0.1:{port}"}
        for url, port in zip(urls, ports, strict=True)
    }

    def connect(port, user, password):
        return psycopg.connect(f"postgresql://{user}:{password}@127.0.0.1:{port}/{database}", autocommit=True)

    with serve(tmp_path, {"upstreams": upstreams, "workers": 2}) as server:
        for user, password in (("app", PASSWORD), ("plain", "p"), ("legacy", "p"), ("trusted", "")):
            with connect(ports[0], user, password) as connection:
                found = connection.execute("SELECT current_user, body FROM notes").fetchone()
                assert found == (user, "[unverified] x")
        with pytest.raises(psycopg.OperationalError, match='authentication failed for user "app"'):
            connect(ports[0], "app", "wrong")
        with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
            connect(ports[2], "app", PASSWORD)
        idle = connect(ports[1], "anyone", "")
        assert PASSWORD not in server.log
    with idle, pytest.raises(psycopg.errors.AdminShutdown):
        idle.execute("SELECT 1")
