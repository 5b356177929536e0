import json

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reconciler.manifests.objects import same
from reconciler.manifests.yaml.documents import parse_documents
from reconciler.manifests.yaml.output import dump, dump_json
from tests.support.strategies import awkward_text, json_values


@pytest.mark.parametrize(
    "text", ["no", "on", "y", "N", "3.10", "0644", "1e3", "1:30", "2026-01-01", "", "null"]
)
def test_strings_that_would_read_as_something_else_are_quoted(text):
    assert dump({"a": text}) == f'a: "{text}"\n'


def test_ordinary_values_stay_readable():
    value = {"args": ["--name=$(POD)", "100m"], "script": "a\n\n  b\n", "ports": [{"port": 80, "x": {}}]}
    assert (
        dump(value)
        == "args:\n  - --name=$(POD)\n  - 100m\nscript: |\n  a\n\n    b\nports:\n  - port: 80\n    x: {}\n"
    )


@given(json_values)
@example({"k" * 2000: {"a": 1}, "j" * 2000: "a\nb"})
@settings(max_examples=500)
def test_what_is_written_reads_back_the_same(value):
    problems = []
    (document,) = parse_documents(dump({"a": value}).encode(), "f", problems)
    assert same(document.value, {"a": value})
    assert same(yaml.load(dump({"a": value}), yaml.CSafeLoader), {"a": value})


@given(st.lists(awkward_text, min_size=100, max_size=100))
@settings(max_examples=4)
def test_kubectl_reads_back_the_same(kube, texts):
    value = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "texts": texts}
    for text in (dump(value), dump_json(value)):
        theirs = kube.kubectl("create", "--dry-run=client", "--validate=false", "-o=json", "-f-", stdin=text)
        assert json.loads(theirs)["texts"] == texts
