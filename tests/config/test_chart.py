"""The Helm chart installs what config/ does, with the permissions that `reconciler rbac` asks for."""

import json
import subprocess
from itertools import product

import pytest
import yaml

from reconciler.cli.run import command
from reconciler.manifests.schemas.catalog import Catalog
from scripts.generate_chart import CHART, generated_files
from tests.support.packs import ROOT, cli, write_files

pytestmark = pytest.mark.usefixtures("clients")
NAME = "template-reconciler"
GIT = {"url": "https://git.example.com/platform/fleet.git", "ref": "main", "secretName": f"{NAME}-git"}
WEBHOOK = {"webhook": {"enabled": True}}
DEFAULT_PACKS = ["--packs=bundled:etcd", "--packs=bundled:webapp"]


def helm_template(values, release=NAME, namespace=NAME):
    line = ["helm", "template", release, CHART, f"--namespace={namespace}", "--include-crds", "--values=-"]
    return subprocess.run(line, input=json.dumps(values), text=True, capture_output=True)


def rendered(values, **options):
    result = helm_template(values, **options)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def kustomized(folder, base, components, **renaming):
    (folder / "config").symlink_to(ROOT / "config")
    inner = {"resources": [f"../config/{base}"], **renaming}
    outer = {"resources": ["inner"], "components": [f"config/components/{name}" for name in components]}
    write_files(
        folder, {"kustomization.yaml": json.dumps(outer), "inner/kustomization.yaml": json.dumps(inner)}
    )
    return list(yaml.safe_load_all(subprocess.check_output(["kustomize", "build", folder])))


def pod_template(objects):
    (deployment,) = (item for item in objects if item["kind"] == "Deployment")
    return deployment["spec"]["template"]


def permissions(objects):
    """Each single thing that the bindings let an account do."""
    roles = {
        (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): item["rules"]
        for item in objects
        if "rules" in item
    }
    return {
        (account["namespace"], account["name"], binding["metadata"].get("namespace"), *permission)
        for binding in objects
        for account in binding.get("subjects", ())
        for rule in roles[
            binding["roleRef"]["kind"], binding["metadata"].get("namespace"), binding["roleRef"]["name"]
        ]
        for permission in product(
            rule["apiGroups"], rule["resources"], rule.get("resourceNames", [None]), rule["verbs"]
        )
    }


def without_release_labels(value):
    if isinstance(value, list):
        return list(map(without_release_labels, value))
    if isinstance(value, dict):
        return {k: without_release_labels(v) for k, v in value.items() if k != "app.kubernetes.io/instance"}
    return value


def specs(objects):
    """By kind and name, without what the chart spells out and config/ leaves to a default."""
    objects = without_release_labels(objects)
    container = pod_template(objects)["spec"]["containers"][0]
    container["args"] = sorted(set(container["args"]) - {*DEFAULT_PACKS, "--path=."})
    container.setdefault("imagePullPolicy", "IfNotPresent")
    for volume in pod_template(objects)["spec"]["volumes"]:
        volume.get("secret", {}).pop("optional", None)
    return {
        (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): item.get("spec")
        for item in objects
        if "Role" not in item["kind"] and item["kind"] != "Namespace"
    }


def test_generated_files_are_not_stale():
    for file, text in generated_files().items():
        assert file.read_text() == text, "run make config"


@pytest.mark.parametrize(
    ("base", "components", "values"),
    [
        (".", [], {}),
        ("overlays/namespace", [], {"scope": "namespace", "installCRDs": False}),
        ("overlays/git", [], {"git": GIT}),
        ("overlays/prometheus", [], {"monitoring": {"enabled": True}}),
        (".", ["assigned-users"], {"settings": {"assignsUsers": True}}),
        (".", ["webhook"], WEBHOOK),
        ("overlays/namespace", ["webhook"], {"scope": "namespace", "installCRDs": False} | WEBHOOK),
    ],
)
def test_it_gives_the_objects_and_permissions_of_each_overlay(tmp_path, base, components, values):
    expected = kustomized(tmp_path, base, components)
    objects = rendered(values, namespace="my-team" if "namespace" in base else NAME)
    assert specs(objects) == specs(expected)
    assert permissions(objects) == permissions(expected)


def test_the_webhook_component_follows_an_installation_that_was_renamed(tmp_path):
    expected = kustomized(tmp_path, ".", ["webhook"], namespace="shop", nameSuffix="-two")
    objects = rendered(WEBHOOK, release=f"{NAME}-two", namespace="shop")
    assert permissions(objects) == permissions(expected)
    assert specs(expected).keys() >= {
        ("Service", "shop", f"{NAME}-two"),
        ("ValidatingWebhookConfiguration", None, f"{NAME}-two.shop.template-reconciler.dev"),
    }


@pytest.mark.parametrize("scope", ["cluster", "namespace"])
def test_with_every_option_it_has_just_the_permissions_that_rbac_prints(scope):
    sources = ["bundled:etcd", "bundled:valkey", "bundled:webapp"]
    values = WEBHOOK | {
        "scope": scope,
        "packs": [{"source": source} for source in sources],
        "git": GIT | {"prune": True},
    }
    flags = [
        *(f"--packs={source}" for source in sources),
        *(f"--with={feature}" for feature in ("leader-elect", "max-updating", "install-crds", "prune")),
        *(["--namespace=shop"] if scope == "namespace" else []),
        f"--webhook-service=a-{NAME}",
    ]
    printed = cli("rbac", f"--service-account=shop/a-{NAME}", *flags).stdout
    expected = permissions(list(yaml.safe_load_all(printed)))
    assert permissions(rendered(values, release="a", namespace="shop")) == expected != set()


def test_every_value_reaches_valid_objects_and_text_stays_text():
    odd = 'a: "b" #{c}'
    rule = {"apiGroups": ["example.com"], "resources": ["greetings"], "verbs": ["get"]}
    term = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
    scheduling = {
        "imagePullSecrets": [{"name": "pull"}],
        "priorityClassName": "123",
        "nodeSelector": {"spot": "false"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        },
        "topologySpreadConstraints": [
            {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ],
    }
    items = [{"key": "run.sh", "path": "files/run.sh"}]
    values = scheduling | {
        "scope": "namespace",
        "packs": [{"source": "oci://registry.example.com/site:1"}, {"configMap": "1", "items": items}],
        "registrySecretName": "true",
        "settings": {"team": odd},
        "git": GIT | {"path": odd, "ref": "1.10", "prune": True},
        "rbac": {"extraRules": [rule], "extraClusterRules": [rule | {"verbs": ["list"]}]},
        "serviceAccount": {"annotations": {"note": odd}},
        "image": {"repository": "registry.example.com/r", "tag": "1.10", "digest": "sha256:" + "0" * 64},
        "podLabels": {"team": "no", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"note": odd},
        "extraArgs": ["--selector=a in (b, c)"],
        "extraEnv": [{"name": "NO_PROXY", "value": odd}],
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }
    objects = rendered(values, release="r" * 53, namespace="2024")
    assert [problem for item in objects for problem in Catalog().check(item)] == []
    assert max(len(item["metadata"]["name"]) for item in objects if item["kind"] == "Service") <= 63
    assert {entry[2:] for entry in permissions(objects) if "greetings" in entry} == {
        ("2024", "example.com", "greetings", None, "get"),
        (None, "example.com", "greetings", None, "list"),
    }
    metadata, pod = pod_template(objects)["metadata"], pod_template(objects)["spec"]
    (container,) = pod["containers"]
    assert metadata["labels"].items() >= {"team": "no", "app.kubernetes.io/name": NAME}.items()
    assert metadata["annotations"]["note"] == container["env"][-1]["value"] == odd
    assert yaml.safe_load(metadata["annotations"]["template-reconciler.dev/values"]) == {"team": odd}
    assert pod.items() >= scheduling.items()
    assert container["image"] == "registry.example.com/r:1.10@sha256:" + "0" * 64
    assert {f"--path={odd}", "--ref=1.10", "--packs=/packs/1", *values["extraArgs"]} < set(container["args"])
    known = {spelling for parameter in command.params for spelling in parameter.opts}
    assert {word.split("=")[0] for word in container["args"][1:]} <= known
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {mount["mountPath"]: volumes.pop(mount["name"]) for mount in container["volumeMounts"]}
    assert not volumes
    assert mounted["/packs/1"]["configMap"] == {"name": "1", "items": items}
    (docker_config,) = (item["value"] for item in container["env"] if item["name"] == "DOCKER_CONFIG")
    assert mounted[docker_config]["secret"]["secretName"] == "true"


def private_packs(*sources):
    packs = [{"configMap": "a"}, *({"source": source} for source in sources)]
    return {"git": {"secretName": "login"}, "packs": packs}


def test_git_packs_get_their_secret_without_a_repository_of_resources():
    values = private_packs("bundled:etcd", "git+https://one.test/a//b@v1", "git+https://one.test/c")
    pod = pod_template(rendered(values))["spec"]
    (container,) = pod["containers"]
    assert [word for word in container["args"] if word.startswith("--git")] == ["--git-secret=/git-secret"]
    (name,) = (mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == "/git-secret")
    assert [item["secret"]["secretName"] for item in pod["volumes"] if item["name"] == name] == ["login"]


def test_releases_of_one_name_in_two_namespaces_share_no_object():
    def identities(namespace):
        objects = rendered(WEBHOOK, namespace=namespace)
        return {
            (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]) for item in objects
        }

    assert identities("one").isdisjoint(identities("two"))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicaCount": 1}, "replicaCount"),
        ({"scope": "all"}, "scope"),
        ({"webhook": {"enabled": "false"}}, "enabled"),
        ({"image": {"tag": 1.1}}, "tag"),
        ({"packs": [{"source": "/a", "configMap": "a"}]}, "packs"),
        ({"packs": [{"source": "bundled:redis"}]}, "bundled:redis is not one of bundled:etcd, "),
        ({"packs": []}, "nothing to serve"),
        ({"git": {"prune": True}}, "git.prune needs git.url"),
        ({"git": {"secretName": "a"}}, "needs git.url, or a git+ source"),
        (private_packs("git+https://one.test/a", "git+https://two.test/a"), "would go to several servers"),
        (private_packs("git+git@one.test:a", "git+git@two.test:a"), "would go to several servers"),
    ],
)
def test_bad_values_are_refused_by_name(values, words):
    result = helm_template(values)
    assert result.returncode == 1
    assert words in result.stderr


def test_the_schema_knows_every_value():
    schema = json.loads((CHART / "values.schema.json").read_text())
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert set(schema["properties"]) == {*values, "global", "enabled"}
