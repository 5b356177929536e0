import pytest

from reconciler.packs.loader import load_packs
from tests.support.packs import pack_files, write_files, write_pack


def problems(folder):
    return [str(problem).removeprefix(f"{folder}/") for problem in load_packs([folder])[1]]


def with_field(**schema):
    return {"schema": {"type": "object", "properties": {"a": schema}}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"onws": []}, 'onws: unknown field; did you mean "owns"?'),
        ({"driver": "ectd"}, 'no driver "ectd" is installed; did you mean "etcd"?'),
        ({"resource": {"group": "nodots"}}, 'as "apps.example.com" does'),
        (with_field(type="str"), "schema.properties.a.type: must be one of"),
        (with_field(description="x"), "schema.properties.a: needs a type"),
        (with_field(type="array"), "type: array and items go together"),
        (with_field(type="string", defualt="x"), 'did you mean "default"?'),
        (with_field(type="string", default=1), "schema.properties.a.default: must be a string"),
        (with_field(type="string", pattern="(?<=a)b"), "pattern: not an RE2 regular expression"),
        (
            with_field(type="string", **{"x-kubernetes-validations": [{"rule": "self =="}]}),
            "rule: not valid CEL",
        ),
        (
            {"statusSchema": {"type": "object", "properties": {"conditions": {"type": "string"}}}},
            "rename yours",
        ),
    ],
)
def test_a_mistake_in_pack_yaml_is_named_with_its_line(tmp_path, options, expected):
    (problem,) = problems(write_pack(tmp_path, **options))
    assert problem.startswith("pack.yaml:")
    assert problem.split(":")[1].isdigit()
    assert expected in problem


def test_mistakes_in_several_files_come_together(tmp_path):
    found = problems(write_pack(tmp_path, "{% if %}", {"_b.j2": "\n{{ }}", "c.yml.j2": ""}, unknown=1))
    assert [problem.split(":")[0] for problem in found] == ["pack.yaml", "_b.j2", "main.yaml.j2", "c.yml.j2"]


def test_a_pack_without_templates_does_not_load(tmp_path):
    write_pack(tmp_path)
    (tmp_path / "main.yaml.j2").unlink()
    assert "has no template" in problems(tmp_path)[0]


def test_a_link_out_of_the_pack_is_refused(tmp_path):
    write_files(tmp_path, {"private": "text"})
    (write_pack(tmp_path / "pack") / "_stolen.j2").symlink_to(tmp_path / "private")
    assert problems(tmp_path / "pack") == ["_stolen.j2: is a link that leaves the pack: copy the file in"]


def test_the_digest_follows_the_content_and_not_the_layout_or_line_ends(tmp_path):
    mounted = tmp_path / "mounted"
    write_files(
        mounted / "..2030_01_01", {name: text.replace("\n", "\r\n") for name, text in pack_files().items()}
    )
    (mounted / "..data").symlink_to("..2030_01_01")
    for name in pack_files():
        (mounted / name).symlink_to(f"..data/{name}")
    folders = [write_pack(tmp_path / "plain"), mounted, write_pack(tmp_path / "edited", "# other")]
    plain, as_config_map, edited = (load_packs([folder])[0][0].digest for folder in folders)
    assert plain == as_config_map != edited


def test_a_folder_of_packs_loads_those_that_are_sound(tmp_path):
    write_pack(tmp_path / "a", kind="A")
    write_pack(tmp_path / "b", "{% if %}", kind="B")
    write_pack(tmp_path / "c", "# other", kind="A")
    assert [pack.kind.name for pack in load_packs([tmp_path])[0]] == ["A"]
    assert "also defines A" in problems(tmp_path)[1]
