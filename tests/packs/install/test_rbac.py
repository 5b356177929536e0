import json
import re

import pytest
import yaml

from tests.support.etcd import Etcd
from tests.support.objects import manifest
from tests.support.packs import ETCD, cli, sample, write_pack
from tests.support.waiting import eventually


def granted(*flags):
    result = cli("rbac", "-o", "json", *flags)
    assert result.exit_code == 0, result.stderr
    return {
        (item["kind"], item["metadata"].get("namespace"), resource, verb)
        for item in json.loads(result.stdout)["items"]
        for rule in item.get("rules", ())
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_it_grants_what_the_packs_need_and_no_more():
    grants = granted("--packs", "bundled:etcd")
    assert "*" not in cli("rbac", "--with=prune", "--with=install-crds").stdout
    assert {verb for _, _, resource, verb in grants if resource == "etcdclusters"} == {"get", "list", "watch"}
    others = ("horizontalpodautoscalers", "ingresses", "leases")
    assert not {grant for grant in grants if grant[2] in others or grant[2:] == ("pods", "create")}
    assert {grant[:2] for grant in granted("-n", "a", "--with=leader-elect")} == {("Role", "a")}


def test_etcd_without_the_archive_needs_no_deployments_which_older_roles_lack(kube, start_loop, tmp_path):
    printed = cli("rbac", "-o", "json", "--packs", ETCD, "--with=port-forward", "-n", kube.namespace).stdout
    rules = [
        rule | {"resources": kept}
        for rule in json.loads(printed)["items"][0]["rules"]
        if (kept := [name for name in rule["resources"] if name != "deployments"])
    ]
    config = kube.kubeconfig_for(kube.service_account("loop", *rules), tmp_path / "kubeconfig")
    loop = start_loop(ETCD, kubeconfig=config)
    loop.wait_for_line("cannot watch Deployment")
    Etcd(kube).create(size=1)
    kube.delete("Service", "demo-client")
    eventually(lambda: kube.get("Service", "demo-client"))
    kube.wait_for("EtcdCluster", "demo")


def test_an_unknown_plural_is_guessed_with_a_warning_unless_the_pack_gives_it(tmp_path):
    pack = write_pack(tmp_path, owns=["x.test/v1/Policy"])
    assert "guessed to be policies" in cli("rbac", "--packs", pack).stderr
    definition = json.loads((pack / "pack.yaml").read_text())
    definition["owns"][0]["plural"] = "rules"
    (pack / "pack.yaml").write_text(json.dumps(definition))
    assert ("ClusterRole", None, "rules", "patch") in granted("--packs", pack)


@pytest.mark.parametrize(
    ("resource", "verb"),
    [
        ("configmaps", "list"),
        ("configmaps", "create"),
        ("configmaps", "patch"),
        ("samples/finalizers", "update"),
        ("samples", "get"),
    ],
)
def test_a_missing_permission_shows_as_the_rule_that_mends_it(kube, start_loop, tmp_path, resource, verb):
    pack = write_pack(tmp_path / "pack")
    (role, _) = json.loads(cli("rbac", "-o", "json", "--packs", pack, "-n", kube.namespace).stdout)["items"]
    rules = [
        rule | {"resources": [name], "verbs": verbs}
        for rule in role["rules"]
        for name in rule["resources"]
        if (verbs := [item for item in rule["verbs"] if (name, item) != (resource, verb)])
    ]
    config = kube.kubeconfig_for(kube.service_account("loop", *rules), tmp_path / "kubeconfig")
    loop = start_loop(pack, kubeconfig=config)
    kube.create(sample({"objects": []}))
    kube.wait_for("Sample", "one")
    kube.patch("Sample", "one", {"spec": {"objects": [manifest("v1", "ConfigMap")]}})
    message = kube.wait_for("Sample", "one", "Forbidden")["message"]
    advice = re.search(r"add ({.*?}) to a Role", message)
    assert advice, message
    loop.wait_for_line(advice[0])
    kube.patch("Role", "loop", {"rules": [*rules, yaml.safe_load(advice[1])]})
    eventually(lambda: kube.get("ConfigMap", "child"))
