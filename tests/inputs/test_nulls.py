import json

from tests.support.loop import install_crds
from tests.support.packs import cli, sample, write_pack

TEXT = {"type": "string"}
FIELDS = {
    "text": TEXT,
    "defaulted": TEXT | {"default": "a"},
    "nullable": TEXT | {"nullable": True},
    "port": {"x-kubernetes-int-or-string": True},
    "anything": {"x-kubernetes-preserve-unknown-fields": True},
    "open": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    "map": {"type": "object", "additionalProperties": TEXT},
    "list": {"type": "array", "items": {"type": "object", "properties": {"a": TEXT}}},
}
SPECS = [
    *({name: None} for name in FIELDS),
    *({"open": {"a": None}}, {"map": {"a": None}}, {"list": [{"a": None}]}, None),
]


def test_render_warns_of_exactly_the_nulls_that_server_side_apply_refuses(kube, tmp_path):
    pack = write_pack(tmp_path, "", kind="Nulled", schema={"type": "object", "properties": FIELDS})
    install_crds(kube, pack)
    verdicts = set()
    for spec in SPECS:
        text = json.dumps(sample(kind="Nulled") | {"spec": spec})
        response = kube.request(
            "PATCH",
            kube.path("Nulled", "one"),
            data=text,
            params={"fieldManager": "tests", "dryRun": "All"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        result = cli("render", "-", "--packs", pack, stdin=text)
        assert (result.exit_code, "is null, which server-side" in result.stderr) == (0, not response.ok), spec
        verdicts.add(response.status_code)
    assert verdicts == {201, 422}
