import json
import subprocess

import pytest

from reconciler.packs.install.crd import build_crd
from reconciler.packs.install.crd_update import lacks_fields, updated_spec
from tests.support.objects import claim
from tests.support.packs import cli, make_pack, render_spec

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def obj(**fields):
    return {"type": "object", "properties": fields}


def spec_of(field, version="v1"):
    return build_crd(make_pack(schema=obj(field=field), resource={"version": version}))["spec"]


def field_in(spec):
    return spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["field"]


OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
MAP = {"type": "object", "additionalProperties": TEXT}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (obj(a=TEXT) | {"required": ["a"]}, obj(b=TEXT), obj(a=TEXT, b=TEXT)),
        (TEXT | {"maxLength": 1}, TEXT, TEXT),
        (
            {"type": "array", "items": obj(a=TEXT)},
            {"type": "array", "items": obj(b=NUMBER)},
            {"type": "array", "items": obj(a=TEXT, b=NUMBER)},
        ),
        (obj(a=TEXT), TEXT, obj(a=TEXT)),
        (MAP, obj(a=TEXT), MAP),
        (OPEN, obj(a=TEXT), OPEN | obj(a=TEXT)),
    ],
)
def test_no_stored_value_loses_its_field(old, new, expected):
    updated = updated_spec(spec_of(old), spec_of(new))
    assert field_in(updated) == expected
    assert not lacks_fields(updated, spec_of(new))
    assert updated_spec(updated, spec_of(new)) == updated


def test_an_earlier_version_stays_served():
    assert lacks_fields(spec_of(obj(a=TEXT)), spec_of(obj(b=TEXT)))
    updated = updated_spec(spec_of(obj(a=TEXT)), spec_of(obj(b=TEXT), "v2"))
    assert [(item["name"], item["served"], item["storage"]) for item in updated["versions"]] == [
        ("v2", True, True),
        ("v1", True, False),
    ]
    assert field_in(updated) == obj(a=TEXT, b=TEXT)


def test_crds_and_kept_objects_tell_argo_cd_and_flux_not_to_prune():
    kept = claim() | {"metadata": {"name": "a", "annotations": {"template-reconciler.dev/keep": "true"}}}
    pack = make_pack(owns=["v1/PersistentVolumeClaim"])
    for item in (build_crd(pack), *render_spec(pack, {"objects": [kept]})):
        assert (
            item["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
        )
        assert item["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


@pytest.mark.parametrize(
    ("observed", "true", "expected"),
    [
        (-1, [], "Progressing"),
        (1, ["Ready"], "Progressing"),
        (2, ["Ready"], "Healthy"),
        (2, ["Reconciling"], "Progressing"),
        (2, ["Stalled"], "Degraded"),
        (2, ["Ready", "Paused"], "Suspended"),
    ],
)
def test_argo_cds_health_check_in_lua(clients, observed, true, expected):
    checks = json.loads(cli("crd", "--argocd", "-o", "json").stdout)["data"]
    script = checks["resource.customizations.health.etcd.template-reconciler.dev_EtcdCluster"]
    conditions = ", ".join(f'{{type="{type_}", status="True"}}' for type_ in true)
    status = f"{{observedGeneration={observed}, conditions={{{conditions}}}}}"
    resource = f"{{metadata={{generation=2}}, status={status}}}"
    program = f"obj = {resource}\nprint((function() {script} end)().status)"
    assert (
        subprocess.run(["lua", "-"], input=program, text=True, capture_output=True).stdout.strip() == expected
    )
