"""Real Redis processes on loopback: a Cluster, a master under Sentinel, and certificates for TLS."""

import ipaddress
import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from redis import ResponseError

from tests.support.services import RedisServer, find_program, free_port, wait_until

PASSWORD = "pass-word-1"
_QUICK_SYNC = ("--repl-diskless-sync-delay", 0)


def allow_documented_user(server):
    docs = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
    command = re.search(r"^ACL SETUSER .*", docs, re.MULTILINE)[0]
    run(server, *command.replace("PASSWORD", PASSWORD).split())


def as_user(server):
    return f"redis://memsieve:{PASSWORD}@127.0.0.1:{server.port}"


def run(server, *command):
    with server.client(protocol=2, decode_responses=True) as client:
        client.response_callbacks.clear()
        return client.execute_command(*command)


def _await_replica(primary):
    wait_until(lambda: "state=online" in run(primary, "INFO", "replication"), "the replica to sync")


def _cluster_node(stack):
    port = free_port()
    options = "--cluster-enabled", "yes", "--cluster-port", port, "--cluster-node-timeout", 1000, *_QUICK_SYNC
    node = stack.enter_context(RedisServer(*options, "--repl-ping-replica-period", 1))
    node.bus_port, node.id = port, run(node, "CLUSTER", "MYID")
    allow_documented_user(node)
    return node


@contextmanager
def cluster(replica_of=None):
    """Three primaries that share the slots. With a key, a fourth node replicates the one that has it."""
    with ExitStack() as stack:
        nodes = [_cluster_node(stack) for _ in range(4 if replica_of else 3)]
        for number, (first, last) in enumerate([(0, 5460), (5461, 10922), (10923, 16383)]):
            run(nodes[number], "CLUSTER", "ADDSLOTSRANGE", first, last)
            run(nodes[number], "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for node in nodes[1:]:
            run(nodes[0], "CLUSTER", "MEET", "127.0.0.1", node.port, node.bus_port)
        wait_until(lambda: all("cluster_state:ok" in run(n, "CLUSTER", "INFO") for n in nodes), "the cluster")
        if replica_of:
            primary = owner(nodes, replica_of)
            run(nodes[3], "CLUSTER", "REPLICATE", primary.id)
            _await_replica(primary)
            wait_until(
                lambda: all("slave" in run(n, "CLUSTER", "NODES") for n in nodes), "news of the replica"
            )
        yield nodes


def owner(nodes, key):
    slot = run(nodes[0], "CLUSTER", "KEYSLOT", key)
    [port] = [span[2][1] for span in run(nodes[0], "CLUSTER", "SLOTS") if span[0] <= slot <= span[1]]
    return next(node for node in nodes if node.port == port)


def move_slot(nodes, key):
    """Move a key's slot to another node, a key at a time, and pause after each step."""
    slot, source = run(nodes[0], "CLUSTER", "KEYSLOT", key), owner(nodes, key)
    target = next(node for node in nodes if node is not source)
    run(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
    run(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
    yield
    while keys := run(source, "CLUSTER", "GETKEYSINSLOT", slot, 1):
        run(source, "MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)
        yield
    for node in dict.fromkeys([target, *nodes]):
        run(node, "CLUSTER", "SETSLOT", slot, "NODE", target.id)
    yield


class Sentinel(RedisServer):
    def start(self):
        config = self.directory / "sentinel.conf"
        config.write_text("\n".join([f"port {self.port}", "bind 127.0.0.1", *self.arguments, ""]))
        command = [find_program("redis-server", "redis-server>=7.2"), config, "--sentinel"]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        wait_until(self._answers, "Sentinel to start")
        return self


@contextmanager
def sentinel():
    """A Sentinel, the master that it calls `main`, and its replica."""
    with (
        RedisServer(*_QUICK_SYNC) as master,
        RedisServer("--replicaof", "127.0.0.1", master.port) as replica,
    ):
        allow_documented_user(master)
        allow_documented_user(replica)
        _await_replica(master)
        with Sentinel(
            f"sentinel monitor main 127.0.0.1 {master.port} 1",
            "sentinel down-after-milliseconds main 1000",
            "sentinel failover-timeout main 3000",
            f"user watcher on >{PASSWORD} +sentinel|get-master-addr-by-name",
        ) as watcher:
            wait_until(lambda: "ok" in str(run(watcher, "SENTINEL", "REPLICAS", "main")), "Sentinel's survey")
            yield watcher, master, replica


def order_failover(watcher):
    def accepted():
        # It is refused until Sentinel has heard from the replica lately.
        with suppress(ResponseError):
            return run(watcher, "SENTINEL", "FAILOVER", "main")

    wait_until(accepted, "Sentinel to accept a failover")


def write_certificate(folder):
    """A self-signed certificate for 127.0.0.1, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, files = serialization.Encoding.PEM, (folder / "cert.pem", folder / "key.pem")
    files[0].write_bytes(certificate.public_bytes(pem))
    files[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return files
