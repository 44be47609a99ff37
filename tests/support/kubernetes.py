"""Rendering what is in deploy/, and a real kube-apiserver on loopback to check it."""

import secrets
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import trustme
import yaml

from tests.support.services import ServiceError, find_program, free_port, install, wait_until

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
CHART = DEPLOY / "helm" / "memsieve"
IMAGE = {"image": {"repository": "memsieve"}}


class RefusedError(Exception):
    pass


def run_tool(folder, *command, stdin=None, env=None):
    """With nothing of the developer's environment, so that no cluster or engine of theirs is within reach."""
    env = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig"), **(env or {})}
    done = subprocess.run(
        list(map(str, command)), input=stdin, cwd=folder, env=env, capture_output=True, text=True, timeout=120
    )
    if done.returncode:
        raise RefusedError(done.stderr + done.stdout)
    return done.stdout


def objects(text):
    return [one for one in yaml.load_all(text, yaml.CSafeLoader) if one]


def only(manifests, kind):
    (found,) = (one for one in manifests if one["kind"] == kind)
    return found


def helm(folder, *arguments, stdin=None):
    return run_tool(folder, find_program("helm", "kubernetes-helm"), *arguments, stdin=stdin)


def render_chart(folder, values, chart=CHART):
    arguments = ("template", "demo", chart, "--kube-version", "1.30.0", "--values", "-")
    return objects(helm(folder, *arguments, stdin=yaml.safe_dump(values)))


def render_helm_example(folder, values=None):
    copy = folder / "helm"
    if not copy.exists():
        shutil.copytree(DEPLOY / "helm", copy)
        helm(folder, "dependency", "update", "--skip-refresh", copy / "example-app")
    return render_chart(folder, {"memsieve": values or {}}, copy / "example-app")


def render_kustomize_example(folder, files=None):
    """`files` replace the example's own."""
    copy = shutil.copytree(DEPLOY / "kustomize", folder / "kustomize", dirs_exist_ok=True) / "example-app"
    for name, text in (files or {}).items():
        (copy / name).write_text(text)
    return objects(run_tool(folder, find_program("kustomize", "kustomize"), "build", copy))


class ApiServer:
    """Its namespace `default` admits only `restricted` Pods. Nothing runs them."""

    def __init__(self, folder):
        self._folder = folder
        self._stack = ExitStack()
        self._processes = []

    def __enter__(self):
        with self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def create(self, manifests, *, dry_run=True):
        """The names of what was accepted. A warning is a refusal."""
        options = ["--dry-run=server"] if dry_run else []
        arguments = ("create", "--validate=strict", "--warnings-as-errors", "-o", "name", "-f", "-", *options)
        return self.kubectl(*arguments, stdin=yaml.safe_dump_all(manifests)).split()

    def kubectl(self, *arguments, stdin=None):
        # Never the one on PATH, which may be of another version, or a wrapper that picks a cluster.
        program = install("kubectl", "kubernetes-client") / "bin" / "kubectl"
        kubeconfig = self._folder / "kubeconfig"
        return run_tool(self._folder, program, "--kubeconfig", kubeconfig, *arguments, stdin=stdin)

    def _start(self):
        folder, port, token = self._folder, free_port(), secrets.token_hex(16)
        url, etcd, peers = f"https://127.0.0.1:{port}", *(f"http://127.0.0.1:{free_port()}" for _ in "ab")
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "ca.pem"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        self._spawn(
            find_program("etcd", "etcd"),
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self._spawn(
            find_program("kube-apiserver", "kubernetes-server>=1.30"),
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=cert.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
        )
        headers = {"authorization": f"Bearer {token}"}
        with httpx.Client(base_url=url, headers=headers, verify=False, trust_env=False) as client:
            wait_until(lambda: self._is_ready(client), "kube-apiserver to start")
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        self.kubectl("label", "namespace", "default", *levels)
        self.kubectl("create", "serviceaccount", "default")

    def _spawn(self, *command):
        with open(self._folder / "log", "ab") as log:
            process = subprocess.Popen(command, cwd=self._folder, env={}, stdout=log, stderr=log)
        self._processes.append(process)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _is_ready(self, client):
        if any(process.poll() is not None for process in self._processes):
            raise ServiceError(f"the API server stopped:\n{(self._folder / 'log').read_text()[-2000:]}")
        with suppress(httpx.TransportError):
            return all(client.get(path).is_success for path in ("/api/v1/namespaces/default", "/readyz"))
