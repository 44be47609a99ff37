"""Every route of Mem0's two protocols. Their paths don't overlap, so one upstream serves either."""

from urllib.parse import quote

from memsieve.core.errors import CallerError
from memsieve.upstreams.finding import one_by_one
from memsieve.upstreams.mem0 import deleting, outcomes, reading, scanning, writing
from memsieve.upstreams.mem0.rows import Mem0Layout
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.routes import (
    ADMINISTRATION,
    BLENDED,
    RAW,
    Add,
    Api,
    Delete,
    Find,
    Harmless,
    Quote,
    Read,
    Refused,
    StoreKind,
    Update,
)

_AROUND = "it could send memories around the proxy"
_PROJECT = "/api/v1/orgs/organizations/{org}/projects/{project}/"


def _segment(name: str) -> str:
    if name in ("", ".", "..", "events") or "/" in name or "\\" in name:
        raise CallerError("that is not a memory's id")
    return quote(name, safe="")


def _finding(path: str) -> Find:
    return one_by_one(lambda memory_id: path.format(_segment(memory_id)), reading.located)


HOSTED = Api(
    title="Mem0's hosted API",
    routes=(
        Read("POST /v3/memories/search/", reading.search(10), reading.rows, search=True),
        Read("POST /v2/memories/search/", reading.search(10), reading.rows, search=True),
        Read("POST /v1/memories/search/", reading.search(10), reading.rows, search=True),
        Read("POST /v3/memories/", reading.listing, reading.rows),
        Read("POST /v2/memories/", reading.listing, reading.rows),
        Read("GET /v1/memories/", reading.listing, reading.rows),
        Refused("GET /v1/memories/events/", RAW, reads=True),
        Read("GET /v1/memories/{id}/", reading.listing, reading.one_row),
        Quote("GET /v1/memories/{id}/history/", reading.history),
        Refused(
            "GET /v1/memories/{entity_type}/{entity_id}/", "its rows name no owner or expiry", reads=True
        ),
        Quote("GET /v1/event/{id}/", outcomes.event, ticket="id"),
        Add("POST /v3/memories/add/", writing.addition(hosted=True), outcomes.of_add),
        Add("POST /v1/memories/", writing.addition(hosted=True), outcomes.of_add),
        Update("PUT /v1/memories/{id}/", writing.update, reading.one_row),
        Update("PUT /v1/batch/", writing.batch_update),
        Delete("DELETE /v1/memories/{id}/", deleting.one),
        Delete("DELETE /v1/memories/", deleting.hosted_scope),
        Delete("DELETE /v1/batch/", deleting.batch),
        Delete("DELETE /v1/entities/{entity_type}/{entity_id}/", deleting.entity),
        Delete("DELETE /v2/entities/{entity_type}/{entity_id}/", deleting.entity),
        Harmless("GET /v1/ping/", permission=None),
        Harmless("POST /v1/feedback/", "write"),
        Harmless("GET /v1/stats/", spans_owners=True),
        Harmless("GET /v1/entities/", spans_owners=True),
        Harmless("GET /v1/entities/filters/", spans_owners=True),
        Harmless("GET /v2/entities/{entity_type}/{entity_id}/", spans_owners=True),
        *(
            Harmless(f"POST /v1/{kind}/", "write", spans_owners=True)
            for kind in ("users", "agents", "apps", "runs")
        ),
        Harmless(f"GET {_PROJECT}", spans_owners=True),
        Harmless("GET /v2/profiles/settings/"),
        Refused("GET /v1/events/", RAW, reads=True),
        Refused("POST /v1/summary/", BLENDED, reads=True),
        Refused("POST /v1/exports/", BLENDED, reads=True),
        Refused("POST /v1/exports/get/", BLENDED, reads=True),
        Refused("GET /v2/entities/user/{id}/profile/", BLENDED, reads=True),
        Refused("POST /v2/profiles/jobs/", BLENDED, reads=True),
        Refused("GET /v2/profiles/jobs/{id}/", BLENDED, reads=True),
        Refused("POST /v2/profiles/settings/", ADMINISTRATION),
        Refused("POST /api/v1/orgs/organizations/{org}/projects/", ADMINISTRATION),
        *(Refused(f"{method} {_PROJECT}", ADMINISTRATION) for method in ("PATCH", "DELETE")),
        *(
            Refused(f"{method} {_PROJECT}members/", ADMINISTRATION)
            for method in ("GET", "POST", "PUT", "DELETE")
        ),
        *(Refused(f"{method} /api/v1/webhooks/projects/{{project}}/", _AROUND) for method in ("GET", "POST")),
        *(Refused(f"{method} /api/v1/webhooks/{{id}}/", _AROUND) for method in ("PUT", "DELETE")),
    ),
    layout=Mem0Layout(),
    credential=lambda key: ("authorization", f"Token {key}"),
    find=_finding("/v1/memories/{}/"),
    missing=Reply(404, b'{"error":"Memory not found!"}'),
    missing_for_write=Reply(404, b'{"error":"Memory not found!"}'),
    probe=Request("GET", "/v1/ping/"),
    walk=scanning.hosted,
    ticket=(lambda event_id: Request("GET", f"/v1/event/{_segment(event_id)}/"), outcomes.of_event),
)

SELF_HOSTED = Api(
    title="Mem0's self-hosted server",
    routes=(
        Read("POST /search", reading.search(20), reading.rows, search=True),
        Read("GET /memories", reading.listing, reading.rows),
        Read("GET /memories/{id}", reading.listing, reading.one_row),
        Quote("GET /memories/{id}/history", reading.history),
        Add("POST /memories", writing.addition(hosted=False), outcomes.of_add),
        Update("PUT /memories/{id}", writing.update),
        Delete("DELETE /memories/{id}", deleting.one),
        Delete("DELETE /memories", deleting.self_hosted_scope),
        Delete("DELETE /entities/{entity_type}/{entity_id}", deleting.entity),
        Delete("POST /reset", deleting.everything),
        Harmless("GET /entities", spans_owners=True),
        *(
            Refused(name, ADMINISTRATION)
            for name in (
                *(
                    "GET /configure",
                    "POST /configure",
                    "GET /configure/providers",
                    "POST /generate-instructions",
                ),
                *("GET /api-keys", "POST /api-keys", "DELETE /api-keys/{id}", "GET /requests"),
                *("GET /auth/{step}", "POST /auth/{step}", "PATCH /auth/{step}"),
            )
        ),
    ),
    layout=Mem0Layout(),
    credential=lambda key: ("x-api-key", key),
    find=_finding("/memories/{}"),
    missing=Reply(200, b"null"),
    missing_for_write=Reply(404, b'{"detail":"Memory not found"}'),
    probe=Request("GET", "/memories", "user_id=memsieve-probe&top_k=1"),
    walk=scanning.self_hosted,
)

MEM0 = StoreKind(
    apis=(HOSTED, SELF_HOSTED),
    error_body=lambda status, code, message: {"detail": message, "code": code},
    message_keys=frozenset(("detail", "error", "message", "code", "status", "event_id", "cascade_count")),
    headers=frozenset(("x-mem0-client", "x-mem0-source", "x-application")),
    key_headers=frozenset(("authorization", "x-api-key", "mem0-user-id")),
)
