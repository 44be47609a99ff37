import asyncio
import socket
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState

from memsieve.config.settings import Limits
from memsieve.server.asgi import respond
from memsieve.server.connection import bounded_protocol
from tests.server.test_run import is_closed
from tests.support.serve import serve, wait_for


async def writes_for(requests, app):
    config = uvicorn.Config(app, interface="asgi3", ws="none", log_config=None, proxy_headers=False)
    state, transport = ServerState(), Mock()
    transport.get_extra_info.return_value = None
    transport.is_closing.return_value = False
    protocol = bounded_protocol(Limits())(config, state, {})
    protocol.connection_made(transport)
    protocol.data_received(requests)
    while state.tasks:
        await asyncio.wait(state.tasks)
    return [call.args[0] for call in transport.write.call_args_list if call.args[0]]


@pytest.mark.parametrize(
    ("method", "size", "count"),
    [(b"GET", 0, 1), (b"GET", 1, 1), (b"GET", 65_536, 1), (b"GET", 65_537, 2), (b"HEAD", 10, 1)],
)
async def test_a_small_response_leaves_in_one_write(method, size, count):
    async def app(scope, receive, send):
        await respond(send, 200, [], b"x" * size)

    # The second request is pipelined.
    writes = await writes_for(b"%b / HTTP/1.1\r\n\r\n" % method * 2, app)
    body = b"" if method == b"HEAD" else b"x" * size
    assert len(writes) == 2 * count
    assert b"".join(writes) == b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (size, body) * 2


@pytest.mark.parametrize(
    ("path", "allowed"), [("/v1/echo", "POST"), ("/healthz", "GET, HEAD"), ("/openapi.json", "GET, HEAD")]
)
def test_a_wrong_method_is_told_the_right_ones(local, http, path, allowed):
    reply = http.put(local.url + path)
    assert (reply.status_code, reply.headers["allow"]) == (405, allowed)
    for method in allowed.split(", "):
        assert http.request(method, local.url + path).status_code == 200


def test_a_stop_answers_a_request_that_was_on_its_way(tmp_path, http):
    with serve(tmp_path) as server:
        host, port = server.config["listen"].split(":")
        with socket.create_connection((host, int(port))) as connection:
            # Connections are accepted in order, so the first is open once this is answered.
            http.get(f"{server.url}/healthz", headers={"connection": "close"})
            server.process.terminate()
            wait_for(lambda: is_closed(server), "the port to close")
            connection.sendall(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            reply = connection.recv(4096)
        assert reply.startswith(b"HTTP/1.1 200")
        assert b"connection: close" in reply
        assert server.process.wait(30) == 0
