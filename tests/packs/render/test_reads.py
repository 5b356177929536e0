"""What a pack may ask to read, who has to consent, and what that needs of RBAC. No cluster."""

import json

import pytest

from reconciler.manifests.problems import InputError
from tests.support.packs import cli, make_pack, sample, write_pack

READABLE_BY = "template-reconciler.dev/readable-by"
MAP = {"apiVersion": "v1", "kind": "ConfigMap"}
FROM_SPEC = MAP | {"nameFrom": "spec.name", "namespaceFrom": "spec.namespace"}
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: out, namespace: team}\n"
SHOW = HEAD + "data: {x: {{ reads.it.data.x }}}"
CLUSTER = {"resource": {"scope": "Cluster"}}


def source(name, namespace="team", readers=None, **labels):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    metadata |= {"annotations": {READABLE_BY: readers}} if readers is not None else {}
    return MAP | {"metadata": metadata, "data": {"x": f"{namespace}/{name}"}}


@pytest.fixture
def read(tmp_path):
    def run(rule, *objects, spec=None, template=SHOW, **options):
        pack = write_pack(tmp_path, template, reads={"it": rule}, **options)
        files = "".join(map(json.dumps, [sample(spec), *objects]))
        result = cli("render", "-", "-n", "team", "-o", "json", "--packs", pack, stdin=files)
        return result.stderr if result.exit_code else json.loads(result.stdout)["items"][0]["data"]["x"]

    return run


@pytest.mark.parametrize(
    ("rule", "options", "reader"),
    [
        (FROM_SPEC, {}, "team"),
        (MAP | {"name": "one", "namespaceFrom": "spec.namespace"}, {}, "team"),
        (MAP | {"nameFrom": "spec.name", "namespace": "other"}, {}, "team"),
        (MAP | {"name": "{name}", "namespace": "other"}, {}, "team"),
        (FROM_SPEC, CLUSTER, "Sample/one"),
    ],
)
def test_an_object_that_the_resource_chooses_must_consent(read, rule, options, reader):
    def result(readers):
        return read(
            rule, source("one", "other", readers), spec={"name": "one", "namespace": "other"}, **options
        )

    assert result(reader) == result(f"a, {reader},b") == "other/one"
    for readers in (None, "", "*", f"{reader}2", reader[:-1], "one"):
        assert f"ConfigMap/one in other to exist and to list {reader} in its annotation" in result(readers)


def test_literals_and_the_own_namespace_need_no_consent(read):
    assert read(MAP | {"name": "a", "namespace": "other"}, source("a", "other")) == "other/a"
    assert read(MAP | {"name": "a", "namespace": "other"}, source("a", "other"), **CLUSTER) == "other/a"
    assert read(MAP | {"name": "{name}-{namespace}"}, source("one-team")) == "team/one-team"
    for spec in ({"name": "a"}, {"name": "a", "namespace": "team"}):
        assert read(FROM_SPEC, source("a"), spec=spec) == "team/a"


def test_a_cluster_scoped_object(read):
    namespace = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "team", "labels": {"tier": "gold"}},
    }
    rule = {"apiVersion": "v1", "kind": "Namespace", "name": "{namespace}"}
    assert read(rule, namespace, template=HEAD + "data: {x: {{ reads.it.metadata.labels.tier }}}") == "gold"


LISTED = HEAD + "data: {x: {{ reads.it | map(attribute='data.x') | join(' ') }}}"


def test_each_name_in_a_list_has_its_own_namespace(read):
    rule = MAP | {"nameFrom": "spec.refs[*].name", "namespaceFrom": "spec.refs[*].namespace"}
    spec = {"refs": [{"name": "a"}, {"name": "a", "namespace": "other"}]}
    assert (
        read(rule, source("a", "other", "team"), source("a"), spec=spec, template=LISTED) == "team/a other/a"
    )


def test_a_selector_gives_a_sorted_list_up_to_its_limit(read):
    rule = MAP | {"selector": {"scrape": "{name}"}, "limit": 2}
    objects = [source("b", scrape="one"), source("a", scrape="one"), source("c", scrape="two")]
    objects += [source("d", "other", "team", scrape="one"), source("e", "other", scrape="one")]
    assert read(rule, *objects, template=LISTED) == "team/a team/b"
    assert read(rule | {"namespace": "other"}, *objects, template=LISTED) == "other/d"
    message = read(rule | {"limit": 1}, *objects, template=LISTED)
    assert "more than 1 of ConfigMap with scrape=one: label fewer, or raise reads.it.limit" in message


@pytest.mark.parametrize("namespace", ["../kube-system", "A", 5])
def test_the_spec_must_name_a_namespace(read, namespace):
    assert "spec.namespace: must give the namespace" in read(
        FROM_SPEC, spec={"name": "a", "namespace": namespace}
    )


@pytest.mark.parametrize(
    ("rule", "options", "words"),
    [
        (MAP | {"name": "{spec.name}"}, {}, "reads.it.name: only {name} and {namespace} can be filled in"),
        (MAP | {"name": "a"}, CLUSTER, "reads.it: the resource has no namespace: add namespace"),
        (FROM_SPEC | {"namespace": "a"}, {}, "give either namespace or namespaceFrom"),
        (FROM_SPEC | {"namespaceFrom": "spec.all[*].ns"}, {}, "must be in the same list item as nameFrom"),
        (FROM_SPEC | {"kind": "Node"}, {}, "Node has no namespace: remove it"),
        (MAP | {"selector": {"a": "b,c=d"}}, {}, "reads.it.selector.a: must be a label"),
        (MAP | {"selector": {}}, {}, "reads.it.selector"),
        (MAP | {"name": "a", "limit": 3}, {}, "is only for a selector"),
    ],
)
def test_mistakes_in_a_read(rule, options, words):
    with pytest.raises(InputError) as caught:
        make_pack(reads={"it": rule}, **options)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("template", "is_a_guess"),
    [
        ("{{ reads.it.data.x | b64encode }}", False),
        ("{{ 'a' if reads.it else 'b' }}", False),
        ("{{ 'a' if reads.it.data.x else 'b' }}", True),
        ("{{ 'a' if reads.it.data.x == 'on' else 'b' }}", True),
        ("'{% for key in reads.it.data %}{{ key }}{% endfor %}'", True),
        ("'{% for key, value in reads.it.data.items() %}{{ key }}{% endfor %}'", True),
    ],
)
def test_branching_on_a_read_that_the_input_lacks_warns(tmp_path, template, is_a_guess):
    pack = write_pack(tmp_path, HEAD + f"data:\n  x: {template}\n", reads={"it": MAP | {"name": "a"}})
    result = cli("render", "-", "-n", "team", "--packs", pack, stdin=json.dumps(sample()))
    assert (result.exit_code, "so its output is a guess" in result.stderr) == (0, is_a_guess)


def test_lint_points_a_read_of_an_own_object_to_live(tmp_path):
    files = {"examples/one.yaml": json.dumps(sample(namespace="team"))}
    result = cli("lint", write_pack(tmp_path, SHOW, files, reads={"it": MAP | {"name": "out"}}))
    assert result.exit_code != 0
    assert 'remove that read, and use live("ConfigMap", "out")' in result.stderr


def secret_rules(tmp_path, rule, *flags):
    pack = write_pack(tmp_path, reads={"it": {"apiVersion": "v1", "kind": "Secret"} | rule})
    roles = json.loads(cli("rbac", "--packs", pack, "-o", "json", *flags).stdout)["items"]
    return [
        (role["metadata"].get("namespace"), rule.get("resourceNames"), rule["verbs"])
        for role in roles
        for rule in role.get("rules", ())
        if "secrets" in rule["resources"]
    ]


@pytest.mark.parametrize(
    ("rule", "flags", "namespace", "names"),
    [
        ({"name": "pull", "namespace": "platform"}, [], "platform", ["pull"]),
        ({"name": "pull", "namespace": "platform"}, ["-n", "team"], "platform", ["pull"]),
        ({"nameFrom": "spec.a", "namespace": "platform"}, [], "platform", None),
        ({"name": "pull"}, ["-n", "team"], "team", ["pull"]),
        ({"name": "pull", "namespaceFrom": "spec.a"}, [], None, ["pull"]),
        ({"selector": {"a": "b"}}, ["-n", "team"], "team", None),
    ],
)
def test_rbac_is_as_narrow_as_the_literals_allow(tmp_path, rule, flags, namespace, names):
    assert secret_rules(tmp_path, rule, *flags) == [(namespace, names, ["get", "list", "watch"])]
