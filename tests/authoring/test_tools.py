import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from reconciler.packs.render.objects import VARIABLES, Inputs, template_variables
from tests.support.etcd import etcd_cluster
from tests.support.packs import ROOT, admitted, cli, make_pack, sample, write_files
from tests.support.waiting import eventually


@pytest.fixture
def pack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("init", "site").exit_code == 0
    return tmp_path / "site"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_bundled_packs_pass_their_own_checks():
    assert cli("lint", "--strict").exit_code == 0
    assert cli("test").stderr == "13 passed\n"


@pytest.mark.parametrize(
    ("folder", "kind", "plural"), [("my-proxy", "MyProxy", "myproxies"), ("no", "No", "nos")]
)
def test_init_writes_a_pack_that_passes(tmp_path, monkeypatch, folder, kind, plural):
    cli("init", tmp_path / folder, "--group", "apps.example.org")
    monkeypatch.chdir(tmp_path / folder)
    assert (cli("lint", "--strict").exit_code, cli("test").stderr) == (0, "1 passed\n")
    assert yaml.safe_load(cli("crd", "--packs=.").stdout)["spec"]["names"] == {"kind": kind, "plural": plural}


def test_init_overwrites_nothing_and_refuses_a_bad_name(pack):
    assert "is not empty" in cli("init", "site").stderr
    assert "give another with --kind" in cli("init", "2fa").stderr
    assert not (pack.parent / "2fa").exists()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("{{ nmae }}", '"nmae" is undefined; did you mean "name"?'),
        ("{{ spec.replica }}", 'the schema has no spec.replica; did you mean "replicas"?'),
        ("{{ reads.database.data }}", "the schema has no reads.database"),
        ("{% include '_nope.j2' %}", 'the pack has no template "_nope.j2"'),
        ("{{ checksum('Configmap', name) }}", 'the pack owns no Configmap; did you mean "ConfigMap"?'),
        ("{{ live('Pod', name) }}", "the pack owns no Pod"),
    ],
)
def test_lint_finds_mistakes_in_branches_that_no_example_takes(pack, line, expected):
    write_files(pack, {"rare.yaml.j2": f"{{% if spec.page.startswith('rare') %}}\n{line}\n{{% endif %}}\n"})
    result = cli("lint", "site")
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: site/rare.yaml.j2:2: {expected}")


def test_lint_knows_every_variable():
    pack = make_pack()
    assert tuple(template_variables(pack, Inputs(admitted(pack, sample()), {}))) == VARIABLES


def test_lint_checks_examples_and_warns(pack):
    edit(pack / "pack.yaml", "      description: The text to serve.\n", "")
    edit(pack / "pack.yaml", "owns:\n", "owns:\n  - {apiVersion: v1, kind: Secret}\n")
    result = cli("lint", "site")
    assert (result.exit_code, cli("lint", "site", "--strict").exit_code) == (0, 1)
    assert "schema.properties.page: has no description" in result.stderr
    assert "no example renders a Secret" in result.stderr
    edit(pack / "server.yaml.j2", "containerPort", "containerPrt")
    assert 'did you mean "containerPort"?' in cli("lint", "site").stderr
    edit(pack / "pack.yaml", "type: string", "type: text")
    assert cli("lint", "site").exit_code == 1


def test_lint_runs_the_status_template(pack):
    write_files(pack, {"_status.yaml.j2": "ulr: x"})
    assert "site/_status.yaml.j2:1: ulr: unknown field" in cli("lint", "site").stderr


def test_a_golden_file_shows_what_changed_until_it_is_updated(pack):
    edit(pack / "server.yaml.j2", "port: 80,", "port: 81,")
    result = cli("test", "site")
    assert result.exit_code == 1
    assert "    -      port: 80\n    +      port: 81\n" in result.stdout
    assert [cli("test", "site", *flags).stderr for flags in (["--update"], [])] == [
        "1 updated\n",
        "1 passed\n",
    ]


def test_an_error_is_expected_only_on_request(pack):
    example, errors = pack / "examples/bad.yaml", pack / "examples/bad.errors.txt"
    example.write_text((pack / "examples/hello.yaml").read_text() + "  replicas: -1\n")
    assert cli("test", "site", "--update").exit_code == 1
    errors.touch()
    assert "unexpected error: spec.replicas" in cli("test", "site").stdout
    assert cli("test", "site", "--update").exit_code == 0
    assert errors.read_text() == "spec.replicas: must be at least 0\n"
    assert (cli("test", "site").exit_code, cli("lint", "site").exit_code) == (0, 0)
    edit(example, "-1", "1")
    assert "says that it should fail" in cli("test", "site", "--update").stdout
    example.unlink()
    assert "Its example is gone" in cli("test", "site").stdout


@pytest.mark.slow
def test_watch_shows_each_save_and_survives_a_broken_one(pack):
    log = pack / "examples/output.log"
    with log.open("w") as output:
        command = [
            sys.executable,
            "-m",
            "reconciler",
            "render",
            "site/examples/hello.yaml",
            "--packs=site",
            "--watch",
        ]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        eventually(lambda: "kind: Deployment" in log.read_text())
        edit(pack / "server.yaml.j2", "port: 80,", "port: {{ ,")
        eventually(lambda: "error: site/server.yaml.j2:" in log.read_text())
        edit(pack / "server.yaml.j2", "port: {{ ,", "port: 80, appProtocol: http,")
        eventually(lambda: "@@ spec.ports[port=80].appProtocol @@\n  + http\n" in log.read_text())
        (pack / "examples/new").write_text((pack / "examples/hello.yaml").read_text() + "  replicas: 2\n")
        (pack / "examples/new").rename(pack / "examples/hello.yaml")
        eventually(lambda: "@@ spec.replicas @@\n  - 1\n  + 2\n" in log.read_text())
        assert log.read_text().count("kind: Deployment") == 1
    finally:
        process.kill()
        process.wait()


def validator(*arguments):
    schema = json.loads(cli("schema", *arguments).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_editor_schema_of_pack_yaml():
    packs = validator()
    for file in [*ROOT.glob("templates/*/pack.yaml"), ROOT / "examples/widget/pack.yaml"]:
        definition = yaml.safe_load(file.read_text())
        packs.validate(definition)
    assert not packs.is_valid(definition | {"onws": []})
    assert not packs.is_valid(definition | {"schema": {"properties": {"a": {"items": {"tpye": "string"}}}}})


def test_the_editor_schema_of_a_resource():
    resources = validator("etcd")
    resources.validate(yaml.safe_load((ROOT / "templates/etcd/examples/patched.yaml").read_text()))
    resources.validate(
        etcd_cluster(storageSpec={"volumeSizeRequest": 100}) | {"metadata": {"name": "a", "labels": {}}}
    )
    for mistake in ({"sise": 1}, {"size": "3"}, {"podTemplate": {"spec": {"tolerations": [{"kye": "a"}]}}}):
        assert not resources.is_valid(etcd_cluster(**mistake))


@pytest.mark.slow
def test_kustomizes_generated_names_reach_the_spec(tmp_path, clients):
    resource = (
        ROOT / "templates/webapp/examples/minimal.yaml"
    ).read_text() + "  secrets: [{name: database}]\n"
    kustomization = {
        "resources": ["app.yaml"],
        "configurations": ["names.yaml"],
        "secretGenerator": [{"name": "database", "literals": ["a=b"]}],
    }
    write_files(
        tmp_path,
        {
            "app.yaml": resource,
            "names.yaml": cli("crd", "--kustomize").stdout,
            "kustomization.yaml": json.dumps(kustomization),
        },
    )
    result = cli("render", tmp_path)
    assert "name: database-" in result.stdout
    assert "unknown" not in result.output
