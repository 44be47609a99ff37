import itertools

import pytest

from memsieve import Firewall, RemoteFirewall
from tests.support.serve import serve

_collections = itertools.count()


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
        monkeypatch.setenv(f"{prefix}_TRACING", "false")


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("langchain")) as server:
        yield server


@pytest.fixture(params=["local", "remote"])
def door(request, tmp_path, monkeypatch):
    """A firewall as a client, and as the operator."""
    monkeypatch.chdir(tmp_path)
    if request.param == "local":
        pair = Firewall(), Firewall(client="operator")
    else:
        server = request.getfixturevalue("shared_server")
        pair = RemoteFirewall(server.url), RemoteFirewall(server.url, server.operator_key)
    with pair[0], pair[1]:
        yield pair


@pytest.fixture
def options(door):
    return {"firewall": door[0], "collection": f"collection-{next(_collections)}"}


@pytest.fixture
def entry(door):
    return lambda: door[1].ledger_tail(limit=1)[0]
