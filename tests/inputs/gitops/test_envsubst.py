import pytest

from reconciler.inputs.gitops.envsubst import BadSubstitution, substitute

VALUES = {"A": "abcABC123abc", "HOST": "kv.shop.example", "EMPTY": "", "BIG": "x" * 100_000}


def expand(text):
    return substitute(text, lambda name, has_default: VALUES.get(name, ""))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A $${A} $$ a$", "$A ${A} $ a$"),
        ("${HOST}:${NONE}", "kv.shop.example:"),
        ("${EMPTY:=a} ${NONE:-b:c} ${NONE=} ${HOST:-d}", "a b:c  kv.shop.example"),
        ("${NONE:=x-${HOST%%.*}-y}", "x-kv-y"),
        ("${#A} ${A^} ${A^^} ${A,,}", "12 AbcABC123abc ABCABC123ABC abcabc123abc"),
        ("${A:3} ${A:3:3} ${A:40} ${A:x}", "ABC123abc ABC  abcABC123abc"),
        ("${HOST#*.} ${HOST##*.} ${HOST%.*} ${HOST%%.*}", "shop.example example kv.shop kv"),
        ("${HOST#[a-k]?} ${HOST#no} ${HOST#[z-a]}", ".shop.example kv.shop.example kv.shop.example"),
        ("${A/abc/-} ${A//abc/} ${A/#abc/-} ${A/%abc/-}", "-ABC123abc ABC123 -ABC123abc abcABC123-"),
        (r"${HOST//./\/}", "kv/shop/example"),
    ],
)
def test_the_functions_of_flux(text, expected):
    assert expand(text) == expected


@pytest.mark.parametrize("text", ["${A", "${}", "${A B}", "${A:-${B}", "${N:-" * 50, "${BIG//x/${BIG}}"])
def test_what_is_malformed_or_grows_without_bounds_is_refused(text):
    with pytest.raises(BadSubstitution):
        expand(text)
