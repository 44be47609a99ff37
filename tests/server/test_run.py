import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import trustme

from memsieve.server.run import listen
from tests.support.sample_cli import PROGRAM
from tests.support.serve import run_cli, serve, wait_for


def hold(pool, http, server):
    """Start a request that stays in flight until the file `release` appears."""
    reply = pool.submit(http.post, f"{server.url}/v1/echo", json={"text": "hold"})
    wait_for(lambda: list(server.folder.glob("holding-*")), "the request to arrive")
    return reply


def is_closed(server):
    host, port = server.config["listen"].split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) != 0


def workers(server):
    children = psutil.Process(server.pid).children()
    return [
        child for child in children if child.status() != "zombie" and "spawn_main" in str(child.cmdline())
    ]


def test_work_in_flight_is_bounded_and_probes_are_exempt(tmp_path, http):
    with (
        ThreadPoolExecutor() as pool,
        serve(tmp_path, {"limits": {"in_flight": 1}}, program=PROGRAM) as server,
    ):
        held = hold(pool, http, server)
        refused = http.post(f"{server.url}/v1/echo")
        probes = [http.get(server.url + path).status_code for path in ("/healthz", "/readyz")]
        (tmp_path / "release").touch()
        assert (refused.status_code, refused.json()["error"]) == (503, "overloaded")
        assert refused.headers["retry-after"] == "1"
        assert probes == [200, 200]
        assert held.result().status_code == 200
        assert http.post(f"{server.url}/v1/echo").status_code == 200


@pytest.mark.parametrize("count", [1, 2])
def test_a_stop_finishes_requests_and_cuts_endless_streams(tmp_path, http, count):
    with ThreadPoolExecutor() as pool, serve(tmp_path, {"workers": count}, program=PROGRAM) as server:
        held = hold(pool, http, server)
        with http.stream("POST", f"{server.url}/v1/count", json={"to": 1, "then": "wait"}) as endless:
            server.process.terminate()
            wait_for(lambda: is_closed(server), "the port to close")
            (tmp_path / "release").touch()
            assert held.result().status_code == 200
            with pytest.raises(httpx.RemoteProtocolError):
                endless.read()
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.log


def test_dead_workers_are_replaced_and_orphans_stop(tmp_path, http):
    with serve(tmp_path, {"workers": 2}, program=PROGRAM) as server:
        first = workers(server)
        assert len(first) == 2
        for worker in first:
            worker.kill()
        assert http.post(f"{server.url}/v1/echo").json()["pid"] not in [worker.pid for worker in first]
        wait_for(lambda: len(workers(server)) == 2, "both workers")
        server.process.kill()
        wait_for(lambda: is_closed(server), "the orphans to stop")


def test_connections_inherit_no_delay():
    with listen("127.0.0.1:0") as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_tls_and_a_restart(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    with serve(tmp_path, {"tls": {"cert_file": "both.pem", "key_file": "both.pem"}}) as server:
        key = server.operator_key
        server.restart()
        assert server.url.startswith("https://")
        assert httpx.get(f"{server.url}/readyz", verify=context, trust_env=False).status_code == 200
        assert server.operator_key == key


def test_a_port_in_use_is_one_line(local, tmp_path):
    result = run_cli(tmp_path, "serve", "--listen", local.config["listen"])
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert f"can't listen on {local.config['listen']}: Address already in use" in line


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (
            "clients: {app: {key_env: UNSET_KEY}}",
            "line 1: clients.app.key_env: the environment variable UNSET",
        ),
        ("clients: {app: {key_env: MEMSIEVE_OPERATOR_KEY}}", "holds the operator's key"),
        ("tls: {cert_file: memsieve.yaml, key_file: memsieve.yaml}", "give a PEM certificate"),
        ("policy: absent.yaml\nworkers: 2", "absent.yaml"),
    ],
)
def test_a_bad_config_is_one_line(tmp_path, config, words):
    (tmp_path / "memsieve.yaml").write_text(config)
    result = run_cli(tmp_path, "serve", "--listen", "127.0.0.1:0", env={"MEMSIEVE_OPERATOR_KEY": "k" * 32})
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert words in line
