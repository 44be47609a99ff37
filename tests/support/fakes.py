"""What the stateful fakes of hosted stores share."""

import re
import threading
from urllib.parse import unquote

import httpx

from tests.support.scripted import Answer, ScriptedServer


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def route(*names):
    """Marks a method as the handler of `METHOD /path/{name}`."""

    def mark(method):
        method.routes = names
        return method

    return mark


class Fake(ScriptedServer):
    """A queued `answer` comes before any handler, and `failing` maps a path's end to a status."""

    def __init__(self):
        self.failing = {}
        self._lock = threading.RLock()
        self._routes = [
            (re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", name)), getattr(self, attribute))
            for attribute in dir(type(self))
            for name in getattr(getattr(type(self), attribute), "routes", ())
        ]
        self._routes.sort(key=lambda one: len(one[0].groupindex))
        super().__init__()

    def take(self, request):
        if self._queue:
            return super().take(request)
        self.requests.append(request)
        try:
            with self._lock:
                self.authenticate(request)
                for ending, status in self.failing.items():
                    if request.path.endswith(ending):
                        raise Refusal(status, "the test asked for this failure")
                for pattern, handler in self._routes:
                    if found := pattern.fullmatch(f"{request.method} {request.path}"):
                        reply = handler(request, **{k: unquote(v) for k, v in found.groupdict().items()})
                        return reply if isinstance(reply, Answer) else Answer(reply)
                raise Refusal(404, "no such route")
        except Refusal as refusal:
            return Answer(self.error_body(request, refusal), refusal.status)


class Tap(ScriptedServer):
    """Stands between an SDK and a server, and keeps every byte that comes back."""

    def __init__(self, target):
        self.exchanges = []
        self._http = httpx.Client(base_url=target, timeout=30)
        super().__init__()

    def take(self, request):
        address = f"{request.path}?{request.query_string}" if request.query_string else request.path
        headers = {name: value for name, value in request.headers.items() if name != "accept-encoding"}
        response = self._http.request(request.method, address, headers=headers, content=request.body)
        self.exchanges.append((request, response))
        return Answer(response.content, response.status_code, dict(response.headers))

    def close(self):
        self._http.close()
        super().close()
