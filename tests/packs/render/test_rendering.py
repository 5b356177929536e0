import re

import pytest

from reconciler.manifests.problems import InputError
from tests.support.packs import make_pack, render_spec

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\n"
SCHEMA = {
    "type": "object",
    "x-kubernetes-preserve-unknown-fields": True,
    "properties": {"tls": {"type": "object", "properties": {"mode": {"type": "string"}}}},
}


def rendered(template, files=None, **spec):
    (manifest,) = render_spec(make_pack(HEAD + template, files, schema=SCHEMA), spec)
    return {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "metadata")}


def error(template, files=None, **spec):
    with pytest.raises(InputError) as raised:
        rendered(template, files, **spec)
    return str(raised.value)


@pytest.mark.parametrize(
    ("template", "x", "expected"),
    [
        ("a: {{ spec.x }}", "3.10", {"a": "3.10"}),
        ("a: {{ spec.x }}", 3, {"a": 3}),
        ("a: {{ spec.x }}", {"b": [1, "no"]}, {"a": {"b": [1, "no"]}}),
        ('a: "{{ spec.x }}"', 3, {"a": "3"}),
        ("a: '{{ spec.x }}'", "it's", {"a": "it's"}),
        ("a: pre-{{ spec.x }}", True, {"a": "pre-true"}),
        ("a: {{ 'pre-' ~ spec.x }}", False, {"a": "pre-false"}),
        ("a: |\n  one {{ spec.x }}\n  two\n", "x\ny: z", {"a": "one x\ny: z\ntwo\n"}),
        ("{{ spec.x }}: b", 80, {"80": "b"}),
        ("a: {{ spec.x }}\nb: [1, {{ spec.x }}]", None, {"b": [1]}),
        ("a: {{ 1 if spec.x }}", False, {}),
        ("a: {{ spec.x.values }}\nb: {{ spec.x.items }}", {"values": 1, "items": 2}, {"a": 1, "b": 2}),
        ("a: {{ spec.x.items() }}", {"items": 2}, {"a": [["items", 2]]}),
        ("a: {{ spec.x | list }}", {"b": 1, "a": 2}, {"a": ["a", "b"]}),
        ("a:\n  b: 0\n  <<: {{ spec.x }}\n  c: 0", {"b": 1, "c": 1}, {"a": {"b": 1, "c": 0}}),
        ("a: {{ spec.x / 2 }}", 4, {"a": 2}),
        (
            "a: {% if spec.x %}1{% endif %}\nb:\n  {% if spec.x %}c: 2{% endif %}\n",
            True,
            {"a": 1, "b": {"c": 2}},
        ),
        (
            "a: |\n  {# why #}\n  {% for item in spec.x %}\n  {{ item }}\n  {% endfor %}\n",
            [1, 2],
            {"a": "1\n2\n"},
        ),
        ("a: |\n  {% raw %}{{ $x }} {% if %}{% endraw %}\n  b\n", 0, {"a": "{{ $x }} {% if %}\nb\n"}),
        ("a: |\n  {% raw %}\n  {{ $x }}\n  {% endraw %}\n  b\n", 0, {"a": "{{ $x }}\nb\n"}),
        (
            "{% set n = namespace(a=0) %}{% set n.a = spec.x %}\na: {{ n.a }}-{{ namespace }}",
            1,
            {"a": "1-ns"},
        ),
    ],
)
def test_values_fill_holes(template, x, expected):
    result = rendered(template, x=x)
    assert (result, str(result)) == (expected, str(expected))


def test_a_declared_field_that_is_left_out_is_none():
    template = "a: {{ spec.tls is none }}\nb: {{ spec.tls.mode | default('off') }}\nc: {{ spec.tls }}"
    assert rendered(template) == {"a": True, "b": "off"}


MACROS = {
    "_m.j2": (
        "{% macro env(xs) %}\n{% for x in xs %}\n- name: {{ name }}\n  "
        "value: {{ x }}\n{% endfor %}\n{% endmacro %}"
    )
}


def test_a_macro_gives_structure_when_written_out_and_text_to_a_filter():
    template = (
        "{% import '_m.j2' as m %}\na:\n  b:\n    {{ m.env(spec.x) | "
        "indent(4) }}\nc: {{ m.env([1]) | upper }}"
    )
    items = [{"name": "one", "value": "1\n2"}, {"name": "one", "value": 3}]
    assert rendered(template, MACROS, x=["1\n2", 3]) == {"a": {"b": items}, "c": "- NAME: ONE\n  VALUE: 1\n"}


def test_a_macro_is_indented_to_where_it_stands():
    inner = "{% macro item(x) %}\nid: {{ x }}\nenv:\n  {{ m.env([x]) }}\n{% endmacro %}\n"
    template = (
        "{% import '_m.j2' as m %}\n"
        + inner
        + "a:\n  - {{ item(spec.x) }}\n  - last\nb:\n  {{ item(1) }}\n  c: 2"
    )
    items = [{"id": x, "env": [{"name": "one", "value": x}]} for x in ("1\n2", 1)]
    assert rendered(template, MACROS, x="1\n2") == {"a": [items[0], "last"], "b": items[1] | {"c": 2}}


def test_an_empty_object_turns_a_feature_on_and_nulls_are_left_out():
    assert rendered("a: {{ true if spec.tls }}\nb:\nc: {{ {'d': none} }}", tls={}) == {"a": True, "c": {}}


def test_templates_can_extend_each_other():
    base = {"_base.j2": HEAD + "{% block body %}a: 1{% endblock %}\n"}
    pack = make_pack(
        "{% extends '_base.j2' %}\nignored\n{% block body %}\n{{ super() }}\nb: {{ spec.x }}\n{% endblock %}",
        base,
    )
    (manifest,) = render_spec(pack, {"x": "no"})
    assert (manifest["a"], manifest["b"]) == (1, "no")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("\na: {{ nmae }}", 'pack/main.yaml.j2:5: "nmae" is undefined; did you mean "name"?'),
        ("a: {{ spec.tsl }}", 'pack/main.yaml.j2:4: there is no field "tsl"; did you mean "tls"?'),
        ("a: {{ [spec.tsl] }}", 'there is no field "tsl"'),
        ("a: {{ spec.tsl | upper }}", 'there is no field "tsl"'),
        ("a: {{ spec.tls.mode }}", 'the parent of "mode" is not set'),
        ('a: 1\nb: "{{ spec }}"', "pack/main.yaml.j2:5: a list or map cannot be part of a string"),
        ("{% for k in 'bb' %}\n{{ k }}: 1\n{% endfor %}", "pack/main.yaml.j2:5: b: this key is set twice"),
        ("{% if true %}\n{% endif %}\na: b: c", "pack/main.yaml.j2:6: not valid YAML"),
        ("{% from '_m.j2' import env %}\n{{ env(5) }}", "pack/_m.j2:2: TypeError"),
        ("{% from '_m.j2' import env %}\na: {{ env }}", "call it, with ()"),
        ("{% include '../secret' %}", 'the pack has no template "../secret"'),
        ("{% include '@steps/rolling.j2' %}", 'name "steps" under libraries in pack.yaml'),
        ("a: {{ 1 / 0 }}", "pack/main.yaml.j2:4: ZeroDivisionError"),
        ("a: {{ 2 ** 70 }}", "cannot be written as JSON"),
        ("{{ fail('size must be odd') }}", "pack/main.yaml.j2:4: size must be odd"),
        ("a: {{ [1] | random }}", "No filter named 'random'"),
        ("a: {{ 'x' | b64enc }}", 'did you mean "b64encode"?'),
        ("a: {{ name | split }}", "it is a method, as in text.split()"),
        ("a: {{ .Status }}", "{% raw %}"),
        ("a: {{ spec.tls + 1 }}", "a field that is left out is none"),
        ("a: {{ lipsum() }}", '"lipsum" is undefined'),
        ("a: {{ name.__class__ }}", "has no attribute '__class__'"),
        ("a: {{ spec.update({}) }}", 'a dict has no method "update" here'),
        ("{% if %}", "pack/main.yaml.j2:4: Expected an expression"),
        ("---\n" + HEAD, "pack/main.yaml.j2:7: metadata.name: ConfigMap/one is rendered twice"),
        (
            "---\n" + HEAD.replace("ConfigMap", "Secret"),
            "pack/main.yaml.j2:6: kind: Secret (v1) is not under owns",
        ),
        ("---\n" + HEAD.replace("{name:", "{namespace: other, name:"), "only in its own namespace"),
        ("---\n" + HEAD.replace("{{ name }}", "../../x"), "is not a name that Kubernetes allows"),
        ("---\n- a", "a document must be a Kubernetes object"),
    ],
)
def test_a_mistake_names_the_template_and_line(template, expected):
    assert expected in error(template, MACROS)


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{{ m(n + 1) }}{% endmacro %}{{ m(0) }}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(40) }}",
        "{% include 'main.yaml.j2' %}",
        "{{ 'x' | center(10 ** 10) }}",
        "{{ 'x'.ljust(10 ** 10) }}",
        "{{ 'x' * 10 ** 10 }}",
        "{{ [[1] * 1000] * 100000 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ 'a\\nb' | indent(10 ** 10) }}",
        "{{ ('x' * 10 ** 6) | replace('x', 'y' * 10 ** 6) }}",
        "{{ range(99999) | join('x' * 10 ** 6) }}",
        "{{ [1] | batch(10 ** 10, 0) }}",
        "{% set n = namespace(s='x') %}{% for _ in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{% set n = namespace(s=[]) %}{% for _ in range(99) %}{% set n.s = [n.s, n.s] %}{% endfor %}",
        "{% set n = namespace(i=3) %}{% for _ in range(99) %}{% set n.i = n.i * n.i %}{% endfor %}",
    ],
)
def test_a_runaway_template_is_stopped(template):
    assert re.search(
        r"\.j2:\d+: .*(runaway loop|larger than 4 MiB|nested too deeply|at most 128|128 bits)",
        error(template),
    )
