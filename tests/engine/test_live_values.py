"""`live()` in the loop and in `diff --live`. A Gadget's status is the test's to give and to take."""

import json
import random

import pytest

from tests.support.objects import GADGET_CRD, config_map
from tests.support.packs import LIST_OBJECTS, cli, sample, write_pack
from tests.support.repo import Preview
from tests.support.waiting import eventually

OWNS = ["others.example.com/v1/Gadget", "v1/ConfigMap", "v1/Service", "v1/Secret"]
GADGET = """
apiVersion: others.example.com/v1
kind: Gadget
metadata: {name: db}
spec: {mode: {{ spec.mode | default("a") }}}
"""
ADDRESS = 'live("Gadget", "db").status.address'


def user(value, name="user", wave=0):
    metadata = f'{{name: {name}, annotations: {{template-reconciler.dev/wave: "{wave}"}}}}'
    return f"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}\ndata:\n  x: {value}\n"


def give(kube, name="db", **status):
    eventually(lambda: kube.get("Gadget", name))
    kube.patch("Gadget", name, {"status": status}, subresource="status")


class Wired:
    def __init__(self, kube, pack):
        self.kube, self.pack = kube, pack

    def wait_for(self, reason="Ready"):
        return self.kube.wait_for("Sample", "one", reason)["message"]

    def edit(self, **spec):
        self.kube.patch("Sample", "one", {"spec": spec})

    def value(self, name="user"):
        live = self.kube.get("ConfigMap", name)
        return live and live["data"]["x"]

    def preview(self, **spec):
        file = json.dumps(sample({"objects": []} | spec))
        return Preview(
            cli("diff", "-", "--live", "--format=json", "--packs", self.pack, *self.kube.flags, stdin=file)
        )


@pytest.fixture
def wire(kube, start_loop, tmp_path):
    """A resource that renders a Gadget, the objects in its spec, and a second template."""
    kube.install(GADGET_CRD)

    def start(template, objects=(), main=GADGET + LIST_OBJECTS, create=True, status=None, **options):
        files = {"user.yaml.j2": template} | ({"_status.yaml.j2": status} if status else {})
        pack = write_pack(tmp_path / "pack", main, files, owns=OWNS, **options)
        start_loop(pack)
        if create:
            kube.create(sample({"objects": list(objects)}))
        return Wired(kube, pack)

    return start


def test_an_object_waits_for_its_value_and_is_left_alone_when_that_goes(kube, wire):
    wired = wire(
        user(f'"{{{{ spec.text | default("") }}}}{{{{ {ADDRESS} }}}}"') + user("a", "other"),
        [config_map("old")],
    )
    # The pass that creates the Gadget also says that it takes its new values.
    eventually(
        lambda: wired.wait_for("WaitingForValue") == "ConfigMap/user waits for Gadget/db status.address"
    )
    assert (wired.value(), wired.value("other")) == (None, "a")
    give(kube, address="first")
    wired.wait_for()
    assert wired.value() == "first"

    audit = kube.audit()
    give(kube, unused="1")
    give(kube, address="second")
    eventually(lambda: wired.value() == "second")
    eventually(lambda: kube.events()[-1]["message"].startswith("Gadget/db changed: updated ConfigMap/user"))
    assert audit.object_writes() == ["patch configmaps/user"]

    kube.delete("Gadget", "db")
    wired.wait_for("WaitingForValue")
    wired.edit(text="at ", objects=[])
    assert "ConfigMap/old is left over" in wired.wait_for("WaitingForValue")
    assert wired.value() == "second"
    assert kube.get("ConfigMap", "old")
    give(kube, address="third")
    wired.wait_for()
    assert (wired.value(), kube.get("ConfigMap", "old")) == ("at third", None)


def test_going_on_without_a_value_is_ready_but_prunes_nothing(kube, wire):
    wired = wire(f"{{% if {ADDRESS} is known %}}\n{user('a')}{{% endif %}}")
    wired.wait_for()
    give(kube, address="first")
    eventually(wired.value)
    give(kube, address=None)
    assert wired.wait_for("WaitingForValue").startswith(
        "ConfigMap/user is left over, and is not pruned while Gadget/db status.address is not known"
    )
    assert wired.preview().changes == []
    kube.delete("ConfigMap", "user")
    wired.wait_for()


def test_a_later_wave_waits_for_a_held_template(kube, wire):
    later = config_map("app", {"template-reconciler.dev/wave": "2"})
    wired = wire(user(f"{{{{ {ADDRESS} | upper }}}}", wave=1), [later])
    give(kube, unused="1")
    eventually(lambda: "user.yaml.j2 wait for Gadget/db status.address" in wired.wait_for("WaitingForValue"))
    assert kube.get("ConfigMap", "app") is None
    give(kube, address="first")
    wired.wait_for()
    assert wired.value() == "FIRST"


def test_status_ends_with_why_the_value_is_missing(kube, wire):
    wired = wire(user(f"{{{{ {ADDRESS} }}}}"))
    give(kube, conditions=[{"type": "Ready", "status": "False", "message": "no capacity"}])
    kube.wait_for_message("Sample", "one", "waits for Gadget/db status.address; Gadget/db: no capacity")
    wired.wait_for("WaitingForValue")


def test_a_change_flows_through_in_one_write_each_as_the_preview_said(kube, wire):
    first = '"{{ spec.mode | default("a") }} {{ live("Gadget", "db").spec.mode }}"'
    wired = wire(user('{{ live("ConfigMap", "user").data.x }}', "a-last") + user(first), create=False)
    preview = wired.preview()
    assert sorted(preview.changes) == ["create ConfigMap/a-last", "create ConfigMap/user", "create Gadget/db"]
    assert "(known after apply: Gadget/db spec.mode)" in json.dumps(preview.report)
    kube.create(sample({"objects": []}))
    wired.wait_for()

    preview, audit = wired.preview(mode="b"), kube.audit()
    assert [change["after"].get("data") for change in preview.records] == [None, {"x": "b b"}, {"x": "b b"}]
    wired.edit(mode="b")
    wired.wait_for()
    assert audit.object_writes() == ["patch gadgets/db", "patch configmaps/user", "patch configmaps/a-last"]

    # Drift is repaired where it is, and not passed on.
    audit = kube.audit()
    kube.patch("Gadget", "db", {"spec": {"mode": "drift"}})
    eventually(lambda: kube.get("Gadget", "db")["spec"]["mode"] == "b")
    wired.edit(unread="1")
    wired.wait_for()
    assert audit.object_writes() == ["patch gadgets/db"]


def test_a_strangers_object_of_that_name_feeds_nothing(kube, wire):
    labels = {
        "template-reconciler.dev/owner-kind": "addressee.tests.example.com",
        "template-reconciler.dev/owner-name": "one",
    }
    kube.create(
        {
            "apiVersion": "others.example.com/v1",
            "kind": "Gadget",
            "metadata": {"name": "db", "labels": labels},
        }
    )
    give(kube, address="forged")
    wired = wire(
        user(f"{{{{ {ADDRESS} }}}}"),
        create=False,
        kind="Addressee",
        status=f"address: {{{{ {ADDRESS} | default('none') }}}}",
        statusSchema={"type": "object", "properties": {"address": {"type": "string"}}},
    )
    kube.create(sample({"objects": []}, kind="Addressee"))
    kube.wait_for("Addressee", "one", "NameTaken")
    assert (wired.value(), kube.get("Addressee", "one")["status"]["address"]) == (None, "none")


def test_a_secret_with_a_generated_and_a_live_value_is_written_once(kube, wire):
    data = f'{{password: {{{{ generated("login", "password") }}}}, host: {{{{ {ADDRESS} }}}}}}'
    audit = kube.audit()
    wired = wire(f"apiVersion: v1\nkind: Secret\nmetadata: {{name: login}}\nstringData: {data}\n")
    wired.wait_for("WaitingForValue")
    give(kube, address="first")
    wired.wait_for()
    assert audit.object_writes() == ["patch gadgets/db", "patch secrets/login"]


@pytest.mark.parametrize("value", ['generated("login", "key")', ADDRESS])
def test_a_new_child_is_not_refused_for_a_secret_that_its_parent_makes(kube, start_loop, tmp_path, value):
    template = f"""
{{% if name == "one" %}}
{GADGET}
---
apiVersion: v1
kind: Secret
metadata: {{name: login}}
stringData: {{key: {{{{ {value} }}}}}}
---
apiVersion: tests.example.com/v1
kind: Sample
metadata: {{name: inner}}
spec: {{secret: login}}
{{% else %}}
{user("{{ reads.login.data.key }}")}
{{% endif %}}
"""
    reads = {"login": {"apiVersion": "v1", "kind": "Secret", "nameFrom": "spec.secret"}}
    kube.install(GADGET_CRD)
    pack = write_pack(tmp_path / "pack", template, owns=[*OWNS, "tests.example.com/v1/Sample"], reads=reads)
    start_loop(pack)
    preview = Wired(kube, pack).preview()
    assert preview.changes[-1] == "create ConfigMap/user"
    assert not [text for text in preview.consequences if text.startswith(("refused", "error"))]


def test_a_read_of_an_own_object_points_to_live(wire):
    reads = {"it": {"apiVersion": "v1", "kind": "ConfigMap", "name": "user"}}
    assert 'use live("ConfigMap", "user")' in wire(user("a"), reads=reads).wait_for("ReadMissing")


# Each of a spec's nodes is a Gadget, which uses the value of one from an earlier template in some way.
NODES = """
{% macro gadget(suffix, value) %}
---
apiVersion: others.example.com/v1
kind: Gadget
metadata: {name: "{{ name }}-{{ suffix }}"}
spec: {anything: {{ value }}}
{% endmacro %}
{% for node in spec.nodes if node.layer == LAYER %}
{% set value = live("Gadget", name ~ "-" ~ node.source).status.value if node.source else "root" %}
{{ gadget(node.name, value if node.way == "write" else "own") }}
{% if node.way == "compute" %}
{{ gadget(node.name ~ "-extra", value | upper) }}
{% elif node.way == "loop" %}
{% for letter in value %}
{{ gadget(node.name ~ "-" ~ loop.index, letter) }}
{% endfor %}
{% elif node.way == "known" and value is known %}
{{ gadget(node.name ~ "-extra", value) }}
{% elif node.way == "default" %}
{{ gadget(node.name ~ "-" ~ value | default("fallback"), "chosen") }}
{% endif %}
{% endfor %}
"""
LAYERS, SEEDS = 4, 12


def random_nodes(chance):
    nodes = []
    for layer in range(LAYERS):
        earlier = [node["name"] for node in nodes]
        for _ in range(chance.randint(1, 2)):
            way = chance.choice(["write", "compute", "loop", "known", "default"]) if earlier else "write"
            source = chance.choice(earlier) if earlier else ""
            nodes.append({"name": f"n{len(nodes)}", "layer": layer, "way": way, "source": source})
    return nodes


def test_whichever_values_are_withheld_nothing_is_pruned_and_the_end_is_the_same(kube, start_loop, tmp_path):
    kube.install(GADGET_CRD)
    files = {f"{layer}.yaml.j2": NODES.replace("LAYER", str(layer)) for layer in range(LAYERS)}
    pack, chance = write_pack(tmp_path / "pack", "", files, owns=OWNS[:1]), random.Random(1)
    resources = [sample({"nodes": random_nodes(chance)}, f"seed-{seed}") for seed in range(SEEDS)]
    values = {
        f"{item['metadata']['name']}-{node['name']}": node["name"]
        for item in resources
        for node in item["spec"]["nodes"]
    }
    live = [
        {
            "apiVersion": "others.example.com/v1",
            "kind": "Gadget",
            "metadata": {"name": name},
            "status": {"value": value},
        }
        for name, value in values.items()
    ]
    rendered = cli(
        "render", "-", "--packs", pack, "-o", "json", stdin="".join(map(json.dumps, resources + live))
    )
    full = {
        item["metadata"]["name"]: item["spec"]["anything"] for item in json.loads(rendered.stdout)["items"]
    }
    assert rendered.stderr == ""

    def set_value(name, value):
        patch = {
            "headers": {"Content-Type": "application/merge-patch+json"},
            "json": {"status": {"value": value}},
        }
        assert kube.request("PATCH", kube.path("Gadget", name) + "/status", **patch).status_code in (200, 404)

    def has_the_full_rendering_once_all_values_are_back():
        gadgets = {item["metadata"]["name"]: item for item in kube.list("Gadget")}
        missing = [
            name for name in values if name in gadgets and "value" not in gadgets[name].get("status", {})
        ]
        for name in chance.sample(missing, len(missing)):
            set_value(name, values[name])
        assert {name: item["spec"]["anything"] for name, item in gadgets.items()} == full
        assert all(
            kube.condition("Sample", item["metadata"]["name"])["reason"] == "Ready" for item in resources
        )
        return not missing

    start_loop(pack)
    audit = kube.audit()
    for resource in resources:
        kube.create(resource)
    eventually(has_the_full_rendering_once_all_values_are_back)
    for turn in range(3):
        for name in chance.sample(sorted(values), len(values) // 2):
            if chance.random() < 0.3:
                kube.delete("Gadget", name)
            else:
                set_value(name, None)
        # Every resource has a pass while its values are withheld.
        for name in (item["metadata"]["name"] for item in resources):
            kube.patch("Sample", name, {"spec": {"turn": turn}})
            eventually(lambda name=name: kube.condition("Sample", name))
        eventually(has_the_full_rendering_once_all_values_are_back)
    deleted = {
        write.removeprefix("delete gadgets/") for write in audit.writes() if write.startswith("delete ")
    }
    assert deleted, "the fallbacks are pruned once the values are back"
    assert deleted.isdisjoint(full)
