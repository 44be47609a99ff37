"""Records hold wherever the data is: on another replica, and after the move from SQLite to Redis."""

import time
from contextlib import ExitStack

import pytest

from tests.support.redis_topologies import as_user, cluster, owner
from tests.support.serve import KEYS, serve
from tests.support.services import RedisServer
from tests.system.rig import DURABLE, LEDGER, application, configuration, verify
from tests.system.store import WANTED, Store


@pytest.fixture
def store():
    with Store() as store:
        yield store


def test_two_replicas_on_a_cluster(tmp_path, store, record_property):
    env = {**KEYS, "MEMSIEVE_SECRET": "the-secret-that-both-replicas-share"}
    with ExitStack() as stack:
        nodes = stack.enter_context(cluster())
        configs = [configuration(store, redis_url=as_user(node)) for node in nodes[:2]]
        servers = [stack.enter_context(serve(tmp_path / str(n), configs[n], env)) for n in range(2)]
        first, second = (stack.enter_context(application(server)) for server in servers)
        first.plant()
        assert second.texts() == [WANTED]

        longest = 0
        for number, (here, there) in enumerate([(first, second), (second, first)] * 3):
            text, source = f"Ordered crate {number}", f"feed-{number}"
            memory_id = here.add(text, source=source)
            # Unmarked, so attested. It also fills whatever the replica may cache.
            assert there.texts() == [text, WANTED]
            started = time.perf_counter()
            if number < 2:
                here.delete(memory_id)
            elif number < 4:
                here.revoke(memories=[memory_id])
            else:
                here.revoke(source=source)
            assert there.texts() == [WANTED]
            longest = max(longest, time.perf_counter() - started)
        record_property("longest_ms_from_the_order_to_the_other_replicas_answer", round(longest * 1000, 1))

        memory_id = first.add("Ordered a lamp")
        assert servers[0].cli("revoke", "--memory", memory_id, "--yes").returncode == 0
        assert second.texts() == [WANTED]

        assert [server.stop() for server in servers] == [0, 0]
        assert verify(servers[1])["findings"] == []
        with owner(nodes, LEDGER).client() as client:
            writers = {fields[b"link"].partition(b":")[0] for _, fields in client.xrange(LEDGER)}
        # The two replicas, and the command.
        assert len(writers) >= 3


def test_the_move_from_sqlite_to_redis(tmp_path, store):
    with (
        RedisServer(*DURABLE) as redis,
        serve(tmp_path, configuration(store), KEYS) as server,
        application(server) as app,
    ):
        app.plant()
        assert app.texts() == [WANTED]
        assert server.stop() == 0
        (tmp_path / "checkpoint.json").write_text(server.cli("ledger", "checkpoint").stdout)
        entries = server.cli("ledger", "tail", "--limit", 100, "--json").stdout
        assert "revoke" in entries

        server.config["redis_url"] = redis.url
        with server.config_file.open("a") as config:
            config.write(f"redis_url: {redis.url}\n")
        refused = server.cli("serve")
        [line] = refused.stderr.splitlines()
        assert refused.returncode == 2
        assert "`memsieve ledger migrate`" in line

        moved = server.cli("ledger", "migrate")
        assert moved.returncode == 0, moved.stderr
        assert not (tmp_path / ".memsieve" / "store.sqlite3").exists()
        assert server.cli("ledger", "tail", "--limit", 100, "--json").stdout.startswith(entries)
        server.start()
        assert app.texts() == [WANTED]
        assert server.cli("ledger", "verify", "--checkpoint", "checkpoint.json").returncode == 0
