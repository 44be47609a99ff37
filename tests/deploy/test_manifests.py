from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from memsieve.config.load import load_settings
from tests.support.kubernetes import (
    CHART,
    DEPLOY,
    IMAGE,
    ApiServer,
    RefusedError,
    helm,
    objects,
    only,
    render_chart,
    render_helm_example,
    render_kustomize_example,
)

MONITORED = {"metrics": {"podMonitor": True, "alerts": True, "labels": {"release": "prometheus"}}}
DATABASE = {"kind": "pgvector", "url": "postgresql://app@db/app", "listen": "0.0.0.0:9000"}
EVERYTHING = {
    **MONITORED,
    "image": {"repository": "memsieve", "tag": "sha256:" + "0" * 64},
    "config": {"redis_url": "redis://redis:6379/0", "upstreams": {"documents": DATABASE}},
    "autoscaling": {"enabled": True},
    "disruptionBudget": {"maxUnavailable": "25%"},
    "tlsSecret": "tls",
    "bindAddress": "[::]",
    "extraEnv": [{"name": "MEMSIEVE_WORKERS", "value": "2"}],
    "extraVolumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    "imagePullSecrets": [{"name": "pull"}],
    "podAnnotations": {"a": "1"},
    "podLabels": {"b": "2"},
    "nodeSelector": {"c": "3"},
    "tolerations": [{"operator": "Exists"}],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rendered")


@pytest.fixture(scope="module")
def rendered(folder):
    alone = {**IMAGE, "replicas": 1}
    return {
        "shared": render_chart(folder, IMAGE),
        "everything": render_chart(folder, EVERYTHING),
        "volume": render_chart(folder, {**alone, "store": {"kind": "volume", "claim": "data"}}),
        "ephemeral": render_chart(folder, {**alone, "store": {"kind": "ephemeral"}}),
        "helm sidecar": render_helm_example(folder, MONITORED),
        "kustomize sidecar": render_kustomize_example(folder),
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("cluster")) as server:
        server.create(objects(Path(__file__).with_name("operator_crds.yaml").read_text()), dry_run=False)
        server.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield server


def pod_of(manifests):
    template = deepcopy(only(manifests, "Deployment")["spec"]["template"])
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        **template,
        "metadata": {**template["metadata"], "name": "pod"},
    }


def memsieve_in(manifests):
    spec = pod_of(manifests)["spec"]
    return (spec.get("initContainers") or spec["containers"])[0]


def config_of(manifests):
    (text,) = (one["data"]["memsieve.yaml"] for one in manifests if "memsieve.yaml" in one.get("data", ()))
    return text


def test_the_api_server_accepts_every_manifest_and_its_pod_as_restricted(cluster, rendered):
    for manifests in rendered.values():
        assert len(cluster.create([*manifests, pod_of(manifests)])) == len(manifests) + 1
    assert {one["kind"] for one in rendered["everything"]} == {
        *("ConfigMap", "Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"),
        *("PodMonitor", "PrometheusRule"),
    }


@pytest.mark.parametrize(
    ("change", "said"),
    [({"runAsUser": 0}, "violates PodSecurity"), ({"runAsNonroot": True}, "unknown field")],
)
def test_the_api_server_can_refuse(cluster, rendered, change, said):
    pod = pod_of(rendered["helm sidecar"])
    pod["spec"]["initContainers"][0]["securityContext"].update(change)
    with pytest.raises(RefusedError, match=said):
        cluster.create([pod])


def test_the_component_goes_first_and_only_where_the_label_is(cluster, folder):
    (app,) = objects((DEPLOY / "kustomize/example-app/app.yaml").read_text())
    spec = app["spec"]["template"]["spec"]
    spec["initContainers"] = [{**spec["containers"][0], "name": "migrate"}]
    stateful = {**deepcopy(app), "kind": "StatefulSet"}
    job = {**app, "apiVersion": "batch/v1", "kind": "Job"}
    job["spec"] = {"template": {"spec": {**spec, "restartPolicy": "Never"}}}
    others = [{**app, "kind": "DaemonSet"}, {**app, "metadata": {"name": "unlabelled"}}]
    manifests = render_kustomize_example(folder, {"app.yaml": yaml.safe_dump_all([stateful, job, *others])})
    assert len(cluster.create(manifests)) == 6
    for workload in (one for one in manifests if one["kind"] != "ConfigMap"):
        names = [one["name"] for one in workload["spec"]["template"]["spec"]["initContainers"]]
        assert names == (["migrate"] if workload["kind"] == "Deployment" else ["memsieve", "migrate"])


def test_what_names_a_port_or_selects_pods_finds_them(rendered):
    """The API server checks neither."""
    for manifests in rendered.values():
        labels = pod_of(manifests)["metadata"]["labels"].items()
        ports = {port["name"] for port in memsieve_in(manifests)["ports"]}
        for spec in (one["spec"] for one in manifests if "selector" in one.get("spec", ())):
            assert spec["selector"].get("matchLabels", spec["selector"]).items() <= labels
            assert {port["targetPort"] for port in spec.get("ports", ()) if "targetPort" in port} <= ports
            assert {endpoint["port"] for endpoint in spec.get("podMetricsEndpoints", ())} <= ports
    assert [port["port"] for port in only(rendered["everything"], "Service")["spec"]["ports"]] == [8700, 9000]
    assert "replicas" not in only(rendered["everything"], "Deployment")["spec"]


@pytest.mark.parametrize("name", ["helm sidecar", "kustomize sidecar"])
def test_the_application_waits_for_the_sidecar_and_has_only_its_own_key(rendered, name):
    sidecar, (app,) = memsieve_in(rendered[name]), pod_of(rendered[name])["spec"]["containers"]
    assert (sidecar["restartPolicy"], sidecar["startupProbe"]["httpGet"]["path"]) == ("Always", "/readyz")
    assert [one["valueFrom"]["secretKeyRef"]["key"] for one in app["env"] if "valueFrom" in one] == [
        "APP_KEY"
    ]
    assert not app.keys() & {"envFrom", "volumeMounts"}


def test_keys_and_redis_are_required_unless_the_user_chose_otherwise(rendered):
    for name, manifests in rendered.items():
        container = memsieve_in(manifests)
        references = [one["valueFrom"]["secretKeyRef"] for one in container["env"] if "valueFrom" in one]
        required = {reference["key"] for reference in references if not reference.get("optional")}
        assert {"MEMSIEVE_SECRET", "MEMSIEVE_OPERATOR_KEY"} <= required
        on_redis = "MEMSIEVE_REDIS_URL" in required or "redis_url" in config_of(manifests)
        assert on_redis == (name not in ("volume", "ephemeral"))
        assert container["securityContext"]["readOnlyRootFilesystem"]
    assert {"claimName": "data"} in (
        volume.get("persistentVolumeClaim") for volume in pod_of(rendered["volume"])["spec"]["volumes"]
    )


def test_the_two_sidecars_are_the_same_container(rendered):
    ours, theirs = (memsieve_in(rendered[name]) for name in ("helm sidecar", "kustomize sidecar"))
    assert {name for name in ours | theirs if ours.get(name) != theirs.get(name)} == {
        "env",
        "imagePullPolicy",
    }


def test_a_new_config_makes_new_pods_and_a_new_policy_does_not(rendered, folder):
    policy = "# Changed: {{ .Values }}\r\nrules: []\r\n"
    chart, component = pod_of(rendered["helm sidecar"]), pod_of(rendered["kustomize sidecar"])
    changed = render_helm_example(folder, {"policy": policy})
    assert pod_of(changed) == chart
    assert {"policy.yaml": policy} in (one.get("data") for one in changed)
    assert pod_of(render_helm_example(folder, {"config": {"workers": 2}})) != chart
    assert pod_of(render_kustomize_example(folder, {"config/policy.yaml": policy})) == component
    assert pod_of(render_kustomize_example(folder, {"config/memsieve.yaml": "workers: 2"})) != component


def test_a_sidecars_postgres_port_is_on_loopback_too(folder):
    manifests = render_helm_example(folder, {"config": {"upstreams": {"documents": DATABASE}}})
    assert yaml.safe_load(config_of(manifests))["upstreams"]["documents"]["listen"] == "127.0.0.1:9000"


def test_large_numbers_and_tls_reach_the_config(folder):
    values = {**IMAGE, "tlsSecret": "tls", "config": {"limits": {"request_bytes": 1 << 30}}}
    manifests = render_chart(folder, values)
    (folder / "memsieve.yaml").write_text(config_of(manifests))
    settings = load_settings(folder / "memsieve.yaml")
    assert settings.limits.request_bytes == 1 << 30
    mounts = {mount["name"]: mount["mountPath"] for mount in memsieve_in(manifests)["volumeMounts"]}
    assert settings.tls.key_file == f"{mounts['memsieve-tls']}/tls.key"


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"policy": "\n"}, "policy"),
        ({"store": {"kind": "ephemeral"}}, "only through Redis"),
        (
            {"store": {"kind": "ephemeral"}, "replicas": 1, "autoscaling": {"enabled": True}},
            "only through Redis",
        ),
        ({"store": {"kind": "volume"}, "replicas": 1}, "go together"),
        ({"config": {"listen": "0.0.0.0:1"}}, "ports.data"),
        ({"config": {"redis_url": "redis://:hunter2@redis"}}, "holds a password"),
        ({"config": {"upstreams": {"d": {"url": "postgresql://a:hunter2@db/a"}}}}, "holds a password"),
    ],
)
def test_the_chart_refuses_values_that_would_do_harm(folder, values, said):
    with pytest.raises(RefusedError, match=said):
        render_chart(folder, {**IMAGE, **values})


def test_the_chart_lints(folder):
    assert "0 chart(s) failed" in helm(
        folder, "lint", "--strict", CHART, "--set", "image.repository=memsieve"
    )
