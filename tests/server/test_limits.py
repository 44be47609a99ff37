import gzip
import json
import socket
from http.client import HTTPResponse

import pytest

from memsieve.server.connection import HEADER_BYTES

HEAD = b"POST /v1/echo HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def connection(local):
    host, port = local.config["listen"].split(":")
    with socket.create_connection((host, port), timeout=30) as connection:
        yield connection


def exchange(connection, data):
    connection.sendall(data)
    reply = HTTPResponse(connection)
    reply.begin()
    return reply.status, json.loads(reply.read()).get("error")


@pytest.mark.parametrize(("size", "status"), [(2000, 200), (2001, 413), (5_000_000, 413)])
def test_the_limit_on_a_body_is_exact(local, http, size, status):
    body = b"{}".ljust(size)
    assert http.post(f"{local.url}/v1/echo", content=body).status_code == status
    assert http.post(f"{local.url}/v1/echo", content=iter([body[:999], body[999:]])).status_code == status


def test_a_compressed_body_is_refused(local, http):
    reply = http.post(
        f"{local.url}/v1/echo", content=gzip.compress(b"{}"), headers={"content-encoding": "gzip"}
    )
    assert (reply.status_code, reply.json()["error"]) == (415, "unsupported_encoding")


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        (HEAD + b"Content-Length: 999999999999\r\n\r\n", (413, "limit_exceeded")),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\nfff\r\n" + b" " * 2001, (413, "limit_exceeded")),
        ((HEAD + b"X-Long: ").ljust(HEADER_BYTES + 1, b"a"), (431, "limit_exceeded")),
        (HEAD, (408, "request_timeout")),
        (HEAD + b"Content-Length: 2\r\n\r\n{", (408, "request_timeout")),
        (b"hello\r\n\r\n", (400, "invalid_http")),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", (400, "invalid_http")),
        (HEAD + b"Connection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\n{", (400, "invalid_json")),
    ],
    ids=["length", "chunks", "long header", "slow headers", "slow body", "not http", "tunnel", "upgrade"],
)
def test_a_request_is_refused_with_its_cause(connection, data, answer):
    assert exchange(connection, data) == answer


def test_a_later_request_on_a_connection_has_its_own_deadline(connection):
    assert exchange(connection, HEAD + b"\r\n") == (200, None)
    assert exchange(connection, HEAD) == (408, "request_timeout")


def test_an_offer_to_upgrade_loses_no_body(local, http):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    for content in (b'{"text": "hi"}', iter([b'{"text"', b': "hi"}'])):
        reply = http.post(f"{local.url}/v1/echo", content=content, headers=offer)
        assert reply.json()["request"]["text"] == "hi"


def test_a_silent_connection_is_closed(connection):
    assert connection.recv(1) == b""
