"""memsieve's container from rendered manifests, run as a plain process, as near as can be to a kubelet's way.

A folder stands for the root file system, free ports stand for the Pod's, and everything binds to loopback.
"""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.kubernetes import DEPLOY, only
from tests.support.services import free_port, wait_until

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
# What a Service named `memsieve` puts into every Pod of its namespace.
SERVICE_LINKS = {"MEMSIEVE_PORT": "tcp://10.0.0.1:8700", "MEMSIEVE_SERVICE_HOST": "10.0.0.1"}


class Container:
    def __init__(self, root, manifests, secret):
        self.root = root
        self.pod = only(manifests, "Deployment")["spec"]["template"]["spec"]
        self.spec = (self.pod.get("initContainers") or self.pod["containers"])[0]
        self.ports = {8700: free_port(), 8701: free_port()}
        # The host that each port would be bound to in the Pod.
        self.hosts = {}
        self.http = httpx.Client(trust_env=False, verify=False, timeout=30)
        self._secret = secret
        self._log_file = root.with_suffix(".log")
        self._versions = 0
        self.mount(manifests)

    def __enter__(self):
        (folder,) = re.findall(r"(?m)^WORKDIR (/etc/\S+)", DOCKERFILE)
        self._options = {"cwd": self.local(folder), "env": self._environment()}
        with self._log_file.open("w") as log:
            command = map(self.local, [*self.spec["command"], *self.spec.get("args", ())])
            self.process = subprocess.Popen(list(command), stdout=log, stderr=log, **self._options)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(30)

    @property
    def log(self):
        return self._log_file.read_text()

    def local(self, text):
        """With the Pod's paths and addresses turned into ours."""

        def address(match):
            self.hosts.setdefault(int(match[2]), match[1])
            return f"127.0.0.1:{self.ports[int(match[2])]}"

        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):(870[01])\b", address, text)
        return re.sub(r"(?<![\w/:.])/(etc|var|tmp)\b", lambda match: f"{self.root}{match[0]}", text)

    def mount(self, manifests):
        """A ConfigMap's files are links through `..data`, which is swapped for each new version."""
        maps = {one["metadata"]["name"]: one["data"] for one in manifests if one["kind"] == "ConfigMap"}
        volumes = {volume["name"]: volume for volume in self.pod["volumes"]}
        self._versions += 1
        for mount in self.spec["volumeMounts"]:
            assert "subPath" not in mount, "the kubelet never updates such a file"
            folder = Path(self.local(mount["mountPath"]))
            folder.mkdir(parents=True, exist_ok=True)
            if source := volumes[mount["name"]].get("configMap"):
                version = folder / f"..{self._versions}"
                version.mkdir()
                for name, text in maps[source["name"]].items():
                    (version / name).write_text(self.local(text))
                    with suppress(FileExistsError):
                        (folder / name).symlink_to(f"..data/{name}")
                (folder / "..new").symlink_to(version.name)
                (folder / "..new").replace(folder / "..data")

    def url(self, port):
        named = {one["name"]: one["containerPort"] for one in self.spec["ports"]}
        return f"http://127.0.0.1:{self.ports[named.get(port, port)]}"

    def probe(self, name):
        """The status, or `None` with nothing listening. The kubelet calls the Pod's own address."""
        assert self.process.poll() is None, self.log
        call = self.spec[f"{name}Probe"]["httpGet"]
        with suppress(httpx.TransportError):
            return self.http.get(
                self.url(call["port"]) + call["path"], headers={"host": "10.1.2.3"}
            ).status_code

    def wait_for(self, name, status=200):
        wait_until(lambda: self.probe(name) == status, f"the {name} probe to answer {status}")

    def execute(self, *command):
        """As `kubectl exec`."""
        return subprocess.run(command, capture_output=True, text=True, timeout=60, **self._options)

    def _environment(self):
        env = {
            **dict(re.findall(r"(?m)^ENV (MEMSIEVE_\w+)=(\S+)", DOCKERFILE)),
            **SERVICE_LINKS,
            "TMPDIR": "/tmp",
        }
        for source in self.spec["envFrom"]:
            env |= {"memsieve": self._secret}[source["secretRef"]["name"]]
        for one in self.spec["env"]:
            env[one["name"]] = one.get("value") or self._secret[one["valueFrom"]["secretKeyRef"]["key"]]
        local = {name: self.local(value) for name, value in env.items()}
        return {**local, "PATH": os.path.dirname(sys.executable), "HOME": str(self.root)}
