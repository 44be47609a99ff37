"""Zep's three protocols. Version 3 and the Community Edition share `/api/v2`, and there the users' routes."""

from functools import partial

from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.routes import Api, StoreKind
from memsieve.upstreams.zep import places, routes_community, routes_v3, routes_v4, scanning, tracing
from memsieve.upstreams.zep.clouds import CLOUD_V3, CLOUD_V4
from memsieve.upstreams.zep.places import V2, V4
from memsieve.upstreams.zep.rows import ZepLayout

# Version 4 reads `error`, and the others read `message`.
_MISSING = Reply(404, b'{"message":"not found","error":{"code":"not_found","message":"not found"}}')

_api = partial(
    Api,
    layout=ZepLayout(),
    credential=lambda key: ("authorization", f"Api-Key {key}"),
    missing=_MISSING,
    missing_for_write=_MISSING,
    lags=True,
)


VERSION_3 = _api(
    title="Zep Cloud, version 3",
    routes=routes_v3.ROUTES,
    situate=places.of_v3,
    probe=Request("GET", f"{V2}/projects/info"),
    find=partial(scanning.find, CLOUD_V3),
    walk=partial(scanning.walk, CLOUD_V3),
    trace=partial(tracing.trace, CLOUD_V3),
)

VERSION_4 = _api(
    title="Zep Cloud, version 4",
    routes=routes_v4.ROUTES,
    situate=places.of_v4,
    probe=Request("GET", f"{V4}/project"),
    find=partial(scanning.find, CLOUD_V4),
    walk=partial(scanning.walk, CLOUD_V4),
    trace=partial(tracing.trace, CLOUD_V4),
)

COMMUNITY = _api(
    title="Zep's Community Edition",
    routes=routes_community.ROUTES,
    situate=places.of_community,
    probe=Request("GET", f"{V2}/sessions-ordered", "page_number=1&page_size=1"),
    find=scanning.find_community,
    walk=scanning.walk_community,
    trace=tracing.trace_community,
)

ZEP = StoreKind(
    # A scan takes the first that answers, and version 3 can find a row without knowing its graph.
    apis=(VERSION_3, VERSION_4, COMMUNITY),
    error_body=lambda status, code, message: {
        "message": message,
        "error": {"code": code, "message": message},
    },
    message_keys=frozenset(("message", "error", "task", "task_id")),
    headers=frozenset(("x-fern-language", "x-fern-sdk-name", "x-fern-sdk-version")),
    key_headers=frozenset(("authorization",)),
)
