"""Examples that give live objects and a time."""

import json

import yaml

from tests.support.objects import config_map
from tests.support.packs import cli, sample, write_pack

STAGE = {"apiVersion": "template-reconciler.dev/v1alpha1", "kind": "Stage"}
STATUS = {"type": "object", "properties": {"text": {"type": "string"}}}


def golden(folder, template, status, *documents, **options):
    files = {"_status.yaml.j2": status, "examples/one.yaml": "\n---\n".join(map(json.dumps, documents))}
    pack = write_pack(folder, template, files, statusSchema=STATUS, **options)
    result = cli("test", pack, "--update")
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all((folder / "examples/one.golden.yaml").read_text()))


def test_a_live_object_may_be_of_another_kind_in_the_packs_own_group(tmp_path):
    child = {"apiVersion": "tests.example.com/v1", "kind": "Inner", "metadata": {"name": "inner"}}
    *_, outcome = golden(
        tmp_path,
        json.dumps(child, indent=1),
        'text: {{ live("Inner", "inner", namespace).status.url if windows.night }}',
        STAGE | {"at": "2030-01-01T20:00Z"},
        sample(),
        child | {"status": {"url": "given"}},
        owns=["tests.example.com/v1/Inner"],
        windows={"night": {"start": "0 19 * * *", "duration": "13h"}},
    )
    assert outcome["status"] == {"text": "given"}


def test_objects_of_one_name_are_told_apart_by_their_namespaces(tmp_path):
    def placed(namespace):
        return config_map(key=namespace) | {"metadata": {"name": "child", "namespace": namespace}}

    objects = [placed("a"), placed("b")]
    *_, outcome = golden(
        tmp_path,
        "\n---\n".join(json.dumps(item, indent=1) for item in objects),
        'text: {{ live("ConfigMap", "child", "a").data.key }}',
        STAGE,
        sample(),
        *objects,
        resource={"scope": "Cluster"},
    )
    assert outcome["status"] == {"text": "a"}
