import json

import pytest

from reconciler.manifests.problems import InputError
from reconciler.manifests.yaml import documents
from reconciler.manifests.yaml.documents import parse_documents

CLEAN = "apiVersion: v1\nkind: A\nspec:\n  text: |\n    é \U0001f980\n    two\n  size: 3\n"
VALUE = {"apiVersion": "v1", "kind": "A", "spec": {"text": "é \U0001f980\ntwo\n", "size": 3}}
SCALARS = (
    "[N, no, on, y, 0644, 0o644, 1e3, 1_000, 2026-01-01, 1:30, 08, +1, 1., .5, 0b11, -0x1f, 1e400, =, ._5, "
    "3.10, ~, Null, nULL, http://x:2379, !!str 5, !!int '5', !!binary aGk=, 0.5m, 1e21]"
)


def read(data):
    problems = []
    values = [
        item.value
        for item in parse_documents(data if isinstance(data, bytes) else data.encode(), "f.yaml", problems)
    ]
    return values, list(map(str, problems))


def test_scalars_read_as_in_kubectl():
    (values,), _ = read(SCALARS)
    assert (
        json.dumps(values[:11]) == '[false, false, true, true, 420, 420, 1000, 1000, "2026-01-01", "1:30", 8]'
    )
    assert "http://x:2379" in values


def test_the_real_kubectl_agrees(kube):
    text = f"""
        apiVersion: v1
        kind: ConfigMap
        metadata: {{name: a, namespace: {kube.namespace}}}
        scalars: {SCALARS}
        keys: {{1.50: a, 0x10: b, on: c, 1e3: d}}
        merged: {{a: 1, <<: [{{a: 2, b: 1}}, {{b: 3, c: 1}}], c: 5}}
    """
    theirs = json.loads(
        kube.kubectl("create", "--dry-run=client", "--validate=false", "-o=json", "-f-", stdin=text)
    )
    assert json.dumps(read(text)[0][0], sort_keys=True) == json.dumps(theirs, sort_keys=True)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(b"\xfe\xff" + CLEAN.encode("utf-16-be"), id="big-endian"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(f"---\n# nothing\n---\n{CLEAN}...\n---\n", id="empty documents"),
        pytest.param(f"%YAML 1.1\n---\n{CLEAN}", id="directive"),
        pytest.param(f"# first\n\ufeff---\n{CLEAN}", id="joined files"),
        pytest.param(CLEAN.replace("size: 3", "<<: &shared {size: 3}"), id="merge key"),
        pytest.param(json.dumps(VALUE), id="JSON with surrogate pairs"),
        pytest.param(json.dumps(VALUE, indent="\t", ensure_ascii=False), id="JSON with tabs"),
        pytest.param(json.dumps({"apiVersion": "v1", "kind": "List", "items": [VALUE]}), id="List"),
    ],
)
def test_files_as_people_save_them(data):
    assert read(data) == ([VALUE], [])


def test_json_objects_in_a_row():
    assert read('{"a": "\x7f"}\n{"a": 2,\n "a": 3}') == (
        [{"a": "\x7f"}, {"a": 3}],
        ["f.yaml:3: a: this key is set twice: remove one"],
    )


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
DEEP_BY_ALIAS = "a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nb:\n  c: 1\n  c: 2", "f.yaml:4: b.c: this key is set twice"),
        ("a:\n\tb: 1", "f.yaml:2: YAML is indented with spaces: replace the tab"),
        pytest.param(BOMB, "f.yaml:17: aliases expand to more than 8 MiB", id="alias bomb"),
        pytest.param("a: " + "[" * 100_000, "f.yaml:1: nested more than 100 levels", id="deep"),
        pytest.param('{"a":' * 100_000, "f.yaml:1: nested more than 100 levels", id="deep JSON"),
        pytest.param(DEEP_BY_ALIAS, "f.yaml:2: nested more than 100 levels", id="deep by alias"),
        ("a: &a [*a]", "f.yaml:1: this alias has no anchor before it"),
        ("a: 1\nb: .inf", "f.yaml:2: JSON has no infinity"),
        ("a: \x1b[0m", "f.yaml:1: YAML cannot hold the character U+001B"),
        ('{"a": "\\ud800"}', "f.yaml:1: YAML cannot hold the character U+D800"),
        ("a: !!python/object/apply:os.getcwd x", "f.yaml:1: this tag is unknown"),
        ("a: {{ b }}", "f.yaml:1: a key must be a string"),
        ("a: 1\nb: 'open\n", "(while scanning a quoted scalar that starts on line 2)"),
    ],
)
def test_mistakes_name_file_and_line(text, expected):
    (problem,) = read(text)[1]
    assert expected in problem


def test_documents_after_a_broken_one_are_still_read():
    values, problems = read("a: 1\n---\nb: c: d\n---\ne: 1\ne: 2\n")
    assert values == [{"a": 1}, {"e": 2}]
    assert [problem.split(": ")[0] for problem in problems] == ["f.yaml:3", "f.yaml:6"]


def test_other_encodings_are_refused_with_the_line():
    with pytest.raises(InputError, match=r"f\.yaml:2: not UTF-8 text"):
        read("a: 1\nb: é".encode("latin-1"))


def test_a_huge_file_is_refused_unparsed(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(documents.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="huge: larger than 32 MiB"):
        documents.read_file(tmp_path / "huge", "huge")
