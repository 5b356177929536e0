"""A Secret's value appears in no preview, log, event or status, also when the Secret is invalid."""

import base64
import json

import pytest

from reconciler.manifests.secrets import Redactor
from reconciler.plan.changes import Verb, record
from tests.support.objects import config_map, manifest, secret, workload
from tests.support.packs import cli, sample, write_pack
from tests.support.waiting import eventually

OLD, NEW, BY_HAND, NUMBER, SHORT = "canary-old-value", "canary-new-value", "canary-by-hand", 918273645, "Zq7"
FORMATS = ("text", "markdown", "json")


def encoded(text):
    return base64.b64encode(str(text).encode()).decode()


def assert_no_canary(text):
    assert text
    assert not [
        form
        for value in (OLD, NEW, BY_HAND, NUMBER, SHORT)
        for form in (str(value), encoded(value))
        if form in text
    ]


def with_copy(value):
    """Other objects may hold the value too."""
    return [
        secret(key=value, short=SHORT),
        workload(container={"env": [{"name": "URL", "value": f"db://me:{value}@host"}]}),
    ]


INVALID = [
    secret(key=NUMBER),
    secret(key={"nested": SHORT}),
    manifest("v1", "Secret", stringData=SHORT),
    manifest("v1", "Secret", data={"key": NEW}),
    manifest("v1", "Secret", strinData={"key": SHORT}),
    secret(**{".dockerconfigjson": NEW}) | {"type": "kubernetes.io/dockerconfigjson"},
    secret(**{"bad key": SHORT}),
]


def test_a_changed_value_is_shown_as_changed(repo):
    preview = repo.compare(with_copy(OLD), with_copy(NEW))
    assert [
        (field["before"], field["after"]) for change in preview.records for field in change["fields"]
    ] == [
        ("(hidden)", "(hidden, changed)"),
        ("db://me:(hidden)@host", "db://me:(hidden, changed)@host"),
    ]


@pytest.mark.parametrize(
    "after", [with_copy(NEW), [], [secret("other", key=NEW)], *([item] for item in INVALID)]
)
@pytest.mark.parametrize("check", ["--check", "--no-check"])
def test_offline(repo, after, check):
    repo.compare(with_copy(OLD), after)
    assert_no_canary("".join(repo.diff("apps", check, format_=format_).output for format_ in FORMATS))


def test_in_a_cluster(kube, operate):
    operator = operate(*with_copy(OLD))
    flags = ["--packs", operator.pack, *kube.flags]
    operator.wait_for()
    seen = []

    def look(objects):
        file = json.dumps(sample({"objects": objects}))
        seen.extend(
            cli("diff", "-", "--live", "--no-check", f"--format={format_}", *flags, stdin=file).output
            for format_ in FORMATS
        )
        operator.render(*objects)
        eventually(lambda: kube.condition("Sample", "one"))
        seen.extend(
            [json.dumps(kube.get("Sample", "one")["status"]), cli("tree", "sample/one", *flags).output]
        )

    # Client-side apply also copies the value into an annotation.
    kube.kubectl("apply", "-f-", stdin=json.dumps(secret(key=BY_HAND, added=SHORT)))
    eventually(lambda: kube.get("Secret", "child")["data"] == {"key": encoded(OLD), "short": encoded(SHORT)})
    look(with_copy(NEW))
    for invalid in INVALID:
        look([invalid])
        assert kube.condition("Sample", "one", "Stalled")["status"] == "True", invalid
    look([])
    operator.loop.stop()
    assert "(hidden, changed)" in operator.loop.log
    assert_no_canary("".join([*seen, operator.loop.log, json.dumps(kube.events())]))


def test_a_copy_of_a_value_that_no_secret_holds_any_more_is_hidden_too():
    stale, (current, wanted) = with_copy(OLD)[1], with_copy(NEW)
    assert_no_canary(repr(record(Verb.UPDATE, stale, wanted, Redactor([current]))))


READS = {"db": {"apiVersion": "v1", "kind": "Secret", "nameFrom": "spec.secret"}}
DERIVING = """
{% set password = reads.db.data.key | b64decode if reads.db else "" %}
apiVersion: v1
kind: ConfigMap
metadata: {name: child}
{% if password %}
data:
  a: {{ password | upper }}
  b: {{ ("user:" ~ password) | b64encode }}
  c: {{ password.replace("-", "%2D") }}
  d: {{ password }}
{% endif %}
"""


def test_what_filters_make_of_a_read_value_is_hidden(repo):
    repo.write_pack(DERIVING, reads=READS)
    repo.commit({"apps/one.json": sample(), "apps/db.json": secret("db", key=NEW)})
    repo.write({"apps/one.json": sample({"secret": "db"})})
    assert repo.preview().records[0]["after"]["data"] == dict.fromkeys("abcd", "(hidden)")


@pytest.mark.parametrize(
    "expression",
    [
        "key[:-3]",
        "key | truncate(25, true)",
        '{"key": key} | toyaml',
        '{"key": key} | urlencode',
        '(user ~ "\\n" ~ key) | indent(2)',
        '(user ~ ":" ~ key) | urlencode',
    ],
)
def test_also_when_cut_or_in_a_map_or_beside_a_value_that_stays_as_it_is(repo, expression):
    template = "{% set user, key = [reads.db.data.user, reads.db.data.key] | map('b64decode') %}\n"
    template += "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: child}\ndata:\n"
    template += f"  a: {{{{ {expression} }}}}\n  b: {{{{ [key, 'in the open'] | last }}}}\n"
    repo.write_pack(template, reads=READS)
    repo.commit({"apps/db.json": secret("db", user="administrator", key=f"{OLD}\n{NEW}\n")})
    repo.write({"apps/one.json": sample({"secret": "db"})})
    assert repo.preview().records[0]["after"]["data"] == {"a": "(hidden)", "b": "in the open"}


def test_tree_hides_what_a_parent_has_passed_down(kube, start_loop, tmp_path):
    template = """
{% if reads.db %}
apiVersion: tests.example.com/v1
kind: Sample
metadata: {name: inner}
spec: {text: {{ reads.db.data.key | b64decode }}}
{% else %}
apiVersion: v1
kind: ConfigMap
metadata: {name: child}
data: {text: {{ spec.text }}}
{% endif %}
"""
    pack = write_pack(
        tmp_path / "pack", template, reads=READS, owns=["v1/ConfigMap", "tests.example.com/v1/Sample"]
    )
    loop = start_loop(pack)
    kube.create(secret("db", key=NEW))
    kube.create(sample({"secret": "db"}))
    kube.wait_for("Sample", "one")
    loop.stop()
    kube.patch("ConfigMap", "child", {"data": {"text": "drifted"}})
    tree = cli("tree", "sample/one", "--packs", pack, *kube.flags).output
    assert "to be updated: data.text" in tree
    assert_no_canary(tree)


def test_a_value_stays_hidden_when_its_read_is_dropped(kube, start_loop, tmp_path):
    pack = write_pack(tmp_path / "pack", DERIVING, reads=READS)
    loop = start_loop(pack)
    kube.create(secret("db", key=NEW))
    kube.kubectl("apply", "-f-", stdin=json.dumps(sample({"secret": "db"})))
    kube.wait_for("Sample", "one")
    flags = ["--packs", pack, *kube.flags]
    preview = cli("diff", "-", "--live", *flags, stdin=json.dumps(sample())).output
    kube.kubectl("apply", "-f-", stdin=json.dumps(sample()))
    kube.wait_for("Sample", "one")
    assert "@@ data" in preview
    assert_no_canary(preview + loop.log)
    assert NEW.upper() not in preview


def test_swapping_two_hidden_values_is_a_change():
    before, after = config_map(a=OLD, b=NEW), config_map(a=NEW, b=OLD)
    change = record(Verb.UPDATE, before, after, Redactor([secret(one=OLD, two=NEW)]))
    assert [(field.before, field.after) for field in change.fields] == [("(hidden)", "(hidden, changed)")] * 2
