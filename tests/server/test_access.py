import pytest

from tests.support.serve import KEYS

APP, READER = KEYS["APP_KEY"], KEYS["READER_KEY"]


@pytest.fixture
def post(http):
    return lambda server, route, key, **body: http.post(
        f"{server.url}/v1/{route}", json=body, headers={"x-api-key": key}
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": f"Bearer {APP}"},
        {"Authorization": f"token  {APP}"},
        {"Authorization": f"Api-Key {APP}"},
        {"X-API-Key": APP},
        {"Api-Key": APP},
        {"Authorization": "Basic YTpi", "X-API-Key": APP, "Host": "memsieve.internal"},
    ],
)
def test_a_key_fixes_client_and_tenant(keyed, http, headers):
    result = http.post(f"{keyed.url}/v1/echo", headers=headers).json()
    assert (result["client"], result["tenant"]) == ("app", "acme")


@pytest.mark.parametrize(
    "headers",
    [{}, {"X-API-Key": ""}, {"Authorization": "Bearer"}, {"X-API-Key": APP[:-1]}, {"X-API-Key": APP.upper()}],
)
def test_anything_else_is_unauthorized(keyed, http, headers):
    reply = http.post(f"{keyed.url}/v1/echo", headers=headers)
    assert (reply.status_code, reply.json()["error"]) == (401, "unauthorized")
    assert reply.headers["www-authenticate"] == "Bearer"


def test_a_permission_is_needed(keyed, post):
    assert post(keyed, "write", APP).status_code == 200
    assert post(keyed, "write", READER).status_code == 403


def test_only_the_operator_moves_between_tenants(keyed, post):
    assert post(keyed, "echo", APP, tenant_id="acme").status_code == 200
    assert post(keyed, "echo", APP, tenant_id="default").json()["error"] == "tenant_mismatch"
    assert post(keyed, "echo", keyed.operator_key, tenant_id="acme").json()["tenant"] == "acme"


def test_an_operator_action_always_needs_the_operator_key(keyed, local, post):
    for server in (keyed, local):
        assert post(server, "operate", APP).json()["error"] == "operator_key_required"
        assert post(server, "operate", server.operator_key).json()["client"] == "operator"
        assert "operator.key" in server.log
        assert server.operator_key not in server.log


@pytest.mark.parametrize(
    ("headers", "outcome"),
    [
        ({"Authorization": "Token the-stores-key"}, "local"),
        ({"Host": "LOCALHOST:8700"}, "local"),
        ({"Host": "[::1]:8700"}, "local"),
        ({"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, "local"),
        ({"Host": "rebound.example:8700"}, "foreign_host"),
        ({"Host": "127.0.0.1.example"}, "foreign_host"),
        ({"Origin": "https://page.example"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, "foreign_origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "foreign_origin"),
        ({"Sec-Fetch-Site": "same-site"}, "foreign_origin"),
    ],
)
def test_without_clients_a_web_page_is_refused(local, http, headers, outcome):
    reply = http.post(f"{local.url}/v1/echo", headers=headers)
    assert reply.json().get("client", reply.json().get("error")) == outcome
    assert "access-control-allow-origin" not in reply.headers
