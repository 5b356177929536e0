import gzip
import os
import random

import pytest

from reconciler.manifests.problems import InputError
from reconciler.packs.charts import files
from reconciler.packs.loader import load_pack, read_files
from tests.support.charts import config_map_template, render_pack, write_chart_pack
from tests.support.packs import write_files

TEMPLATE = config_map_template("a: b")


def load(folder):
    return load_pack(read_files(folder), "pack")


@pytest.mark.parametrize(
    "name", ["templates/main.yaml", "logo.png", "notes.j2", ".env", "charts/db/values.yaml"]
)
def test_every_file_counts_in_the_digest(tmp_path, name):
    chart = write_chart_pack(tmp_path, TEMPLATE, {name: ""}) / "charts/app"
    digests = set()
    for content in (b"\xff{% \n", b"\xff{% \r\n"):
        (chart / name).write_bytes(content)
        digests.add(load(tmp_path).digest)
    assert len(digests) == 2


def test_helmignore_leaves_out_what_it_does_for_helm(helm, tmp_path):
    patterns = "# comment\r\n*.md\n/top.txt\nci/\ndocs/*.png\nnote-[^a].txt\n\n"
    names = ["a.md", "x/b.md", "top.txt", "x/top.txt", "ci/a", "x/ci", "docs/a.png", "docs/x/a.png"]
    chart = dict.fromkeys([*names, "note-a.txt", "note-b.txt", "templates/.swp"], "{{") | {
        ".helmignore": patterns
    }
    template = config_map_template('names: "{{ range $name, $_ := .Files }}{{ $name }} {{ end }}"')
    pack = write_chart_pack(tmp_path, template, chart)
    seen = ".helmignore docs/x/a.png note-a.txt x/ci x/top.txt "
    assert f'names: "{seen}"' in helm.template(pack / "charts/app")
    assert f'names: "{seen}"' in render_pack(pack).stdout
    before = load(pack).digest
    assert load(write_files(pack, {"charts/app/ci/b": "new"})).digest == before


@pytest.mark.parametrize(
    ("link", "target", "said"),
    [
        ("charts/app/file", "outside/file", "link that leaves the pack"),
        ("charts/app/folder", "outside", "link that leaves the pack"),
        ("charts/app/.helmignore", "outside/file", "link that leaves the pack"),
        ("charts/app/templates/gone.yaml", "pack/nothing", "is missing"),
    ],
)
def test_links_must_lead_to_files_in_the_pack(tmp_path, link, target, said):
    pack = write_chart_pack(write_files(tmp_path, {"outside/file": "private"}) / "pack", TEMPLATE)
    (pack / link).symlink_to(tmp_path / target)
    with pytest.raises(InputError, match=said):
        load(pack)


def test_links_within_the_pack_are_followed_once(tmp_path):
    pack = write_chart_pack(tmp_path, TEMPLATE, files={"shared/a.txt": "a"})
    (pack / "charts/app/shared").symlink_to("../../shared")
    (pack / "charts/app/again").symlink_to(".")
    assert sorted(load(pack).charts[0].files) == ["Chart.yaml", "shared/a.txt", "templates/main.yaml"]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"path": "../app"}, r"charts\[0\].path: must be a folder or a .tgz inside the pack"),
        ({"path": "/app"}, "inside the pack"),
        ({"path": "."}, "inside the pack"),
        ({"path": "charts/typo"}, "charts/typo: is missing"),
        ({"path": "charts"}, "is not a chart: it has no Chart.yaml"),
        ({"path": "examples/one.yaml"}, "is not a whole .tgz"),
        ({"path": "pack.yaml"}, "inside the pack"),
        ({"path": 1}, "must be a string"),
        ({"values": "values.yaml.j2"}, 'did you mean "_values.yaml.j2"'),
        ({"kubeVersion": "latest"}, r"charts\[0\].kubeVersion"),
        ({"apiVersions": ["a,b"]}, r"apiVersions\[0\]"),
        ({"namespace": "other"}, "the release is in the resource's namespace"),
    ],
)
def test_mistakes_in_pack_yaml(tmp_path, rule, said):
    with pytest.raises(InputError, match=said):
        load(write_chart_pack(tmp_path, TEMPLATE, rule=rule))


def test_a_chart_that_has_lost_its_templates_does_not_load(tmp_path):
    pack = write_chart_pack(tmp_path, TEMPLATE, {".helmignore": "templates/"})
    with pytest.raises(InputError, match="has no templates"):
        load(pack)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda: random.Random(1).randbytes(files.MAX_COMPRESSED_BYTES), "at most 1 MiB when compressed"),
        (lambda: gzip.compress(bytes(1 << 20)) * 70, "at most 10,000 files and 32 MiB"),
        (lambda: files.to_archive({"Chart.yaml": b"name: db"})[:-9], "charts/db.tgz: is not a whole .tgz"),
    ],
)
def test_what_is_too_large_or_cut_short_is_refused(tmp_path, content, said):
    pack = write_chart_pack(tmp_path, TEMPLATE, {"charts/db.tgz": ""})
    (pack / "charts/app/charts/db.tgz").write_bytes(content())
    with pytest.raises(InputError, match=said):
        load(pack)


def test_a_pipe_is_not_read(tmp_path):
    os.mkfifo(write_chart_pack(tmp_path, TEMPLATE) / "charts/app/pipe")
    with pytest.raises(InputError, match="no ordinary file"):
        load(tmp_path)
