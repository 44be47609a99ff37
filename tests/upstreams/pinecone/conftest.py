import itertools

import pytest
from pinecone import Pinecone, RetryConfig

from tests.support.proxied import key_of

_numbers = itertools.count()


@pytest.fixture
def name():
    """Tests share one memsieve, and keep apart by each having an index of its own."""
    return f"index-{next(_numbers)}"


@pytest.fixture
def store(pinecone, name):
    return pinecone.create(name)


@pytest.fixture(scope="session")
def control(hosted):
    clients = {}

    def sdk(client="app", upstream="pinecone"):
        if (client, upstream) not in clients:
            options = {"host": hosted.url(upstream), "retry_config": RetryConfig(max_retries=0)}
            clients[client, upstream] = Pinecone(api_key=key_of(client), **options)
        return clients[client, upstream]

    return sdk


@pytest.fixture
def index(control, store, name):
    return lambda client="app", upstream="pinecone": control(client, upstream).Index(name)


@pytest.fixture
def upsert(index):
    def write(memory_id, client="app", upstream="pinecone", namespace="", **metadata):
        index(client, upstream).upsert(vectors=[(memory_id, [0.5, 0.25], metadata)], namespace=namespace)

    return write


@pytest.fixture
def found(index):
    """What a search gives, as each id's text."""

    def search(client="app", upstream="pinecone", top_k=50, key="text", **options):
        reply = index(client, upstream).query(vector=[1, 0], top_k=top_k, include_metadata=True, **options)
        return {match.id: match.metadata.get(key) for match in reply.matches}

    return search


@pytest.fixture
def post(hosted, store, name):
    def send(path, body, client="app", upstream="pinecone", **options):
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        return hosted.http("POST", f"/idx/{name}{path}", client, upstream, **content, **options)

    return send
