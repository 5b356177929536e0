import pytest

from reconciler.manifests.paths import format_path, parse_path, remove, select

POD = {"labels": {"a.io/b": "x"}, "containers": [{"name": "a", "image": "1"}, {"name": "b c", "image": "2"}]}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('labels["a.io/b"]', ["x"]),
        ("containers[1].image", ["2"]),
        ("containers[*].image", ["1", "2"]),
        ("containers[name=a].image", ["1"]),
        ('containers[name="b c",image=2].name', ["b c"]),
        ("containers[name=z].image", []),
        ("labels[0]", []),
    ],
)
def test_a_path_selects_and_prints_as_it_was_written(text, values):
    assert [value for _, value in select(POD, parse_path(text))] == values
    assert format_path(parse_path(text)) == text


@pytest.mark.parametrize("text", ["", "a..b", "/spec/replicas", "a[", "a[name]"])
def test_other_text_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="write it like"):
        parse_path(text)


def test_remove_takes_every_match():
    value = {"items": [{"kind": "a"}, {"kind": "b"}, {"kind": "a"}]}
    remove(value, parse_path("items[kind=a]"))
    assert value == {"items": [{"kind": "b"}]}
