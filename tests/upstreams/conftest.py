import pytest

from tests.support.hosted import Hosted, hosted_configuration
from tests.support.pinecone import Pinecone
from tests.support.proxied import STORE_KEY, Proxied, configuration
from tests.support.serve import serve
from tests.support.services import RedisServer
from tests.support.zep import Zep


@pytest.fixture(scope="session")
def shared_proxy(mem0_server, tmp_path_factory):
    with RedisServer() as redis, redis.client() as client:
        with serve(tmp_path_factory.mktemp("proxy"), *configuration(mem0_server.url, redis.url)) as server:
            yield Proxied(server, mem0_server, client)
        assert "Traceback" not in server.log
        assert "internal error" not in server.log


@pytest.fixture
def proxy(shared_proxy, mem0):
    mem0.api_key = STORE_KEY
    return shared_proxy


@pytest.fixture
def user(request):
    return "".join(filter(str.isalnum, request.node.name))


@pytest.fixture(scope="session")
def fakes():
    with Pinecone() as pinecone, Zep() as zep:
        yield {"pinecone": pinecone, "zep": zep}


@pytest.fixture(scope="session")
def hosted(fakes, tmp_path_factory):
    urls = {kind: fake.url for kind, fake in fakes.items()}
    with RedisServer() as redis, redis.client() as client:
        with serve(tmp_path_factory.mktemp("hosted"), *hosted_configuration(urls, redis.url)) as server:
            yield Hosted(server, client)
        assert "Traceback" not in server.log
        assert "failed:" not in server.log


@pytest.fixture
def pinecone(fakes, hosted):
    hosted.forget_deliveries()
    fakes["pinecone"].reset()
    return fakes["pinecone"]


@pytest.fixture
def zep(fakes, hosted):
    hosted.forget_deliveries()
    fakes["zep"].reset()
    return fakes["zep"]
