"""A loopback HTTP server that answers what a test tells it to."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs


@dataclass
class Received:
    method: str
    path: str
    query_string: str
    # Names are in lower case.
    headers: dict
    body: bytes

    @property
    def query(self):
        return parse_qs(self.query_string, keep_blank_values=True)

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    # Bytes go as they are; a function is called with the `Received`; anything else is sent as JSON.
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    # Send the head and half the body, then close the connection or, with `hang`, go silent.
    half: bool = False
    hang: bool = False
    # Close the connection without a word.
    drop: bool = False
    chunked: bool = False


class ScriptedServer:
    """`answer` queues one reply, `always` sets the reply for an empty queue; `requests` is the log."""

    def __init__(self):
        self.requests = []
        self.closing = threading.Event()
        self._queue = deque()
        self._standing = Answer({"detail": "the test scripted no answer"}, 500)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.script = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def answer(self, body=b"", status=200, **options):
        self._queue.append(Answer(body, status, **options))

    def always(self, body=b"", status=200, **options):
        self._standing = Answer(body, status, **options)

    def clear(self):
        self._queue.clear()
        self.requests.clear()

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def take(self, request):
        self.requests.append(request)
        try:
            return self._queue.popleft()
        except IndexError:
            return self._standing


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def respond(self):
        script = self.server.script
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Received(self.command, path, query, headers, body)
        answer = script.take(request)
        if script.closing.wait(answer.delay) or answer.drop:
            self.close_connection = True
            return
        if answer.half or not answer.hang:
            self._send(answer, request)
        if answer.hang:
            script.closing.wait()
        self.close_connection |= answer.half or answer.hang

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = respond

    def _send(self, answer, request):
        body = answer.body(request) if callable(answer.body) else answer.body
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        headers = {"content-type": "application/json"}
        if answer.chunked:
            headers["transfer-encoding"] = "chunked"
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        else:
            headers["content-length"] = len(body)
        headers.update({name.lower(): value for name, value in answer.headers.items()})
        self.send_response_only(answer.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if answer.half else body)
