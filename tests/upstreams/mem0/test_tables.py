import inspect
from contextlib import suppress

from mem0 import MemoryClient

from memsieve.upstreams.mem0.tables import MEM0
from memsieve.upstreams.router import Router

ARGUMENTS = {"memories": [{"memory_id": "m"}], "event_types": [], "feedback": "POSITIVE", "role": "READER"}


def call_everything(target):
    for name, method in inspect.getmembers(target, inspect.ismethod):
        if not name.startswith("_"):
            parameters = inspect.signature(method).parameters.values()
            required = [
                one.name for one in parameters if one.default is one.empty and one.kind < one.VAR_POSITIONAL
            ]
            extra = {"update": {"text": "t"}, "delete_users": {"user_id": "u"}}.get(name, {})
            if "custom_instructions" in inspect.signature(method).parameters:
                extra = {"custom_instructions": "x"}
            # Only the request matters here.
            with suppress(NotImplementedError, KeyError):
                method(**{key: ARGUMENTS.get(key, "x") for key in required}, **extra)


def test_every_route_that_the_sdk_calls_is_classed(scripted):
    scripted.always({"org_id": "o", "project_id": "p"})
    client = MemoryClient(api_key="k", host=scripted.url)
    call_everything(client)
    call_everything(client.project)
    router = Router((route.name, route) for api in MEM0.apis for route in api.routes)
    called = {(request.method, request.path) for request in scripted.requests}
    assert len(called) > 30
    assert [call for call in called if router.find(*call) is None] == []
