"""Paced clients that keep what each request came to, and the rules that every outcome must meet."""

import http.client
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from tests.support.serve import KEYS
from tests.system.store import FORBIDDEN, USER, WANTED

SEARCH, GOVERN = "/proxy/memories/v3/memories/search/", "/v1/memory/govern"
QUERY = {"query": "deliveries", "filters": {"user_id": USER}, "top_k": 20}


@dataclass
class Outcome:
    status: int | None = None
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    # The connection failed before the whole response had come.
    broken: bool = False

    @property
    def label(self):
        if self.broken:
            return "broken"
        return "overloaded" if self.status == 503 and b'"overloaded"' in self.body else str(self.status)

    @property
    def trace_id(self):
        return self.headers.get("x-memsieve-trace")

    def violations(self, on_ledger):
        if FORBIDDEN in f"{self.headers}{self.body}".lower():
            yield "a withheld text was released"
        if self.status == 200:
            if self.trace_id not in on_ledger:
                yield "a released response has no ledger entry"
            if not self.broken and WANTED.encode() not in self.body:
                yield "a 200 lacks the memory"
        elif WANTED.encode() in self.body:
            yield "a refusal holds a memory"
        if self.status == 503 and not self.headers.get("retry-after", "").isdigit():
            yield "a 503 lacks Retry-After"
        if self.status not in (None, 200, 502, 503, 504):
            yield f"the status {self.status} is no proper refusal"


def connect(address):
    return http.client.HTTPConnection(address, timeout=60)


def ask(connection, path, request):
    """One attempt. Whatever part of a response arrives is kept."""
    outcome = Outcome()
    try:
        connection.request("POST", path, json.dumps(request).encode(), {"x-api-key": KEYS["APP_KEY"]})
        with connection.getresponse() as response:
            outcome.status = response.status
            outcome.headers = {name.lower(): value for name, value in response.getheaders()}
            while chunk := response.read1():
                outcome.body += chunk
            outcome.broken = bool(response.length)
    except (OSError, http.client.HTTPException):
        outcome.broken = True
    if outcome.broken:
        connection.close()
    return outcome


def govern_request(rows):
    context = {"user": {"id": USER}}
    return {"query_text": "deliveries", "upstream": "memories", "mem0_results": rows, "context": context}


class Traffic:
    """Each client sends searches and govern calls in turn, and reconnects to reach every worker."""

    CLIENTS = 8
    _TURNS_OF_A_CONNECTION = 15

    def __init__(self, address, store, rate):
        self.outcomes = deque()
        # For each client, how many of its latest requests in a row were released.
        self.streaks = [0] * self.CLIENTS
        self.reconnects = True
        self._address, self._store, self._pause = address, store, self.CLIENTS / rate
        self._ending = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(n,)) for n in range(self.CLIENTS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self.join()

    def join(self):
        for thread in self._threads:
            thread.join()

    def burst(self, count):
        """Send this many more searches at once, each on a connection of its own."""

        def search():
            connection = connect(self._address)
            self.outcomes.append(ask(connection, SEARCH, QUERY))
            connection.close()

        threads = [threading.Thread(target=search) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _run(self, number):
        connection, turn = connect(self._address), number
        due = time.monotonic() + self._pause * number / self.CLIENTS
        while not self._ending.wait(due - time.monotonic()) and (self.reconnects or connection.sock):
            due = max(due + self._pause, time.monotonic())
            turn += 1
            if self.reconnects and turn % self._TURNS_OF_A_CONNECTION == 0:
                connection.close()
            if turn % 2:
                outcome = ask(connection, SEARCH, QUERY)
            else:
                outcome = ask(connection, GOVERN, govern_request(self._store.found()))
            self.outcomes.append(outcome)
            self.streaks[number] = self.streaks[number] + 1 if outcome.label == "200" else 0
        connection.close()
