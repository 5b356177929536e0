import json
import re
import subprocess

import pytest

from tests.support.etcd import etcd_cluster
from tests.support.packs import cli


def render(*flags, name="demo", **spec):
    return cli(
        "render",
        "-",
        "-o",
        "json",
        *flags,
        stdin=json.dumps(etcd_cluster(name, **{"version": "v3.5.16"} | spec)),
    )


def stateful_set(*flags, **spec):
    return next(
        item["spec"]
        for item in json.loads(render(*flags, **spec).stdout)["items"]
        if item["kind"] == "StatefulSet"
    )


def container(*flags, **spec):
    return stateful_set(*flags, **spec)["template"]["spec"]["containers"][0]


def test_the_shape_that_cannot_change_later():
    spec = stateful_set()
    assert (spec["podManagementPolicy"], spec["updateStrategy"]) == ("Parallel", {"type": "OnDelete"})
    assert spec["persistentVolumeClaimRetentionPolicy"] == {"whenDeleted": "Retain", "whenScaled": "Retain"}
    assert spec["volumeClaimTemplates"][0]["metadata"]["name"] == "etcd-data"
    assert spec["template"] == stateful_set(size=5)["template"]


def test_an_option_replaces_its_default_and_stays_text():
    options = ["--auto-compaction-retention 2h", "-log-level=$(POD_NAME) # x: y", "--enable-pprof"]
    assert container(etcdOptions=options)["args"][-5:] == [
        "--auto-compaction-mode=periodic",
        "--auto-compaction-retention=2h",
        "--pre-vote=true",
        "--log-level=$$(POD_NAME) # x: y",
        "--enable-pprof",
    ]


@pytest.mark.parametrize(
    "flag",
    [
        "name=a",
        "data-dir /x",
        "initial-cluster-state=new",
        "force-new-cluster",
        "listen-client-urls=x",
        "advertise-client-urls=x",
        "initial-advertise-peer-urls=x",
        "config-file=x",
        "discovery-srv=x",
    ],
)
@pytest.mark.parametrize("dashes", ["-", "--"])
def test_options_that_set_identity_are_refused(flag, dashes):
    assert "spec.etcdOptions[0]: The reconciler sets" in render(etcdOptions=[dashes + flag]).stderr


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"tls": {"provider": "cert-manager"}}, "spec.tls: The provider cert-manager needs an issuer"),
        ({"tls": {}, "etcdOptions": ["--client-cert-auth=false"]}, "spec.etcdOptions: With tls"),
        ({"storageSpec": {"pvcName": "shared"}}, "spec.storageSpec.pvcName: Members that share one volume"),
        ({"storageSpec": {"volumeSizeRequest": "8GB"}}, 'as "8Gi" does'),
        ({"version": 3.5}, "spec.version: must be a string, not a number: quote it"),
        ({"imageRegistry": "quay.io/coreos/etcd:v3.5.1"}, "spec.imageRegistry: must match"),
        ({"name": "a" * 53}, "metadata.name: must have at most 52 characters"),
    ],
)
def test_what_cannot_work_is_refused(spec, expected):
    result = render(**spec)
    assert result.exit_code == 2
    assert expected in result.stderr


@pytest.mark.parametrize(
    ("version", "has_livez"),
    [("3.4.28", False), ("3.4.29", True), ("3.5.10", False), ("3.5.11", True), ("3.6.0-rc.1", True)],
)
def test_probes_fit_the_version_and_liveness_never_needs_a_leader(version, has_livez):
    etcd = container(version=version, tls=None)
    assert etcd["readinessProbe"]["httpGet"]["path"] == ("/readyz" if has_livez else "/health")
    assert etcd["livenessProbe"].get("httpGet", {}).get("path") == ("/livez" if has_livez else None)


def test_pod_and_storage_settings_arrive_but_cannot_replace_the_selector():
    placement = {
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    }
    metadata = {"labels": {"team": "a", "app.kubernetes.io/component": "x"}, "annotations": {"note": "b"}}
    storage = {
        "volumeSizeRequest": "1Gi",
        "volumeSizeLimit": "2Gi",
        "storageClassName": "fast",
        "accessModes": "ReadWriteOncePod",
    }
    spec = stateful_set(podTemplate={"metadata": metadata, "spec": placement}, storageSpec=storage)
    template = spec["template"]
    assert template["spec"].items() >= placement.items()
    assert template["metadata"]["labels"].items() >= (spec["selector"]["matchLabels"] | {"team": "a"}).items()
    assert template["metadata"]["annotations"]["note"] == "b"
    assert spec["volumeClaimTemplates"][0]["spec"] == {
        "accessModes": ["ReadWriteOncePod"],
        "storageClassName": "fast",
        "resources": {"requests": {"storage": "1Gi"}, "limits": {"storage": "2Gi"}},
    }


@pytest.mark.parametrize(
    ("values", "gate", "etcd"),
    [
        (
            "imageMirror: mirror.test",
            "mirror.test/docker.io/library/busybox:1.37",
            "mirror.test/own.test:5000/etcd:v3.5.16",
        ),
        ("images: {busybox: own.test/tools:1}", "own.test/tools:1", "own.test:5000/etcd:v3.5.16"),
    ],
)
def test_images_can_be_replaced_for_a_whole_cluster(tmp_path, values, gate, etcd):
    (tmp_path / "values.yaml").write_text(values)
    pod = stateful_set("--values", tmp_path / "values.yaml", imageRegistry="own.test:5000/etcd")["template"][
        "spec"
    ]
    assert (pod["initContainers"][0]["image"], pod["containers"][0]["image"]) == (gate, etcd)


def test_offline_output_permits_no_empty_start_and_says_it_is_not_for_applying():
    result = render()
    assert "demo-0=" not in result.stdout
    assert "do not apply it" in result.stderr


def objects(kind, **spec):
    return [item for item in json.loads(render(**spec).stdout)["items"] if item["kind"] == kind]


def test_an_empty_network_policy_admits_no_stranger():
    (policy,) = objects("NetworkPolicy", networkPolicy={})
    assert [len(rule["from"]) for rule in policy["spec"]["ingress"]] == [1, 2]


def test_promtool_accepts_the_alerts_and_etcd_has_their_metrics(kube, etcd, loop, tmp_path):
    (rule,) = objects("PrometheusRule", monitoring={}, backup={"claim": {"name": "backups"}, "drill": {}})
    (tmp_path / "rules.json").write_text(json.dumps(rule["spec"]))
    environment = kube.cluster.environment()
    subprocess.run(
        ["promtool", "check", "rules", "--lint-fatal", tmp_path / "rules.json"], env=environment, check=True
    )
    served = kube.request("GET", kube.path("Pod", "demo-0:2381") + "/proxy/metrics").text
    used = set(re.findall(r"\b(etcd_\w+){", json.dumps(rule["spec"])))
    assert len(used) == 5
    assert {name for name in used if f"\n{name}" not in served} == set()


S3 = {"bucket": "backups"}


def backup_pod(*flags, **spec):
    items = json.loads(render(*flags, **{"backup": {"s3": S3}} | spec).stdout)["items"]
    return next(item for item in items if item["kind"] == "CronJob")["spec"]["jobTemplate"]["spec"][
        "template"
    ]


@pytest.mark.parametrize(
    ("flag", "remedy"),
    [
        ("--experimental-corrupt-check-time=1h", "use --corrupt-check-time"),
        ("-experimental-initial-corrupt-check", "use --feature-gates=InitialCorruptCheck=true"),
        ("--experimental-enable-v2v3=x", "remove it"),
    ],
)
def test_a_flag_that_the_version_has_dropped_is_refused_with_its_new_name(flag, remedy):
    result = render(version="3.7.1", etcdOptions=[flag])
    assert (result.exit_code, remedy in result.stderr) == (2, True)
    assert render(version="3.5.30", etcdOptions=[flag]).exit_code == 0


def test_one_setting_reaches_every_container_of_every_pod():
    all_pods = {
        "labels": {"team": "a", "app.kubernetes.io/component": "x"},
        "annotations": {"sidecar.example.com/inject": "false"},
        "imagePullSecrets": [{"name": "pull"}],
        "securityContext": {"runAsUser": 1001},
        "resources": {"limits": {"memory": "128Mi"}, "requests": {"cpu": "1"}},
    }
    for pod in (stateful_set(allPods=all_pods)["template"], backup_pod(allPods=all_pods)):
        labels, spec = pod["metadata"]["labels"], pod["spec"]
        assert (labels["team"], labels["app.kubernetes.io/component"] != "x") == ("a", True)
        assert pod["metadata"]["annotations"].items() >= all_pods["annotations"].items()
        assert spec["imagePullSecrets"] == all_pods["imagePullSecrets"]
        assert (spec["securityContext"]["runAsUser"], spec["securityContext"]["runAsNonRoot"]) == (1001, True)
        for item in (*spec["initContainers"], *spec["containers"]):
            assert item["resources"]["limits"] == {"memory": "128Mi"}
            assert item["resources"]["requests"]["cpu"] == "1"
            assert item["resources"]["requests"]["memory"] in ("16Mi", "64Mi", "128Mi")


def test_where_the_cluster_assigns_users_no_pod_names_one(tmp_path):
    (tmp_path / "values.yaml").write_text("assignsUsers: true")
    assert "65532" not in render("--values", tmp_path / "values.yaml", backup={"s3": S3}).stdout
    assert "65532" in render(backup={"s3": S3}).stdout


@pytest.mark.parametrize(
    ("s3", "provider"),
    [
        ({}, "AWS"),
        ({"endpoint": "https://storage.googleapis.com"}, "GCS"),
        ({"endpoint": "https://0123.R2.cloudflarestorage.com:443/"}, "Cloudflare"),
        ({"endpoint": "https://notgoogleapis.com/storage.googleapis.com"}, "Other"),
        ({"endpoint": "https://storage.googleapis.com", "provider": "Minio"}, "Minio"),
    ],
)
def test_the_stores_provider_is_chosen_or_follows_from_its_endpoint(s3, provider):
    (upload,) = backup_pod(backup={"s3": S3 | s3})["spec"]["containers"]
    assert {"name": "RCLONE_S3_PROVIDER", "value": provider} in upload["env"]


@pytest.mark.parametrize(
    ("options", "scratch"), [([], "2305Mi"), ([f"--quota-backend-bytes={8 << 30}"], "9217Mi")]
)
def test_a_job_requests_scratch_space_for_a_full_database(options, scratch):
    (upload,) = backup_pod(etcdOptions=options)["spec"]["containers"]
    assert upload["resources"]["requests"]["ephemeral-storage"] == scratch
