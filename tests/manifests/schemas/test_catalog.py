import json
from random import Random

import pytest

from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests.schemas.catalog import BUILTIN_FILE, Catalog
from scripts.builtin_schemas import generate
from tests.support import generators
from tests.support.objects import GADGET_CRD, config_map, gadget, manifest, service, workload
from tests.support.packs import cli, sample, write_pack

POD = "spec.template.spec.containers[0]"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (workload(replicsa=1), 'spec.replicsa: unknown field; did you mean "replicas"?'),
        (workload(replicas="1"), "spec.replicas: must be an integer, not a string: remove the quotes"),
        (config_map(port=80), "data.port: must be a string, not an integer: quote it"),
        (
            workload(container={"env": [{"name": "A"}, {"name": "A"}]}),
            f"{POD}.env[1]: has the same name as item 0",
        ),
        (
            service({"port": 80}, {"port": 80, "protocol": "TCP"}),
            "spec.ports[1]: has the same port and protocol as item 0",
        ),
        (
            workload(container={"resources": {"limits": {"memory": "1GB"}}}),
            f"{POD}.resources.limits.memory: must be a quantity",
        ),
        (manifest("v1", "Secret", data={"a": "plain text"}), "data.a: must be base64 text"),
        (
            manifest("a.test/v1", "Unknown", annotations={"a": True}, spec=1),
            "metadata.annotations.a: must be a string",
        ),
    ],
)
def test_a_mistake_is_found_without_a_cluster(value, expected):
    (problem,) = Catalog().check(value)
    assert str(problem).startswith(expected)


def test_valid_objects_pass():
    catalog = Catalog()
    catalog.add_crd(GADGET_CRD)
    random = Random(0)
    for value in [GADGET_CRD, *(generators.generate(kind, random) for kind in generators.KINDS * 20)]:
        assert list(catalog.check(value)) == []


def test_render_names_the_template_line_and_takes_crds(tmp_path):
    pack = write_pack(
        tmp_path / "pack",
        "apiVersion: others.example.com/v1\nkind: Gadget\nmetadata: {name: a}\nspec:\n  mdoe: x\n",
        owns=["others.example.com/v1/Gadget"],
    )
    (tmp_path / "crd.json").write_text(json.dumps(GADGET_CRD))
    command = ["render", "-", "--packs", pack, "--crds", tmp_path / "crd.json"]
    assert (
        'main.yaml.j2:5: spec.mdoe: unknown field; did you mean "mode"? (for Sample default/one)'
        in cli(*command, stdin=json.dumps(sample())).stderr
    )
    assert cli(*command, "--no-check", stdin=json.dumps(sample())).exit_code == 0
    (tmp_path / "crd.json").write_text(json.dumps(gadget()))
    assert "has no CustomResourceDefinition" in cli(*command).stderr


async def test_the_shipped_schemas_are_those_of_the_test_cluster(testbed):
    async with connect(Credentials(testbed.kubeconfig)) as client:
        assert await generate(client.transport) == BUILTIN_FILE.read_text()
