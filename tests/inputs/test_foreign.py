import pytest

from tests.support.gitops import Rendered, resource

CHART = {"chart/Chart.yaml": "apiVersion: v2\nname: a\nversion: 1.0.0\n"}
TEMPLATE = "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}\n"
OURS = TEMPLATE.replace("v1\nkind: Service", "tests.example.com/v1\nkind: Sample")


@pytest.mark.parametrize(
    "files",
    [
        {"tool.yml": "password: !vault main"},
        {"tsconfig.json": '{\n  // a comment\n  "strict": true,\n  "a" "b"\n}'},
        {"settings.yaml": "a: 1\na: 2"},
        {"playbook/service.yaml": TEMPLATE},
        CHART | {"chart/templates/a.yaml": TEMPLATE, "chart/templates/b.yaml": '{{- include "all" . }}'},
    ],
)
def test_another_tools_file_is_passed_over_unless_it_is_named(gitops, files):
    gitops.write(files | {"one.yaml": resource()})
    rendered = Rendered()
    assert (rendered.names, rendered.stderr) == (["default/one"], "")
    assert Rendered(list(files)[-1]).exit_code == 2


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.yaml": OURS}, "a.yaml:4"),
        ({"a.yaml": "token: !env A\n---\nkind: Sample\n"}, "a.yaml:1"),
        ({"a.yaml": '{"apiVersion": "tes'}, "a.yaml:"),
        ({"a.yaml": "<<<<<<< HEAD\nspec:\n\ta: b"}, "a.yaml:"),
        ({"a.yaml": "{"}, "a.yaml:"),
        ({"a.yaml": TEMPLATE.replace("Service", "{{ kind }}")}, "a.yaml:2"),
        (CHART | {"chart/templates/a.yaml": OURS}, "chart: is a Helm chart that may hold a resource"),
        (
            CHART
            | {"chart/templates/a.yaml": "{{ toYaml .Values.x }}", "chart/values.yaml": "x: {kind: Sample}"},
            "chart: is a Helm chart that may hold a resource",
        ),
    ],
)
def test_a_file_that_might_hold_a_resource_is_an_error(gitops, files, expected):
    gitops.write(files | {"one.yaml": resource()})
    rendered = Rendered()
    assert (rendered.exit_code, rendered.names) == (2, [])
    assert f"error: {expected}" in rendered.stderr
