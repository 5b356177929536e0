"""Each case is checked offline, and then against the real API server's verdict."""

import pytest

from reconciler.manifests.schemas.cel import check_rules
from reconciler.packs.install.crd import build_crd
from reconciler.packs.resources import admit
from tests.support.packs import make_pack, sample

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "x-kubernetes-validations": [
        {
            "rule": "!has(self.low) || self.low <= self.size",
            "messageExpression": "self.size == 3 ? 'at most 3' : 'too high'",
            "fieldPath": ".low",
        },
        {"rule": "!has(self.my__dash__name) || self.my__dash__name.split('-').size() == 2"},
    ],
    "properties": {
        "size": {"type": "integer", "minimum": 1, "maximum": 9, "default": 3},
        "low": {"type": "integer"},
        "even": {"type": "integer", "multipleOf": 2},
        "ratio": {
            "type": "number",
            "minimum": 0,
            "exclusiveMinimum": True,
            "x-kubernetes-validations": [{"rule": "self + 1.0 < 10.0"}],
        },
        "small": {"type": "integer", "format": "int32"},
        "mode": {"type": "string", "enum": ["fast", "safe"]},
        "my-name": {"type": "string", "pattern": r"^[a-z-]+$", "minLength": 2, "maxLength": 5},
        "port": {"x-kubernetes-int-or-string": True},
        "enabled": {"type": "boolean"},
        "when": {"type": "string", "format": "date-time"},
        "address": {"type": "string", "format": "ipv4"},
        "maybe": {"type": "string", "nullable": True, "default": "x"},
        "labels": {"type": "object", "additionalProperties": TEXT, "maxProperties": 2},
        "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "tags": {"type": "array", "items": TEXT, "x-kubernetes-list-type": "set", "minItems": 1},
        "nested": {"type": "object", "default": {}, "properties": {"deep": TEXT | {"default": "d"}}},
        "source": {
            "type": "object",
            "properties": {"a": TEXT, "b": TEXT},
            "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
        },
        "ports": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["port", "protocol"],
            "items": {
                "type": "object",
                "required": ["port"],
                "properties": {"port": {"type": "integer"}, "protocol": TEXT | {"default": "TCP"}},
            },
        },
    },
}
PACK = make_pack(kind="Checked", schema=SCHEMA)
VALID = [
    {},
    {"size": None, "mode": None, "maybe": None, "nested": None},
    {"ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}], "port": "http", "ratio": 2},
    {"extra": {"any": [1, {"thing": None}]}, "labels": {"a": "b"}, "my-name": "a-b", "low": 3},
    {"when": "2030-01-31T12:00:00Z", "address": "192.0.2.1", "source": {"a": "x"}, "ratio": 0.75},
]
INVALID = [
    ({"sise": 1}, 'spec.sise: unknown field; did you mean "size"?'),
    ({"nested": {"x": 1}}, "spec.nested.x: unknown field; known fields: deep"),
    ({"size": "3"}, "spec.size: must be an integer, not a string: remove the quotes"),
    ({"size": True}, "spec.size: must be an integer, not a boolean"),
    ({"size": 1.5}, "spec.size: must be an integer, not a number"),
    ({"size": 0}, "spec.size: must be at least 1"),
    ({"size": 10}, "spec.size: must be at most 9"),
    ({"ratio": 0}, "spec.ratio: must be more than 0"),
    ({"even": 3}, "spec.even: must be a multiple of 2"),
    ({"ratio": 9}, "spec.ratio: must satisfy self + 1.0 < 10.0"),
    ({"small": 2**63}, "spec.small: must fit in 64 bits"),
    ({"mode": "Safe"}, 'spec.mode: must be one of "fast", "safe"; did you mean "safe"?'),
    ({"mode": False}, "spec.mode: must be a string, not a boolean: quote it"),
    ({"my-name": "a-b\n"}, "spec.my-name: must match ^[a-z-]+$"),
    ({"my-name": "aaa-bb"}, "spec.my-name: must have at most 5 characters"),
    (
        {"my-name": "ab"},
        "spec: must satisfy !has(self.my__dash__name) || self.my__dash__name.split('-').size() == 2",
    ),
    ({"low": 4}, "spec.low: at most 3"),
    ({"port": [80]}, "spec.port: must be an integer or a string, not a list"),
    ({"when": "tomorrow"}, "spec.when: must be a time such as 2030-01-31T12:00:00Z"),
    ({"address": "192.0.2"}, "spec.address: must be an IPv4 address"),
    ({"labels": {"a.b": 1}}, 'spec.labels["a.b"]: must be a string, not an integer: quote it'),
    ({"labels": {"a": "", "b": "", "c": ""}}, "spec.labels: must have at most 2 entries"),
    ({"tags": []}, "spec.tags: must not be empty"),
    ({"tags": ["a", None]}, "spec.tags[1]: must be a string, not null"),
    ({"tags": ["a", "a"]}, "spec.tags[1]: has the same value as item 0: change or remove one"),
    ({"ports": [{}]}, "spec.ports[0].port: is required: add it"),
    (
        {"ports": [{"port": 1}, {"port": 1, "protocol": "TCP"}]},
        "spec.ports[1]: has the same port and protocol as item 0: change or remove one",
    ),
    (
        {"source": {}},
        "spec.source: fits none of its alternatives (spec.source.a: is required: "
        "add it | spec.source.b: is required: add it)",
    ),
    (
        {"source": {"a": "", "b": ""}},
        'spec.source: must fit only one of [{"required": ["a"]}, {"required": ["b"]}]',
    ),
]


def problems(spec, pack=PACK):
    return list(map(str, admit(sample(spec, kind="Checked"), pack)[1]))


@pytest.mark.parametrize(("spec", "expected"), INVALID)
def test_a_mistake_is_named_with_its_remedy(spec, expected):
    assert problems(spec) == [expected]


def test_the_api_server_gives_the_same_verdicts_and_defaults(kube):
    kube.install(build_crd(PACK))
    without_spec = {key: value for key, value in sample(kind="Checked").items() if key != "spec"}
    for resource in [
        without_spec,
        *(sample(spec, kind="Checked") for spec in VALID + [spec for spec, _ in INVALID]),
    ]:
        response = kube.request(
            "POST", kube.path("Checked"), json=resource, params={"dryRun": "All", "fieldValidation": "Strict"}
        )
        ours, _ = admit(resource, PACK)
        assert (ours and ours.spec) == (response.json()["spec"] if response.ok else None), resource


def test_all_mistakes_come_together():
    assert len(problems({"size": 0, "low": 5, "sise": 1})) == 3


def with_rule(rule):
    field = TEXT | {"x-kubernetes-validations": [{"rule": rule, "message": "refused"}]}
    return make_pack(kind="Checked", schema={"type": "object", "properties": {"text": field}})


def test_a_rule_that_only_kubernetes_can_evaluate_is_a_warning():
    resource, (problem,) = admit(sample({"text": "1Gi"}, kind="Checked"), with_rule("isQuantity(self)"))
    assert resource
    assert (problem.is_warning, str(problem)) == (
        True,
        "spec.text: only the API server can check the rule isQuantity(self)",
    )


def test_a_transition_rule_needs_an_old_value():
    pack = with_rule("self == oldSelf")
    assert problems({"text": "b"}, pack) == []
    assert list(map(str, check_rules({"text": "b"}, pack.spec_schema, old={"text": "a"}))) == [
        "text: refused"
    ]


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"name": "Upper"}, "metadata.name: must be at most 253 lower-case"),
        ({"name": 5}, "metadata.name: must be a string, not an integer: quote it"),
        ({"name": "a", "namespace": "../x"}, "metadata.namespace: must be at most 63"),
        ({"name": "a", "lables": {}}, 'metadata.lables: unknown field; did you mean "labels"?'),
        ({"name": "a", "labels": {"a": "b c"}}, "metadata.labels.a: must be at most 63"),
        (
            {"name": "a", "annotations": {"template-reconciler.dev/paused": "yes"}},
            'must be "true" or "false"',
        ),
        ({"name": "a", "annotations": {"template-reconciler.dev/pause": "true"}}, 'did you mean "paused"?'),
        ({}, "metadata.name: is required"),
        (None, "metadata: is required"),
    ],
)
def test_metadata_is_checked(metadata, expected):
    resource, (problem,) = admit(sample(kind="Checked") | {"metadata": metadata}, PACK)
    assert resource is None
    assert expected in str(problem)
