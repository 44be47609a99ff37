import pytest
from zep_cloud import Zep

from tests.support.proxied import key_of


@pytest.fixture
def store(zep):
    return zep.store


@pytest.fixture
def graph(store):
    return store.graph()


@pytest.fixture
def thread(store, graph):
    return store.thread(graph)


@pytest.fixture(scope="session")
def sdk(hosted):
    clients = {}

    def version_4(client="app", upstream="zep"):
        if (client, upstream) not in clients:
            clients[client, upstream] = Zep(api_key=key_of(client), base_url=f"{hosted.url(upstream)}/api/v4")
        return clients[client, upstream]

    return version_4


class Cloud:
    """The same calls in either version, over plain HTTP. The contract tests use each version's SDK."""

    def __init__(self, hosted, version, graph, thread):
        self.hosted, self.is_v4, self.graph = hosted, version == 4, graph
        self.thread = f"/threads/{thread.uuid if self.is_v4 else thread.name}"

    def call(self, method, path, body=None, client="app", upstream="zep", **options):
        prefix = "/api/v4" if self.is_v4 else "/api/v2"
        return self.hosted.http(method, prefix + path, client, upstream, json=body, **options)

    def json(self, *arguments, **options):
        response = self.call(*arguments, **options)
        assert response.is_success, response.text
        return response.json()

    def at(self, kind, uuid):
        return (
            f"/graphs/{self.graph.uuid}/{kind}s/{uuid}"
            if self.is_v4
            else f"/graph/{kind.replace('episode', 'episodes')}/{uuid}"
        )

    def add(self, text, client="app", **fields):
        if self.is_v4:
            return self.json("POST", f"/graphs/{self.graph.uuid}/episodes", {"data": text, **fields}, client)[
                "episode"
            ]
        return self.json("POST", "/graph", {"data": text, "user_id": self.graph.name, **fields}, client)

    def say(self, text, client="app", role="user", **options):
        body = {"messages": [{"role": role, "content": text}], **options}
        return self.call("POST", f"{self.thread}/messages", body, client)

    def search(self, kind="edges", count=20, **options):
        if self.is_v4:
            path = f"/graphs/{self.graph.uuid}/search/{kind.replace('_', '-')}?page_size={count}"
            rows = self.json("POST", path, {"query": "q"}, **options)["items"]
        else:
            body = {"query": "q", "user_id": self.graph.name, "scope": kind, "limit": count}
            rows = self.json("POST", "/graph/search", body, **options)[kind]
        return [row.get("fact") or row.get("content") or row["summary"] for row in rows]

    def context(self, query="", **options):
        return self.json("GET", f"{self.thread}/context{query}", **options)["context"]


@pytest.fixture(params=[4, 3], ids="v{}".format)
def cloud(request, hosted, graph, thread):
    return Cloud(hosted, request.param, graph, thread)
