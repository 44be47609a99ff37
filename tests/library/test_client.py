"""The remote client, against a real server, beside a local firewall on the same config file."""

import os
import warnings
from functools import partial

import httpx
import pytest
import trustme

from memsieve import Firewall, MemsieveError, RemoteFirewall, UnavailableError, to_dict
from memsieve.core.errors import ConfigError
from tests.support.serve import KEYS, serve
from tests.support.services import free_port

CONFIG = {
    "clients": {
        "app": {"key_env": "APP_KEY", "max_trust": "trusted"},
        "reader": {"key_env": "READER_KEY", "max_trust": "known", "permissions": ["read"]},
    },
    "limits": {"candidates": 5},
}
GOOD = {"external_memory_id": "good", "text": "Ships to depot 4", "authority": {"source_trust": "trusted"}}
REQUEST = {
    "query_text": "Where do we ship?",
    "include_records": True,
    "candidates": [
        {**GOOD, "lifecycle_hint": "current"},
        {"external_memory_id": "old", "text": "It is free", "metadata": {"expires_at": "2020-01-01"}},
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("server"), CONFIG, KEYS) as server:
        yield server


@pytest.fixture
def both(server):
    opened = []

    def open_both(client):
        key = server.operator_key if client == "operator" else KEYS[f"{client.upper()}_KEY"]
        opened.extend((Firewall(server.config_file, client=client), RemoteFirewall(server.url + "/", key)))
        return opened[-2:]

    yield open_both
    for firewall in opened:
        firewall.close()


def without_trace(answer):
    return str(answer).replace(answer["memory_use_receipt"]["guide_trace_id"], "")


@pytest.mark.parametrize(("client", "usable"), [("app", ["good"]), ("reader", [])])
async def test_every_door_gives_the_same_answer(server, both, client, usable):
    headers = {"X-API-Key": KEYS[f"{client.upper()}_KEY"]}
    async with httpx.AsyncClient() as http:
        expected = (await http.post(f"{server.url}/v1/memory/govern", json=REQUEST, headers=headers)).json()
    assert expected["agent_context"]["use_now_memory_ids"] == usable
    for firewall in both(client):
        for response in (firewall.govern(**REQUEST), await firewall.agovern(**REQUEST)):
            assert response.agent_context.use_now_memory_ids == usable
            assert without_trace(to_dict(response)) == without_trace(expected)


@pytest.mark.parametrize(
    ("client", "method", "fields", "code"),
    [
        ("app", "govern", {**REQUEST, "mod": "strict"}, "invalid_request"),
        ("app", "govern", {"query_text": "", "candidates": [GOOD] * 6}, "limit_exceeded"),
        ("app", "govern", {**REQUEST, "tenant_id": "other"}, "tenant_mismatch"),
        ("app", "govern", {**REQUEST, "upstream": "none"}, "unknown_upstream"),
        ("app", "explain", {"trace_id": "0" * 32}, "operator_key_required"),
        ("reader", "forget", {"stage": "after", "ids": ["a"]}, "forbidden"),
        ("operator", "explain", {"trace_id": "0" * 32}, "unknown_trace"),
        ("operator", "revoke", {"memories": ["a"]}, "confirmation_required"),
    ],
)
def test_errors_are_the_same(both, client, method, fields, code):
    seen = []
    for firewall in both(client):
        with pytest.raises(MemsieveError) as raised:
            getattr(firewall, method)(**fields)
        error = raised.value
        seen.append((type(error), error.code, error.status, error.issues))
        assert bool(getattr(error, "preview", None)) == (code == "confirmation_required")
    assert seen[0] == seen[1]
    assert seen[0][1] == code


def test_the_library_shares_records_and_ledger_with_the_server(both):
    (local, remote), (local_operator, remote_operator) = both("app"), both("operator")
    request = {"query_text": "", "candidates": [{"external_memory_id": "shared", "text": "Likes tea"}]}
    here, there = local.govern(**request), remote.govern(**request)
    assert remote_operator.explain(trace_id=here.trace_id) == local_operator.explain(trace_id=here.trace_id)
    for operator in (local_operator, remote_operator):
        assert [entry.trace_id for entry in operator.ledger_tail(limit=2)] == [here.trace_id, there.trace_id]
        assert here.trace_id.encode() in operator.ledger_export()
    remote_operator.revoke(memories=["shared"], confirm=True)
    assert local.govern(**request).agent_context.do_not_use_memory_ids == ["shared"]


def test_a_child_has_connections_of_its_own(both):
    _, remote = both("app")

    def own_answers(name):
        ask = partial(remote.govern, query_text="", candidates=[{**GOOD, "external_memory_id": name}])
        return all(ask().agent_context.inspect_before_use_memory_ids == [name] for _ in range(20))

    assert own_answers("before")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            os._exit(not own_answers("child"))
        finally:
            os._exit(2)
    assert own_answers("parent")
    assert os.waitpid(child, 0)[1] == 0


def test_a_wrong_key_is_refused(server):
    with RemoteFirewall(server.url, "another-key") as remote, pytest.raises(MemsieveError) as raised:
        remote.govern(**REQUEST)
    assert (raised.value.status, raised.value.code) == (401, "unauthorized")


def test_a_certificate_is_checked(tmp_path):
    authority, own = trustme.CA(), str(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    with serve(tmp_path, {"tls": {"cert_file": own, "key_file": own}}) as server:
        with RemoteFirewall(server.url, ca_file=tmp_path / "ca.pem") as remote:
            assert remote.govern(**REQUEST).agent_context.use_now_memory_ids == ["good"]
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            RemoteFirewall(server.url).govern(**REQUEST)


def test_no_answer_is_an_error(scripted):
    scripted.answer({}, delay=5)
    with pytest.raises(UnavailableError, match="timed out"):
        RemoteFirewall(scripted.url, timeout=0.05).govern(**REQUEST)
    with pytest.raises(UnavailableError, match="gave no answer"):
        RemoteFirewall(f"http://127.0.0.1:{free_port()}").govern(**REQUEST)


def test_another_servers_answer_is_an_error(scripted):
    with RemoteFirewall(scripted.url) as remote, pytest.raises(UnavailableError, match="not as memsieve"):
        remote.govern(**REQUEST)


@pytest.mark.parametrize(
    "arguments",
    [{"url": "127.0.0.1:8700"}, {"url": "http://me:pw@127.0.0.1"}, {"key": "a\nb"}, {"timeout": 0}],
)
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises(ConfigError, match=next(iter(arguments))):
        RemoteFirewall(**arguments)
