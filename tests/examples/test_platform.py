"""examples/platform: a Team, its Environment, and that one's EtcdCluster and WebApp."""

import json
import shutil

import pytest

from tests.support.etcd import NEW
from tests.support.kube import Kube
from tests.support.objects import manifest
from tests.support.packs import ETCD, ROOT, cli
from tests.support.repo import Preview
from tests.support.waiting import eventually

PLATFORM = ROOT / "examples/platform"
BELOW_THE_TEAM = [PLATFORM / "packs/environment", ETCD, ROOT / "templates/webapp"]
PACKS = [f"--packs={folder}" for folder in (PLATFORM / "packs/team", *BELOW_THE_TEAM)]
ENDPOINT = "(known after apply: EtcdCluster/prod-db status.endpoint)"


@pytest.mark.parametrize("command", [["lint", "--strict"], ["test"]])
def test_its_packs_pass_their_own_checks(command):
    result = cli(*command, PLATFORM / "packs")
    assert result.exit_code == 0, result.output


def test_render_follows_it_down_only_when_asked():
    def objects(*flags):
        return json.loads(cli("render", PLATFORM / "teams", "-o", "json", *PACKS, *flags).stdout)["items"]

    assert [item["kind"] for item in objects()] == ["Namespace", "Secret", "Environment"]
    leaves = {(item["kind"], item["metadata"]["name"]): item for item in objects("--recursive")}
    assert {("StatefulSet", "prod-db"), ("Deployment", "prod"), ("Secret", "pull")} <= leaves.keys()
    assert not {kind for kind, _ in leaves} & {"Environment", "EtcdCluster", "WebApp"}
    assert leaves["ConfigMap", "prod"]["data"] == {"ETCD_ENDPOINT": ENDPOINT}


@pytest.mark.parametrize(
    ("edit", "concerns"),
    [
        (("disk: 2Gi", "disk: 1Gi"), {"refused"}),
        (("disk: 2Gi", "etcdVersion: v3.6.15"), {"restart", "steps"}),
        (("name: shop", "name: store"), {"delete"}),
    ],
)
def test_a_pull_request_shows_what_the_etcd_below_will_do(repo, edit, concerns):
    shutil.copytree(PLATFORM / "teams", repo.folder / "teams")
    repo.commit()
    repo.write({"teams/shop.yaml": (PLATFORM / "teams/shop.yaml").read_text().replace(*edit)})
    report = Preview(cli("diff", "teams", "--base=main", "--format=json", *PACKS)).report
    assert concerns <= {
        item["concern"] for item in report["consequences"] if item["resource"]["kind"] == "EtcdCluster"
    }
    if "refused" in concerns:
        text = cli("diff", "teams", "--base=main", *PACKS).stdout
        (line,) = [line for line in text.splitlines() if line.startswith("Refused:")]
        assert "EtcdCluster shop/prod-db, below Team shop" in line


KINDS = [
    "Environment",
    "EtcdCluster",
    "WebApp",
    "StatefulSet",
    "Deployment",
    "Service",
    "ConfigMap",
    "Secret",
]
KINDS += ["PodDisruptionBudget", "PersistentVolumeClaim"]


def test_on_real_pods_deleting_one_object_deletes_only_what_it_owns(kube, start_loop):
    name, platform = f"{kube.namespace}-team", Kube(kube.cluster, "platform")
    team = Kube(kube.cluster, name)
    platform.request("POST", "/api/v1/namespaces", json=manifest("v1", "Namespace", "platform"))
    pull = manifest("v1", "Secret", "pull", stringData={".dockerconfigjson": '{"auths": {}}'})
    platform.kubectl("apply", "-f-", stdin=json.dumps(pull))
    # Other tests have resources of the inner kinds, so only the Team's pack is served everywhere.
    start_loop(*BELOW_THE_TEAM, namespaces=[name], inside=True)
    start_loop(PLATFORM / "packs/team", namespaces=[])
    serve = ["sh", "-c", 'trap exit TERM; test -n "$ETCD_ENDPOINT" && httpd -p 8080 && sleep 3600 & wait']
    spec = {"image": "busybox:1.35", "command": serve, "members": 1, "etcdVersion": f"v{NEW}"}
    resource = manifest("platform.example.com/v1", "Team", name, spec=spec)
    flags = ["--kubeconfig", kube.cluster.kubeconfig, *PACKS]
    new = Preview(cli("diff", "-", "--live", "--format=json", *flags, stdin=json.dumps(resource)))
    assert (new.exit_code, {"create Secret/pull", "create StatefulSet/prod-db"} - set(new.changes)) == (
        1,
        set(),
    )
    kube.create(resource)
    kube.wait_for("Team", name)
    assert kube.get("Team", name)["status"]["url"] == f"http://prod.{name}.svc"
    assert team.get("ConfigMap", "prod")["data"] == {
        "ETCD_ENDPOINT": f"http://prod-db-client.{name}.svc:2379"
    }
    assert team.get("Secret", "pull")["data"] == platform.get("Secret", "pull")["data"]

    tree = cli("tree", f"team/{name}", *flags).stdout
    depths = [
        tree.split(label)[0].rpartition("\n")[2].count(" ")
        for label in ("Environment/", "EtcdCluster/", "Pod/prod-db-0")
    ]
    assert depths == sorted(set(depths))
    shrunk = json.dumps(resource | {"spec": spec | {"disk": "1Gi"}})
    report = Preview(cli("diff", "-", "--live", "--format=json", *flags, stdin=shrunk)).report
    assert "EtcdCluster" in [
        item["resource"]["kind"] for item in report["consequences"] if item["concern"] == "refused"
    ]

    def objects():
        return {
            (kind, item["metadata"]["name"]): item["metadata"]
            for kind in KINDS
            for item in team.list(kind)
            if "template-reconciler.dev/owner-kind" in item["metadata"].get("labels", {})
        }

    def delete(key):
        before = objects()
        gone = {before[key]["uid"]}
        for _ in range(3):
            gone |= {
                item["uid"]
                for item in before.values()
                if gone & {owner["uid"] for owner in item.get("ownerReferences", ())}
            }
        team.delete(*key)

        def is_whole():
            now = objects()
            return now.keys() >= before.keys() and not gone & {item["uid"] for item in now.values()} and now

        after = eventually(is_whole)
        assert {key for key, item in before.items() if after[key]["uid"] != item["uid"]} == {
            key for key, item in before.items() if item["uid"] in gone
        }

    # A claim is the data itself. The outermost go last, as they restart the most.
    claim = team.uid("PersistentVolumeClaim", "etcd-data-prod-db-0")
    for key in reversed([key for key in objects() if key[0] != "PersistentVolumeClaim"]):
        delete(key)
    for kind, each in (("EtcdCluster", "prod-db"), ("WebApp", "prod"), ("Environment", "prod")):
        team.wait_for(kind, each)
    kube.wait_for("Team", name)
    assert team.uid("PersistentVolumeClaim", "etcd-data-prod-db-0") == claim

    kube.patch("Team", name, {"spec": {"image": "busybox:nowhere"}})
    kube.wait_for_message("Team", name, "Environment/prod: WebApp/prod: Deployment/prod: ")
    kube.wait_for_message("Team", name, "busybox:nowhere")
