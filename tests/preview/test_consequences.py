import pytest

from tests.support.etcd import etcd_cluster
from tests.support.objects import claim, config_map, job, manifest, secret, service, workload
from tests.support.packs import cli, sample
from tests.support.repo import Preview

PREFIX = "template-reconciler.dev/"
NEW_IMAGE = {"image": "example.test/app:2"}
DELETES_CLAIMS = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            workload(container={"resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}}}),
            workload(container={"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}),
        ),
        (
            workload(
                container={"env": [{"name": "A", "value": ""}], "args": [], "resources": {}, "command": None}
            ),
            workload(container={"env": [{"name": "A"}]}),
        ),
        (service({"port": 80}), service({"port": 80, "protocol": "TCP"})),
        (secret(key="a"), manifest("v1", "Secret", data={"key": "YQ=="})),
        (
            workload(replicas=1, annotations={PREFIX + "leave-to-others": "spec.replicas"}),
            workload(replicas=2, annotations={PREFIX + "leave-to-others": "spec.replicas"}),
        ),
    ],
)
def test_another_spelling_is_no_difference(repo, before, after):
    preview = repo.compare([before], [after])
    assert (preview.exit_code, preview.changes) == (0, [])


@pytest.mark.parametrize(
    ("before", "after", "field"),
    [
        (config_map(cpu="1000m"), config_map(cpu="1"), "data.cpu"),
        (config_map(a="1"), config_map(a="1", value=""), "data.value"),
        (workload(replicas=None), workload(replicas=0), "spec.replicas"),
        (
            service({"port": 53}),
            service({"port": 53}, {"port": 53, "protocol": "UDP"}),
            "spec.ports[port=53,protocol=UDP]",
        ),
        (workload(), workload(container=NEW_IMAGE), "spec.template.spec.containers[name=app].image"),
        (
            workload(container={"env": [{"name": "A"}, {"name": "B"}]}),
            workload(container={"env": [{"name": "B"}, {"name": "A"}]}),
            "spec.template.spec.containers[name=app].env",
        ),
        (
            manifest("policy/v1", "PodDisruptionBudget", spec={"minAvailable": 1}),
            manifest("policy/v1", "PodDisruptionBudget", spec={"minAvailable": 1, "selector": {}}),
            "spec.selector",
        ),
        (
            manifest("a.test/v1", "Thing", spec={"on": 1}),
            manifest("a.test/v1", "Thing", spec={"on": True}),
            "spec.on",
        ),
    ],
)
def test_a_real_difference_is_named_by_its_keys(repo, before, after, field):
    preview = repo.compare([before], [after])
    assert preview.fields == [field]
    assert preview.records[0]["patch"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            [workload(replicas=2)],
            [workload(replicas=2, container=NEW_IMAGE)],
            ["restart: the pods of Deployment/child will restart"],
        ),
        ([workload()], [workload(container=NEW_IMAGE)], []),
        ([job("a", annotations={PREFIX + "run-once": "true"})], [], []),
        ([workload(replicas=2)], [workload(replicas=3)], []),
        ([workload(replicas=2)], [workload()], ["restart: all pods of Deployment/child will stop"]),
        (
            [claim()],
            [],
            [
                "data-at-risk: deleting PersistentVolumeClaim/child",
                "delete: PersistentVolumeClaim/child will be deleted",
            ],
        ),
        (
            [claim({PREFIX + "keep": "true"})],
            [],
            ["note: PersistentVolumeClaim/child is no longer rendered, and is kept"],
        ),
        (
            [workload("StatefulSet", replicas=3, **DELETES_CLAIMS)],
            [workload("StatefulSet", replicas=2, **DELETES_CLAIMS)],
            ["data-at-risk: scaling StatefulSet/child down"],
        ),
        (
            [claim()],
            [claim(storageClassName="")],
            ["refused: PersistentVolumeClaim/child: spec.storageClassName cannot change"],
        ),
        (
            [job("a")],
            [job("b")],
            ["refused: Job/child: spec.template.spec.containers[name=job].command cannot change"],
        ),
        (
            [job("a")],
            [job("b", annotations={PREFIX + "recreate": "true"})],
            ["recreate: Job/child will be deleted and created again"],
        ),
        (
            [],
            [manifest("rbac.authorization.k8s.io/v1", "Role", rules=[])],
            ["permission: the reconciler must itself have all that Role/child grants"],
        ),
    ],
)
def test_what_a_reviewer_must_not_miss(repo, before, after, expected):
    found = repo.compare(before, after).consequences
    assert [text[: len(start)] for text, start in zip(found, expected, strict=True)] == expected


def test_what_the_driver_will_refuse_is_shown_and_is_no_change(repo):
    repo.commit({"etcd.json": etcd_cluster(version="3.5.16")})
    repo.write({"etcd.json": etcd_cluster(version="3.7.1")})
    preview = Preview(cli("diff", "etcd.json", "--base=main", "--format=json"))
    assert (preview.exit_code, preview.changes) == (1, [])
    assert preview.consequences == [
        "refused: spec.version: etcd upgrades one minor version at a time: go from 3.5.16 to 3.6 first"
    ]


def schema(required=(), **field):
    return {"type": "object", "required": list(required), "properties": {"a": {"type": "string"} | field}}


def test_a_transition_rule_is_checked_against_the_base(repo):
    repo.write_pack(
        "",
        schema=schema(**{"x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is fixed"}]}),
    )
    repo.commit({"apps/one.json": sample({"a": "1"})})
    repo.write({"apps/one.json": sample({"a": "2"})})
    assert repo.preview().consequences == [
        "refused: the API server will not accept apps/one.json:8: spec.a: is fixed"
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (schema(), {"type": "object"}, "spec.a is removed, and its stored values are dropped"),
        (schema(), schema(type="integer"), "spec.a changes type from string to integer"),
        (schema(), schema(["a"]), "spec now requires a"),
        (schema(enum=["x", "y"]), schema(enum=["x", "z"]), 'spec.a no longer allows "y"'),
        (schema(maxLength=9), schema(maxLength=5), "spec.a now has maxLength 5"),
        (schema(), schema(pattern="^a"), 'spec.a now has pattern "^a"'),
        (
            schema(),
            schema(**{"x-kubernetes-validations": [{"rule": "self != ''"}]}),
            "spec.a has a new rule: self != ''",
        ),
        (schema(maxLength=5, enum=["x"]), schema(maxLength=9, description="wider"), None),
        (schema(type="integer"), schema(type="number"), None),
        (schema(), schema(["a"], default="x"), None),
    ],
)
def test_breaking_schema_changes(repo, before, after, expected):
    repo.write_pack("", schema=before)
    repo.commit({"apps/none.yaml": ""})
    repo.write_pack("", schema=after)
    breaking = [item for item in repo.preview().consequences if not item.startswith("note")]
    assert breaking == ([f"breaking-schema: Sample: {expected}"] if expected else [])


def test_new_permissions_are_reported(repo):
    repo.write_pack("")
    repo.commit({"apps/none.yaml": ""})
    repo.write_pack("", owns=["v1/ConfigMap", "apps/v1/Deployment"])
    preview = repo.preview()
    assert preview.consequences == [
        "permission: the reconciler now needs list on Event",
        "permission: the reconciler now needs list on Pod",
        "permission: the reconciler now needs get, list, watch, create, patch, delete on Deployment.apps",
    ]
    assert preview.exit_code == 1


def test_a_resource_that_loses_its_pack_is_not_shown_as_deleted(repo):
    repo.compare([config_map()], [config_map()])
    repo.write_pack(kind="Other", resource={"group": "other.example.org"})
    preview = repo.preview()
    assert preview.changes == []
    assert preview.consequences[0].startswith("breaking-schema: Sample has no pack any more")


@pytest.mark.parametrize(
    ("template", "is_an_error"),
    [
        ("count: {{ spec.objects | length }}", False),
        ("count: {{ live('ConfigMap', 'child').metadata.resourceVersion.split('.') | length }}", False),
        ("count: {{ spec.objects.misspelt + 1 }}", True),
        ("count: many", True),
    ],
)
def test_a_status_template_that_fails_is_an_error_unless_only_a_cluster_can_tell(repo, template, is_an_error):
    status = {"type": "object", "properties": {"count": {"type": "integer"}}}
    repo.compare([config_map()], [config_map()], statusSchema=status)
    repo.write({"pack/_status.yaml.j2": template})
    preview = repo.preview()
    assert preview.exit_code == (2 if is_an_error else 0)
    assert ["_status.yaml.j2:1: " in item for item in preview.consequences] == [True] * is_an_error
