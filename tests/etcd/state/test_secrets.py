import pytest

from reconciler.etcd.state.secrets import texts_in
from reconciler.manifests.secrets import encode


def tried(text):
    return texts_in({"data": {"tried": encode(text)}}, "tried")


def test_a_list_of_passwords_is_read_and_a_missing_one_is_empty():
    assert (tried('["a", "b"]'), tried(""), texts_in(None, "tried")) == (("a", "b"), (), ())


@pytest.mark.parametrize(
    "text", ['["a', "a", '"a"', "1", "null", '{"a": 1}', '["a", 1]', "[" * 5000], ids=lambda text: text[:10]
)
def test_anything_else_is_unknown(text):
    assert tried(text) is None
