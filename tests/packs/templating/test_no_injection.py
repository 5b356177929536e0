"""No string in a spec can change the structure of the output, or show up in another resource's."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.packs import make_pack, render_spec
from tests.support.strategies import awkward_text

LIBRARY = """
{% set imported %}{{ spec.b }}{% endset %}
{% set state = namespace(last="") %}
{% macro same(value) %}{{ value }}{% endmacro %}
{% macro wrap() %}{{ caller() }}{% endmacro %}
{% macro pass_on(value) %}{{ caller(value) }}{% endmacro %}
{% macro swap(value) %}{{ state.last }}{% set state.last = value %}{% endmacro %}
"""
HEAD = """{% import "_library.j2" as lib %}{% from "_library.j2" import same, imported without context %}
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
"""

# Each is a piece of template, and the text that it must give for a spec.
sources = st.sampled_from(
    [
        ("{{ spec.a }}", lambda spec: spec["a"]),
        ("{{ spec.b }}", lambda spec: spec["b"]),
        ("{{ imported }}", lambda spec: spec["b"]),
        ("{{ lib.imported }}", lambda spec: spec["b"]),
        ("{{ same(spec.a) }}", lambda spec: spec["a"]),
        ("{% include '_included.j2' %}", lambda spec: spec["a"]),
        ("{{ spec.a ~ spec.b }}", lambda spec: spec["a"] + spec["b"]),
        ("{% set _ = lib.swap(spec.a) %}{{ lib.swap(spec.b) }}", lambda spec: spec["a"]),
    ]
)
wrappers = st.sampled_from(
    [
        ("{% call lib.wrap() %}BODY{% endcall %}", str),
        ("{% call(v) lib.pass_on(spec.a) %}BODY{% endcall %}", str),
        ("{% filter string %}BODY{% endfilter %}", str),
        ("{% filter upper %}BODY{% endfilter %}", str.upper),
        ("{% filter reverse %}BODY{% endfilter %}", lambda text: text[::-1]),
        ("{% filter default(spec.a) %}BODY{% endfilter %}", str),
        ("{% set x %}BODY{% endset %}{{ x }}", str),
        ("{% set x | trim %}BODY{% endset %}{{ x }}", str.strip),
        ("{% set x %}BODY{% endset %}{{ x[1:] }}", lambda text: text[1:]),
        ("{% set x %}BODY{% endset %}{{ same(x) }}", str),
        ("{% set x %}BODY{% endset %}{{ x + x }}", lambda text: text * 2),
        ("{% set x %}BODY{% endset %}{{ [x] | join }}", str),
        ("{% for _ in [1, 2] %}BODY{% endfor %}", lambda text: text * 2),
        ("{% for _ in [1] recursive %}BODY{% endfor %}", str),
        ("{% with y = spec.b %}BODY{% endwith %}", str),
    ]
)
# Where the piece stands, and the value that must come of its text.
places = st.sampled_from(
    [
        (" BODY", lambda text: text),
        (' "BODY"', lambda text: text),
        (" 'BODY'", lambda text: text),
        (" pre-BODY # BODY", lambda text: f"pre-{text}"),
        (" [BODY, 1]", lambda text: [text, 1]),
        (" { BODY: 1 }", lambda text: {text: 1}),
        (" |\n  first\n  BODY.\n  last", lambda text: f"first\n{text}.\nlast\n"),
        ("\n  {% set z %}a: BODY\nb: 1{% endset %}{{ z | indent(2) }}", lambda text: {"a": text, "b": 1}),
        ("\n  {% set z %}a: BODY\nb: 1{% endset %}{{ z }}", lambda text: {"a": text, "b": 1}),
    ]
)
fields = st.tuples(places, st.lists(wrappers, max_size=3), sources)
specs = st.fixed_dictionaries({"a": awkward_text, "b": awkward_text})


def write(field):
    (place, _), wrapping, (text, _) = field
    for wrapper, _ in wrapping:
        text = wrapper.replace("BODY", text)
    return place.replace("BODY", text)


def expect(field, spec):
    (_, placed), wrapping, (_, source) = field
    text = source(spec)
    for _, effect in wrapping:
        text = effect(text)
    return placed(text)


@given(st.lists(fields, min_size=1, max_size=3), st.lists(specs, min_size=2, max_size=3))
@settings(max_examples=400)
def test_every_value_arrives_as_text_in_its_own_place(fields, specs):
    template = HEAD + "".join(f"field{number}:{write(field)}\n" for number, field in enumerate(fields))
    pack = make_pack(template, {"_library.j2": LIBRARY, "_included.j2": "{{ spec.a }}"})
    for spec in specs:
        (manifest,) = render_spec(pack, spec)
        assert (manifest.pop("apiVersion"), manifest.pop("kind"), manifest.pop("metadata")["name"]) == (
            "v1",
            "ConfigMap",
            "a",
        )
        assert manifest == {f"field{number}": expect(field, spec) for number, field in enumerate(fields)}


def test_state_in_an_imported_template_does_not_reach_the_next_resource():
    pack = make_pack(HEAD + 'seen: "{{ lib.swap(spec.a) }}"', {"_library.j2": LIBRARY})
    assert [render_spec(pack, {"a": text, "b": ""})[0]["seen"] for text in ("private", "other")] == ["", ""]
