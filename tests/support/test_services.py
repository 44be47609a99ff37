import pytest
import redis

from tests.support.services import RedisServer, ServiceError


def test_the_shared_redis_starts_empty(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        assert client.dbsize() == 0


def test_a_killed_redis_comes_back_with_its_port_and_files():
    with RedisServer("--appendonly", "yes", "--appendfsync", "always") as server, server.client() as client:
        client.set("kept", "yes")
        server.kill()
        with pytest.raises(redis.ConnectionError):
            client.ping()
        server.start().restart()
        assert client.get("kept") == b"yes"


def test_a_redis_that_cannot_start_says_why():
    server = RedisServer("--no-such-option", "1")
    with pytest.raises(ServiceError, match="no-such-option"):
        server.start()
    server.close()
