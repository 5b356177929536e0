import pytest

from reconciler.inputs.remote.addresses import GitAddress, OciAddress, is_under, parse_address, parse_prefix
from tests.support.packs import cli

DIGEST, COMMIT = "sha256:" + "a" * 64, "b" * 40


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("oci://r.test:5000/a/b:1.0", OciAddress("r.test:5000", "a/b", "1.0", None)),
        (f"oci://r.test/a:1@{DIGEST}", OciAddress("r.test", "a", "1", DIGEST)),
        ("git+https://g.test/a.git", GitAddress("https://g.test/a.git", "", "")),
        ("git+https://g.test/a//b/c@fix/d", GitAddress("https://g.test/a", "b/c", "fix/d")),
        (f"git+ssh://git@g.test:22/a@{COMMIT}", GitAddress("ssh://git@g.test:22/a", "", COMMIT)),
        ("git+git@g.test:a/b.git//c@v1", GitAddress("git@g.test:a/b.git", "c", "v1")),
    ],
)
def test_an_address_is_read_and_written_back(text, address):
    assert (parse_address(text), str(address)) == (address, text)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("oci://r.test/a", "has no version"),
        ("oci://r.test/A:1", "NAME in lower case"),
        ("oci://r.test/a@sha256:abc", "all 64 digits"),
        ("oci://ann:hunter2@r.test/a:1", "must hold no credential"),
        ("git+https://hunter2@g.test/a", "must hold no credential"),
        ("git+ssh://ann:hunter2@g.test/a", "must hold no credential"),
        ("https://g.test/a", "must be git+https://"),
        ("git+http://g.test/a", "plain HTTP is only for loopback"),
        ("git+https://g.test/a//../b", "must have no .."),
        ("git+https://g.test/a/%2e%2e/b", "escaped dot"),
        ("git+https://g.test/a@v1//b", "its folder before its ref"),
        ("git+https://g.test/a@--help", "must be git+https://"),
    ],
)
def test_a_faulty_address_is_explained_and_not_repeated(text, why):
    with pytest.raises(ValueError, match=why.replace("+", r"\+")) as error:
        parse_address(text)
    assert text not in str(error.value)


def test_a_version_with_a_plus_names_the_tag_that_push_gave_it():
    assert parse_address("oci://r.test/a:1.0.0+b1").tag == "1.0.0_b1"


def test_the_command_line_does_not_repeat_a_password():
    result = cli("crd", "--packs=oci://ann:hunter2@localhost/a:1")
    assert (result.exit_code, "hunter2" in result.output) == (2, False)


@pytest.mark.parametrize(
    ("prefix", "text", "is_allowed"),
    [
        ("oci://r.test", "oci://r.test/a:1", True),
        ("oci://r.test", "oci://r.test.net/a:1", False),
        ("oci://r.test/a/", "oci://r.test/a:1", True),
        ("oci://r.test/a", "oci://r.test/ab:1", False),
        ("git+https://g.test/a", "git+https://g.test/a//b@v1", True),
        ("git+https://g.test/a//b", "git+https://g.test/a//c", False),
        ("git+git@g.test:", "git+git@g.test:a", True),
    ],
)
def test_a_prefix_allows_only_whole_steps(prefix, text, is_allowed):
    assert is_under(parse_address(text), parse_prefix(prefix)) == is_allowed
