import json

import psutil
import pytest
import yaml

from tests.support.container import Container
from tests.support.kubernetes import IMAGE, render_chart, render_helm_example, render_kustomize_example
from tests.support.metrics import scrape
from tests.support.services import RedisServer, wait_until

KEYS = {
    "MEMSIEVE_SECRET": "the-secret-of-this-installation-0123456789",
    "MEMSIEVE_OPERATOR_KEY": "the-key-of-the-operator-0123456789",
    "APP_KEY": "the-key-of-the-application",
    "MEM0_API_KEY": "the-key-of-the-store",
}
NO_RULES = "rules: []\n"
NO_TEA = "rules:\n- id: no-tea\n  if: {memory.text: {$regex: tea}}\n  then: {verdict: do_not_use}\n"
MEMORY = "Alice drinks green tea"


def config(url):
    labels = {"source_trust": "trusted", "lifecycle_hint": "current"}
    return {
        "clients": {"app": {"key_env": "APP_KEY", "default_labels": labels}},
        "upstreams": {"memories": {"kind": "mem0", "url": url, "api_key_env": "MEM0_API_KEY"}},
    }


def helm_sidecar(folder, url, policy):
    return render_helm_example(folder, {"config": config(url), "policy": policy})


def kustomize_sidecar(folder, url, policy):
    files = {"config/memsieve.yaml": yaml.safe_dump(config(url)), "config/policy.yaml": policy}
    return render_kustomize_example(folder, files)


def search(client):
    return [row["memory"] for row in client.search("tea", filters={"user_id": "alice"})["results"]]


@pytest.mark.parametrize("render", [helm_sidecar, kustomize_sidecar])
def test_a_sidecars_life(render, tmp_path, mem0):
    mem0.api_key = KEYS["MEM0_API_KEY"]
    with RedisServer() as redis:
        redis.stop()
        secret = {**KEYS, "MEMSIEVE_REDIS_URL": redis.url}
        with Container(tmp_path / "root", render(tmp_path, mem0.url, NO_RULES), secret) as sidecar:
            sidecar.wait_for("liveness")
            assert (sidecar.probe("startup"), sidecar.probe("readiness")) == (503, 503)
            redis.start()
            sidecar.wait_for("startup")
            assert sidecar.probe("readiness") == 200

            assert sidecar.hosts == {8700: "127.0.0.1", 8701: "0.0.0.0"}
            sockets = psutil.Process(sidecar.process.pid).net_connections()
            assert {one.laddr.port for one in sockets if one.status == "LISTEN"} == {*sidecar.ports.values()}

            address, key = sidecar.pod["containers"][0]["env"]
            app = mem0.client(
                host=sidecar.local(address["value"]), api_key=secret[key["valueFrom"]["secretKeyRef"]["key"]]
            )
            app.add(MEMORY, user_id="alice", infer=False)
            assert search(app) == [MEMORY]

            sidecar.mount(render(tmp_path, mem0.url, NO_TEA))
            wait_until(lambda: search(app) == [], "the new policy")
            assert scrape(sidecar.url("memsieve-status")).total("verdicts_total", reason="no-tea") == 1
            verified = sidecar.execute("memsieve", "ledger", "verify")
            assert verified.returncode == 0, verified.stderr
    assert sidecar.process.returncode == 0
    messages = [json.loads(line)["message"] for line in sidecar.log.splitlines()]
    assert any(message.startswith("reloaded") for message in messages)
    assert [text for text in (MEMORY, *KEYS.values()) if text in sidecar.log] == []
    # With Redis, the Pod has nothing to lose.
    written = {path.name for path in sidecar.root.rglob("*") if path.is_file()}
    assert written == {"memsieve.yaml", "policy.yaml"}


def test_replicas_trust_each_others_records(tmp_path, mem0, redis_url):
    manifests = render_chart(tmp_path, {**IMAGE, "config": config(mem0.url)})
    secret = {**KEYS, "MEMSIEVE_REDIS_URL": redis_url}
    with (
        Container(tmp_path / "one", manifests, secret) as one,
        Container(tmp_path / "two", manifests, secret) as two,
    ):
        for replica in (one, two):
            for probe in ("startup", "readiness", "liveness"):
                replica.wait_for(probe)
        writer, reader = (
            mem0.client(host=f"{replica.url('memsieve')}/proxy/memories", api_key=KEYS["APP_KEY"])
            for replica in (one, two)
        )
        writer.add(MEMORY, user_id="alice", infer=False)
        assert search(reader) == [MEMORY]


def test_without_redis_only_the_volume_is_written(tmp_path):
    values = {**IMAGE, "replicas": 1, "store": {"kind": "volume", "claim": "data"}}
    with Container(tmp_path / "root", render_chart(tmp_path, values), KEYS) as container:
        container.wait_for("startup")
    written = [path for path in container.root.rglob("*") if path.is_file() and path.suffix != ".yaml"]
    assert {str(path.parent) for path in written} == {container.local("/var/lib/memsieve")}
