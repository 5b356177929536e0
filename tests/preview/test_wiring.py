"""What `diff --base` says of live values, windows and nested packs."""

import json

import pytest

from tests.support.objects import config_map, service, workload
from tests.support.packs import LIST_OBJECTS, cli, sample, write_pack

OWNS = ["v1/ConfigMap", "v1/Service", "apps/v1/Deployment"]
SERVICE = service({"port": 80})
IP = 'live("Service", "child").spec.clusterIP'


def user(value, name="user"):
    return f"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  x: {value}\n"


def compare(repo, before, after, old_objects=(SERVICE,), new_objects=(SERVICE,)):
    """From one template beside the listed objects to another."""
    for template, objects in ((before, old_objects), (after, new_objects)):
        repo.commit()
        repo.write_pack(files={"user.yaml.j2": template}, owns=OWNS)
        repo.write({"apps/one.json": sample({"objects": list(objects)})})
    return repo.preview()


@pytest.mark.parametrize(
    "after",
    [
        f"{{% if {IP} %}}\n{user('a')}{{% endif %}}",
        f"{{% if {IP} is known %}}\n{user('a')}{{% endif %}}",
    ],
)
def test_an_object_that_waits_is_never_shown_as_deleted(repo, after):
    preview = compare(repo, user("a"), after)
    assert preview.changes == []
    assert any(
        "ConfigMap/user is deleted only if it is still not rendered" in text for text in preview.consequences
    )
    assert any(
        "user.yaml.j2" in text and "Service/child spec.clusterIP" in text for text in preview.consequences
    )


@pytest.mark.parametrize(
    "value", [f"{{{{ {IP} }}}}", f"{{{{ {IP} | upper }}}}", f"{{{{ {IP} | default('') }}}}"]
)
def test_but_a_deletion_that_depends_on_no_value_is(repo, value):
    preview = compare(repo, user(value), user(value), old_objects=[SERVICE, config_map()])
    assert preview.changes == ["delete ConfigMap/child"]


def test_a_placeholder_does_not_hide_that_its_value_changes(repo):
    template = user('"{{ live("Service", "child").spec.ports[0].port }}"') + user(f"{{{{ {IP} }}}}", "other")
    preview = compare(repo, template, template, new_objects=[service({"port": 81})])
    assert preview.consequences == [
        "note: ConfigMap/user may change too, as it uses Service/child spec.ports[0].port"
    ]


def test_nor_does_a_checksum_hide_a_restart(repo):
    pods = workload(replicas=1)
    pods["spec"]["template"]["metadata"]["annotations"] = {"sum": "SUM"}
    deployment = "---\n" + json.dumps(pods, indent=1).replace('"SUM"', '{{ checksum("ConfigMap", "user") }}')
    preview = compare(repo, *(user(f'"{text} {{{{ {IP} }}}}"') + deployment for text in "ab"))
    assert "restart: the pods of Deployment/child will restart" in preview.consequences


NIGHT = {"start": "0 19 * * *", "duration": "13h"}
BY_TIME = LIST_OBJECTS.replace("spec.objects", "(spec.night if windows.night else spec.day)")


def at_night(repo, before, after, *flags):
    repo.write_pack(BY_TIME, owns=OWNS, windows={"night": {"from": "spec.window"}})
    base = {"day": [workload(replicas=3)], "night": [workload(replicas=2)], "window": NIGHT}
    repo.commit({"apps/one.json": sample(base | before)})
    repo.write({"apps/one.json": sample(base | after)})
    return repo.preview("apps", *flags)


def test_a_change_that_shows_only_inside_a_window(repo):
    preview = at_night(repo, {}, {"night": [workload(replicas=0)]})
    assert (preview.exit_code, preview.changes) == (1, [])
    assert preview.consequences == [
        "restart: inside the window night: all pods of Deployment/child will stop",
        "window: inside the window night: update Deployment/child: spec.replicas 2 -> 0",
    ]
    preview = repo.preview("apps", "--at", "2030-01-01T20:00Z")
    assert (preview.fields, preview.consequences) == (
        ["spec.replicas"],
        ["restart: all pods of Deployment/child will stop"],
    )


def test_a_change_at_all_times_is_shown_once(repo):
    both = {key: [workload(replicas=5)] for key in ("day", "night")}
    preview = at_night(repo, {"night": [workload(replicas=3)]}, both)
    assert (preview.fields, preview.consequences) == (["spec.replicas"], [])


def test_new_times_are_a_change_and_the_same_ones_are_not(repo):
    assert at_night(repo, {}, {}).exit_code == 0
    preview = at_night(repo, {}, {"window": NIGHT | {"duration": "1h"}})
    assert preview.consequences == [
        'window: the window night is open from "0 19 * * *" in UTC for 1h, '
        'and was from "0 19 * * *" in UTC for 13h'
    ]


def test_a_mistake_that_only_a_window_shows_is_an_error(repo):
    preview = at_night(repo, {}, {"night": [workload(replicas="none")]})
    assert preview.exit_code == 2
    assert preview.consequences[0].startswith("error: inside the window night: ")


NESTS = ["v1/ConfigMap", "v1/Secret", "tests.example.com/v1/Sample"]


def nest(*objects, depth):
    for level in range(depth, 0, -1):
        objects = [sample({"objects": list(objects)}, f"level-{level}")]
    return list(objects)


def test_a_change_far_down_names_the_resources_above_it(repo):
    repo.write_pack(owns=NESTS)
    repo.commit({"apps/one.json": sample({"objects": nest(config_map(), depth=4)})})
    repo.write({"apps/one.json": sample({"objects": nest(config_map("other"), depth=4)})})
    preview = repo.preview()
    assert preview.changes[-2:] == ["create ConfigMap/other", "delete ConfigMap/child"]
    parents = [item.get("parent", {}).get("name") for item in preview.report["environments"][0]["resources"]]
    assert parents == [None, "one", "level-1", "level-2", "level-3"]
    for format_ in ("text", "markdown"):
        assert "below Sample default/one" in repo.diff(format_=format_).stdout.replace("`", "")


def test_what_is_below_a_removed_child_goes_with_it_unless_that_is_kept(repo):
    (child,) = nest(config_map(), depth=1)
    kept = sample(
        {"objects": [config_map("safe")]}, "kept", annotations={"template-reconciler.dev/keep": "true"}
    )
    repo.write_pack(owns=NESTS)
    repo.commit({"apps/one.json": sample({"objects": [child, kept]})})
    for change in (sample({"objects": []}), sample({"objects": []}, "renamed")):
        repo.write({"apps/one.json": change})
        assert repo.preview().changes == ["delete Sample/level-1", "delete ConfigMap/child"]


def test_a_child_reads_what_its_parent_renders(tmp_path):
    template = (
        "{% if spec.objects is defined %}\n" + LIST_OBJECTS + "{% else %}\n" + user("{{ reads.it.data.key }}")
    )
    reads = {"it": {"apiVersion": "v1", "kind": "ConfigMap", "nameFrom": "spec.source"}}
    pack = write_pack(tmp_path, template + "{% endif %}", owns=NESTS, reads=reads)
    file = json.dumps(
        sample({"objects": [config_map(key="passed down"), sample({"source": "child"}, "inner")]})
    )

    def printed(*flags):
        items = json.loads(cli("render", "-", "--packs", pack, "-o", "json", *flags, stdin=file).stdout)[
            "items"
        ]
        return [(item["kind"], item.get("data")) for item in items]

    assert printed() == [("ConfigMap", {"key": "passed down"}), ("Sample", None)]
    assert printed("--recursive") == [
        ("ConfigMap", {"key": "passed down"}),
        ("ConfigMap", {"x": "passed down"}),
    ]


def wire_into_a_child(repo, inner, **options):
    """The child's `spec.text` changes from a literal to a live value."""
    outer = "apiVersion: tests.example.com/v1\nkind: Sample\nmetadata: {name: inner}\n"
    outer += f"spec: {{text: {{{{ spec.given | default({IP}) }}}}}}\n"
    template = f"{{% if name == 'one' %}}\n{outer}{LIST_OBJECTS}{{% else %}}\n{inner}\n{{% endif %}}"
    repo.write_pack(template, owns=[*NESTS, "v1/Service"], **options)
    repo.commit({"apps/one.json": sample({"objects": [SERVICE], "given": "1"})})
    repo.write({"apps/one.json": sample({"objects": [SERVICE]})})
    return repo.preview()


@pytest.mark.parametrize(
    "inner",
    [
        f"{{% if spec.text == '1' %}}\n{user('a')}{{% endif %}}",
        user('"{{ spec.text | quantity }}"'),
        user('"{{ spec.text | quantity }}"') + user('{{ live("ConfigMap", "user").data.x }}', "other"),
    ],
)
def test_a_child_does_not_take_a_placeholder_in_its_spec_for_the_value(repo, inner):
    files = {}
    if "live(" in inner:
        inner, _, other = inner.rpartition("---")
        files["other.yaml.j2"] = f"{{% if name == 'inner' %}}{other}{{% endif %}}"
    preview = wire_into_a_child(repo, inner, files=files)
    assert (preview.exit_code, preview.changes) == (1, ["update Sample/inner"])
    assert any("branches or computes on Sample/inner spec.text" in text for text in preview.consequences)


def test_but_it_shows_where_the_value_will_go(repo):
    preview = wire_into_a_child(repo, user("{{ spec.text | default('none') if spec.text }}"))
    assert preview.records[-1]["fields"][0]["after"] == "(known after apply: Service/child spec.clusterIP)"


def test_a_child_is_not_followed_while_the_name_that_it_reads_is_pending(repo):
    reads = {"it": {"apiVersion": "v1", "kind": "ConfigMap", "nameFrom": "spec.text"}}
    preview = wire_into_a_child(repo, user("a"), reads=reads)
    assert (preview.exit_code, preview.changes) == (1, ["update Sample/inner"])
    assert "are not shown, as it waits for Service/child spec.clusterIP" in preview.consequences[0]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("[name]", "a resource would own itself: Sample/one > Sample/one"),
        ("[name ~ 'x']", "packs are nested more than 10 deep: Sample/one > Sample/onex > "),
        (
            "range(50 if name | length < 9 else 0) | map('string') | map('regex_replace', '^', name ~ '-0')",
            "more than 2,000",
        ),
    ],
)
def test_nesting_that_does_not_end_is_an_error(repo, names, words):
    child = "---\napiVersion: tests.example.com/v1\nkind: Sample\nmetadata: {name: {{ child }}}\n"
    repo.commit()
    repo.write_pack(f"{{% for child in {names} %}}\n{child}{{% endfor %}}", owns=NESTS)
    repo.write({"apps/one.json": sample()})
    assert words in cli("render", "apps", "--packs=pack", "--recursive").stderr
    preview = repo.preview()
    assert preview.exit_code == 2
    assert words in preview.consequences[0]
