import codecs
import json

import httpx
import pytest
from openapi_spec_validator import validate

from memsieve.actions.catalog import all_actions
from memsieve.server.openapi import openapi_document
from tests.support.serve import wait_for


def test_a_result_has_its_trace_in_a_header(local, http):
    reply = http.post(f"{local.url}/v1/echo", content=codecs.BOM_UTF8 + '{"text": "é"}'.encode())
    assert (reply.json()["request"]["text"], reply.headers["x-memsieve-trace"]) == ("é", "trace-1")


def test_every_mistake_is_named_with_a_suggestion(local, http):
    body = {"limt": 1, "mode": "private words", "items": [{"text": "a", "txet": "b"}]}
    reply = http.post(f"{local.url}/v1/echo", json=body)
    assert (reply.status_code, reply.json()["error"]) == (400, "invalid_request")
    assert [(issue["path"], issue["hint"]) for issue in reply.json()["issues"]] == [
        ("limt", "did you mean `limit`?"),
        ("mode", "use one of firewall, strict"),
        ("items[0].txet", "did you mean `text`?"),
    ]
    assert "private words" not in reply.text


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", "invalid_json"),
        (b'{"limt": 1, ', "invalid_json"),
        (b'{"text": "\xff"}', "invalid_json"),
        (b'{"text": "\\ud800"}', "invalid_json"),
        (b'{"context": {"a": 1e999}}', "invalid_json"),
        (b"[]", "invalid_request"),
        (b"null", "invalid_request"),
        (b'{"context": {"a": ' + b"[" * 7 + b"]" * 7 + b"}}", "limit_exceeded"),
    ],
)
def test_a_bad_body_is_the_callers_fault(local, http, body, code):
    reply = http.post(f"{local.url}/v1/echo", content=body)
    assert (reply.status_code, reply.json()["status"], reply.json()["error"]) == (400, 400, code)


def test_passing_trouble_says_when_to_retry(local, http):
    reply = http.post(f"{local.url}/v1/echo", json={"text": "down"})
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")


def test_a_bug_is_logged_without_its_text(local, http):
    reply = http.post(f"{local.url}/v1/echo", json={"text": "bug"})
    assert (reply.status_code, reply.json()["error"]) == (500, "internal_error")
    assert "KeyError at sample_cli.py" in local.log
    assert "private words" not in reply.text + local.log
    assert "/v1/echo" not in local.log


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("POST", "/v1/ecko", 404, "did you mean /v1/echo?"),
        ("GET", "/", 404, "/openapi.json"),
        ("POST", "/v3/memories/search/", 404, "/proxy/NAME"),
        ("GET", "/v1/echo", 405, "POST"),
        ("OPTIONS", "/v1/echo", 405, "POST"),
        ("POST", "/healthz", 405, "GET"),
    ],
)
def test_a_wrong_route_has_the_same_error_shape(local, http, method, path, status, words):
    reply = http.request(method, local.url + path)
    assert reply.status_code == reply.json()["status"] == status
    assert words in reply.json()["message"]


def test_a_change_waits_for_confirm(local, http):
    (file := local.folder / "a").touch()
    reply = http.post(f"{local.url}/v1/erase", json={"name": "a"})
    assert (reply.status_code, reply.json()["preview"]) == (409, {"files": 1, "done": False})
    assert file.exists()
    assert http.post(f"{local.url}/v1/erase", json={"name": "a", "confirm": True}).json()["done"]
    assert not file.exists()


def test_a_stream_is_json_lines(local, http):
    reply = http.post(f"{local.url}/v1/count", json={"to": 2})
    assert reply.headers["content-type"] == "application/x-ndjson"
    assert reply.text == '{"text":"0"}\n{"text":"1"}\n'
    assert http.post(f"{local.url}/v1/count", json={"to": 0}).text == ""


def test_a_broken_stream_never_looks_complete(local, http):
    assert http.post(f"{local.url}/v1/count", json={"to": 0, "then": "fail"}).status_code == 503
    with http.stream("POST", f"{local.url}/v1/count", json={"to": 1, "then": "fail"}) as reply:
        lines = reply.iter_lines()
        assert json.loads(next(lines)) == {"text": "0"}
        assert json.loads(next(lines))["error"] == "ledger_unavailable"
        with pytest.raises(httpx.RemoteProtocolError):
            next(lines)


def test_a_stream_ends_when_its_caller_leaves(local, http):
    (closed := local.folder / "counted").unlink(missing_ok=True)
    with http.stream("POST", f"{local.url}/v1/count", json={"to": 1, "then": "wait"}) as reply:
        lines = reply.iter_lines()
        next(lines)
        assert not closed.exists()
    wait_for(closed.exists, "the stream to be closed")


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_need_no_key(keyed, http, path):
    assert http.get(keyed.url + path).json() == {"status": "ok"}
    assert http.head(keyed.url + path).status_code == 200


def test_the_served_document_describes_the_routes(keyed, http):
    document = http.get(f"{keyed.url}/openapi.json").json()
    validate(document)
    echo = document["paths"]["/v1/echo"]["post"]
    assert echo["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith("/Echo")
    assert "X-Memsieve-Trace" in echo["responses"]["200"]["headers"]
    assert document["components"]["schemas"]["Echo"]["additionalProperties"] is False
    assert "409" in document["paths"]["/v1/erase"]["post"]["responses"]


def test_the_real_actions_make_a_valid_document():
    document = openapi_document([action for action in all_actions() if action.route], keyless=True)
    validate(json.loads(json.dumps(document)))
    assert "/v1/memory/govern" in document["paths"]
