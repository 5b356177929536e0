from pathlib import Path

import pytest

from reconciler.manifests.problems import InputError
from reconciler.preview.environments.file import MAX_ENVIRONMENTS, read_environments
from tests.support.packs import cli, write_files


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="all.yaml"):
        write_files(tmp_path, {name: text})
        return read_environments(Path(name), name)

    return read


def test_paths_are_one_or_a_list_and_start_from_the_file(read):
    text = (
        "- {name: a, path: ../apps, values: [x, z], context: c}\n- {name: b, path: [., ../-], values: null}"
    )
    first, second = read(text, "ci/all.yaml")
    assert (first.path_arguments, first.values, first.context) == (
        ["apps"],
        (Path("ci/x"), Path("ci/z")),
        "c",
    )
    assert (second.path_arguments, second.values, second.context) == (["ci", "./-"], (), None)


def test_a_link_to_the_file_or_its_folder_does_not_move_its_paths(read):
    read("- {name: a, path: ../apps}", "deep/ci/all.yaml")
    Path("file.yaml").symlink_to("deep/ci/all.yaml")
    Path("folder").symlink_to("deep/ci")
    for link in ("file.yaml", "folder/all.yaml"):
        (entry,) = read_environments(Path(link), link)
        assert entry.paths[0].resolve() == Path("deep/apps").resolve()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("# nothing\n", "all.yaml: is empty, and must hold one list of environments, such as"),
        ("[]", "all.yaml:1: this file must hold one list"),
        ("environments:\n- {name: a, path: a}", "all.yaml:1: this file must hold one list"),
        ("- {name: a, path: a}\n---\n- {name: b, path: b}", "all.yaml:3: this file must hold one list"),
        ("- dev", "all.yaml:1: an environment must be a map"),
        ("- {path: a}", "all.yaml:1: name: is required: add it"),
        ("- {name: a}", "all.yaml:1: path: is required: add it"),
        ("- {name: no, path: a}", "all.yaml:1: name: must be a string, not a boolean: quote it"),
        ('- {name: "a\\n", path: a}', "all.yaml:1: name: has a control character"),
        (f"- {{name: {'a' * 101}, path: a}}", "all.yaml:1: name: must have at most 100 characters"),
        ("- {name: a, path: []}", "all.yaml:1: path: must not be empty"),
        ("- {name: a, path: null}", "all.yaml:1: path: must not be empty"),
        ("- {name: a, path: ''}", "all.yaml:1: path: must not be empty"),
        ('- {name: a, path: "a\\0"}', "all.yaml:1: path: has a control character"),
        (
            "- name: a\n  path:\n  - a\n  - 1",
            "all.yaml:4: path[1]: must be a string, not an integer: quote it",
        ),
        (
            "- {name: a, path: a, values: /a}",
            "all.yaml:1: values: is absolute: give it relative to this file",
        ),
        ("- {name: a, path: a, values: {domain: a}}", "all.yaml:1: values: must name a file: move these"),
        ("- {name: a, path: a, context: ''}", "all.yaml:1: context: must not be empty"),
        ("- name: a\n  path: a\n  contxt: a", 'all.yaml:3: contxt: unknown field; did you mean "context"?'),
        (
            "- {name: a, path: a}\n- {name: a, path: b}",
            "all.yaml:2: name: is also the name in line 1: rename",
        ),
        pytest.param(
            "".join(f"- {{name: e{at}, path: a}}\n" for at in range(MAX_ENVIRONMENTS + 1)),
            "all.yaml: has more than 200 environments: split it",
            id="too many",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line_and_field(read, text, error):
    with pytest.raises(InputError) as raised:
        read(text)
    (problem,) = raised.value.problems
    assert str(problem).startswith(error)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--live"], "give either PATH or --environments FILE"),
        (["--live", "--environments=all.yaml", "apps"], "give either PATH or --environments FILE"),
        (["--live", "--environments=all.yaml", "--context=a"], "--context does not go with --environments"),
        (["--environments=all.yaml"], "give either --base REF"),
    ],
)
def test_flags_that_contradict_the_file_are_refused(read, arguments, error):
    read("- {name: a, path: a}")
    result = cli("diff", *arguments)
    assert result.exit_code == 2
    assert error in result.stderr
