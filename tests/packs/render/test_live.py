"""`live()` and pending values, without a cluster."""

import json
import re

import pytest

from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import InputError
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.settings import load_settings
from tests.support.packs import admitted, cli, make_pack, sample, write_pack

SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: db}\nspec: {ports: [{port: 80}]}\n"
IP = 'live("Service", "db").spec.clusterIP'
SHOWN = "(known after apply: Service/db spec.clusterIP)"
OWNS = ["v1/Service", "v1/ConfigMap", "v1/Secret"]
LIVE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "db", "namespace": "ns", "resourceVersion": "7"},
    "spec": {"clusterIP": "10.0.0.1", "ports": [{"port": 80}]},
}


def config(name, value, wave=0):
    metadata = f'{{name: {name}, annotations: {{template-reconciler.dev/wave: "{wave}"}}}}'
    return f"\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}\ndata:\n  x: {value}\n"


def rendering(main, *live, spec=None, db=SERVICE, **files):
    files = {"db.yaml.j2": db} | {f"{name}.yaml.j2": text for name, text in files.items()}
    pack = make_pack(main, files, owns=OWNS)
    objects = {ObjectId.of(item): item for item in live}
    inputs = Inputs(
        admitted(pack, sample(spec)),
        load_settings(),
        live_objects=objects,
        new_value=lambda length: "r" * length,
    )
    return render(pack, inputs)


def named(result, name):
    return next(item for item in result.objects if item.id.name == name)


def error_of(*arguments, **options):
    with pytest.raises(InputError) as caught:
        rendering(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("value", "known"),
    [
        (f"{{{{ {IP} }}}}", "10.0.0.1"),
        (f'"http://{{{{ {IP} }}}}:80"', "http://10.0.0.1:80"),
        (f'{{{{ "http://" ~ {IP} }}}}', "http://10.0.0.1"),
        (f"{{{{ [{IP}] }}}}", ["10.0.0.1"]),
        (f'{{{{ {{"a": "b"}} | merge({{"ip": {IP}}}) }}}}', {"a": "b", "ip": "10.0.0.1"}),
        (f"{{{{ wrap({IP}) }}}}", "at-10.0.0.1"),
        (f"{{{{ wrap({IP}) | indent(4) }}}}", "at-10.0.0.1"),
        (f"{{ {{{{ {IP} }}}}: 1 }}", {"10.0.0.1": 1}),
    ],
)
def test_a_value_that_is_written_out_holds_only_its_object(value, known):
    main = "{% macro wrap(ip) %}at-{{ ip }}{% endmacro %}" + config("user", value) + config("other", "1")
    result = rendering(main)
    assert SHOWN in json.dumps(named(result, "user").manifest)
    assert [item.id.name for item in result.objects if item.awaited] == ["user"]
    assert not result.held_templates

    result = rendering(main, LIVE)
    assert (named(result, "user").manifest["data"]["x"], result.awaited) == (known, [])
    assert named(result, "user").needs == (named(result, "db").id,)


@pytest.mark.parametrize(
    "expression",
    [
        "1 if IP else 2",
        "not IP",
        "IP == 'a'",
        "'a' != IP",
        "IP < 1",
        "IP in ['a']",
        "'a' in IP",
        "IP in 'a'",
        "IP not in name",
        "'a'.split(sep=IP)",
        "'a' | indent(IP)",
        "IP + 1",
        "1 - IP",
        "-IP",
        "IP[1:]",
        "IP | b64encode",
        "IP | int",
        "IP | length",
        "IP | string",
        "IP | required('no')",
        "IP is none",
        "IP is defined",
        "IP is string",
        "IP.split('.')",
        "'%s' % IP",
        "'%r' % [IP]",
        "[IP] | join",
        "[IP, IP] | sort",
        "{'a': IP} | tojson",
        "{IP: 1}",
        "{'a': 1}[IP]",
        "{'a': IP} | merge({'a': {'b': 1}})",
        "{} | merge(IP)",
        "range(IP)",
        "checksum(IP)",
        "('a' ~ IP) | sha256",
        "wrap(IP) | sha256",
        "wrap(IP) == 'a'",
        "wrap(IP)[:3]",
        "live('Service', IP)",
        "fail(IP)",
    ],
)
def test_computing_on_it_holds_the_whole_template(expression):
    value = "{{ " + expression.replace("IP", IP) + " }}"
    result = rendering(
        "{% macro wrap(ip) %}at-{{ ip }}{% endmacro %}" + config("other", "1") + config("user", value)
    )
    (held,) = result.held_templates
    assert (held.place, str(held.awaited[0])) == (("pack/main.yaml.j2", 14), "Service/db spec.clusterIP")
    assert [item.id.name for item in result.objects] == ["db"]


PORTS = 'live("Service", "db").spec.ports'
TLS = f'{PORTS} | selectattr("port", "eq", 443)'


@pytest.mark.parametrize(
    ("expression", "awaited", "known"),
    [
        (f"({TLS} | first).port", "spec.ports[*].port", 443),
        (f"({TLS} | list)[0].port", "spec.ports[*].port", 443),
        (f"{TLS} | map(attribute='port') | last", "spec.ports[*]", 443),
        (f"{PORTS}[1:][0].port", "spec.ports[*].port", 443),
        ('live("Service", "db").spec | pick("type")', "spec.type", {"type": "NodePort"}),
    ],
)
def test_what_is_picked_from_a_live_list_or_map_is_pending_until_it_is_there(expression, awaited, known):
    main = config("user", f"{{{{ {expression} }}}}")
    assert list(map(str, named(rendering(main, LIVE), "user").awaited)) == [f"Service/db {awaited}"]
    result = rendering(main, LIVE | {"spec": {"type": "NodePort", "ports": [{"port": 80}, {"port": 443}]}})
    assert (named(result, "user").manifest["data"]["x"], result.awaited) == (known, [])


def test_a_default_for_such_an_item_holds_pruning_back():
    result = rendering(config("user", f"{{{{ ({TLS} | first).port | default(1) }}}}"), LIVE)
    assert (named(result, "user").manifest["data"]["x"], len(result.awaited)) == (1, 1)


def test_a_name_in_the_wrong_namespace_says_so():
    error = error_of(config("user", '{{ live("Service", "db", namespace="other").spec.clusterIP }}'))
    assert "Service/db is never rendered in other: correct its namespace" in error


@pytest.mark.parametrize(
    "template",
    [
        f"{{% for ip in {IP} %}}{{% endfor %}}",
        config(f'"a-{{{{ {IP} }}}}"', 1),
        config("a", 1, wave=f"{{{{ {IP} }}}}"),
        config("a", 1) + f"<<: {{{{ {IP} }}}}",
        f"{{{{ {IP} }}}}",
    ],
)
def test_so_does_a_value_that_decides_what_objects_there_are(template):
    assert [held.template for held in rendering(template).held_templates] == ["pack/main.yaml.j2"]


@pytest.mark.parametrize(
    ("expression", "without", "known"),
    [
        ("IP | default('none')", "none", "10.0.0.1"),
        ("IP is known", False, True),
        ("('a' ~ IP) | default('b')", "b", "a10.0.0.1"),
        ("live('Service', 'db').spec.get('clusterIP', 'none')", "none", "10.0.0.1"),
    ],
)
def test_an_author_can_go_on_without_it_and_that_is_noted(expression, without, known):
    main = config("user", "{{ " + re.sub(r"\bIP\b", IP, expression) + " }}")
    for live in ([], [LIVE | {"spec": {}}]):
        result = rendering(main, *live)
        assert (named(result, "user").manifest["data"]["x"], named(result, "user").awaited) == (without, ())
        assert list(map(str, result.awaited)) == ["Service/db spec.clusterIP"]
    result = rendering(main, LIVE)
    assert (named(result, "user").manifest["data"]["x"], result.awaited) == (known, [])


@pytest.mark.parametrize("path", ["spec.ports[0].nodePort", "spec.ports[1].port", "metadata.resourceVersion"])
def test_what_a_live_object_lacks_is_pending(path):
    result = rendering(config("user", f'{{{{ live("Service", "db").{path} }}}}'), LIVE)
    assert list(map(str, result.awaited)) == [f"Service/db {path}"]


def test_an_object_that_is_being_deleted_feeds_nothing():
    going = LIVE | {"metadata": LIVE["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}
    assert named(rendering(config("user", f"{{{{ {IP} }}}}"), going), "user").awaited


def test_a_spec_that_looks_like_a_placeholder_is_only_text():
    result = rendering(config("user", f'"{{{{ spec.text }}}} {{{{ {IP} }}}}"'), LIVE, spec={"text": SHOWN})
    assert (named(result, "user").manifest["data"]["x"], result.awaited) == (f"{SHOWN} 10.0.0.1", [])


@pytest.mark.parametrize("value", [f"{{{{ {IP} }}}}", f"{{{{ {IP} | upper }}}}"])
def test_a_checksum_waits_with_its_object(value):
    files = {"sum": config("pods", '{{ checksum("ConfigMap", "user") }}')}
    assert named(rendering(config("user", value), **files), "pods").awaited
    result = rendering(config("user", value), LIVE, **files)
    assert not result.awaited
    assert named(result, "pods").depth == named(result, "user").depth == 1


SECRET = f"""apiVersion: v1
kind: Secret
metadata: {{name: login}}
stringData: {{password: {{{{ generated("login", "password") }}}}, host: {{{{ {IP} }}}}}}
"""


def test_a_value_is_not_generated_for_a_secret_that_is_held():
    files = {"user": config("user", '{{ generated("login", "password") }}')}
    result = rendering(SECRET, **files)
    assert [item.id.name for item in result.objects if item.awaited] == ["login", "user"]
    assert "rrrr" not in json.dumps([item.manifest for item in result.objects])
    assert not named(result, "login").fresh_keys
    assert named(rendering(SECRET, LIVE, **files), "login").fresh_keys == {"password"}


def test_a_patch_waits_for_a_target_that_may_yet_be_rendered():
    patch = {"target": {"kind": "ConfigMap", "name": "user"}, "merge": {"data": {"y": "2"}}}
    main = config("user", f"{{{{ {IP} | upper }}}}")
    assert rendering(main, spec={"patches": [patch]}).held_templates
    assert named(rendering(main, LIVE, spec={"patches": [patch]}), "user").manifest["data"]["y"] == "2"


def uses(name):
    return f'{{{{ live("ConfigMap", "{name}").data.x }}}}'


@pytest.mark.parametrize("all_exist", [False, True])
def test_a_cycle_shows_its_chain_even_while_all_of_it_exists(all_exist):
    live = [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "namespace": "ns"},
            "data": {"x": "1"},
        }
        for name in "abc" * all_exist
    ]
    message = error_of(config("a", uses("b")) + config("b", uses("c")) + config("c", uses("a")), *live)
    assert "a cycle" in message
    for user, source in ("ab", "bc", "ca"):
        assert f"ConfigMap/{user} uses ConfigMap/{source} data.x" in message


def test_a_cycle_through_a_generated_value_names_the_secret():
    db = SERVICE.replace("{name: db}", '{name: db, labels: {a: {{ generated("login", "password") }}}}')
    assert "Service/db uses Service/db spec.clusterIP by way of Secret/login" in error_of(SECRET, db=db)


def test_an_earlier_wave_cannot_use_a_later_one():
    message = error_of(config("a", uses("b")) + config("b", 1, wave=2))
    assert "ConfigMap/a in wave 0 uses ConfigMap/b data.x, whose wave 2 waits for it" in message


@pytest.mark.parametrize("live", [[], [LIVE]])
def test_a_template_cannot_branch_on_what_it_makes_itself(live):
    message = error_of(SERVICE + config("user", f"{{{{ {IP} | upper }}}}"), *live, db="")
    assert "pack/main.yaml.j2:" in message
    assert "move Service/db to" in message


@pytest.mark.parametrize("use", ["", " | upper", " | default(1)"])
def test_a_name_that_is_never_rendered_is_an_error(use):
    message = error_of(config("user", f'{{{{ live("Service", "dbs").spec.clusterIP{use} }}}}'))
    assert 'Service/dbs is never rendered; did you mean "Service/db"?' in message


def test_but_not_while_a_held_template_may_render_it():
    result = rendering(config("user", uses("late")), late=config("late", f"{{{{ {IP} | upper }}}}"))
    assert named(result, "user").awaited


def test_only_owned_kinds_are_live():
    assert "the pack owns no Pod: for an object of others, use reads" in error_of('{{ live("Pod", "a") }}')


def test_render_prints_a_placeholder_unless_the_input_has_the_object(tmp_path):
    port = '{{ live("Service", "db").spec.ports[0].nodePort }}'
    user = f"apiVersion: v1\nkind: Service\nmetadata: {{name: user}}\nspec: {{ports: [{{port: {port}}}]}}\n"
    flags = ["--packs", write_pack(tmp_path, f"{SERVICE}---\n{user}", owns=OWNS)]
    result = cli("render", "-", *flags, stdin=json.dumps(sample()))
    assert result.exit_code == 0
    assert "(known after apply: Service/db spec.ports[0].nodePort)" in result.stdout
    assert "do not apply it" in result.stderr

    live = LIVE | {"metadata": {"name": "db"}, "spec": {"ports": [{"port": 80, "nodePort": 30080}]}}
    result = cli("render", "-", *flags, stdin=json.dumps(sample()) + json.dumps(live))
    assert ("port: 30080" in result.stdout, result.stderr) == (True, "")


@pytest.mark.parametrize(
    "script",
    ['[ "${#PASSWORD}" -lt 12 ]\n  {# a remark #}', "echo ${#@}", "echo ${#} {# a #}", "{#ZONE}\n  {# a #}"],
)
def test_the_shells_length_is_not_taken_for_a_comment(script):
    with pytest.raises(InputError, match=r"main.yaml.j2:7: .*raw.*file\(\)"):
        make_pack(config("a", script))
    raw = make_pack(config("a", f"|\n    {{% raw %}}{script.splitlines()[0]}{{% endraw %}}"))
    result = render(raw, Inputs(admitted(raw, sample()), load_settings()))
    assert result.objects[0].manifest["data"]["x"] == script.splitlines()[0] + "\n"
