import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.adopt.values import Overrides, split
from reconciler.manifests.paths import format_path
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import encode


def moved(values, *contents, **overrides):
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": dict(enumerate(contents))}
    return list(map(format_path, split(values, [secret], Overrides(**overrides)).reasons))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"auth": {"rootPassword": "x", "user": "root"}}, ["auth.rootPassword"]),
        (
            {"AWS_SECRET_ACCESS_KEY": "x", "apiKey": 1, "client-secret": "x"},
            ["AWS_SECRET_ACCESS_KEY", "apiKey", "client-secret"],
        ),
        ({"credentials": {"alice": "x"}}, ["credentials.alice"]),
        ({"tls": {"key": "x", "enabled": True}}, ["tls.key"]),
        ({"env": [{"name": "TZ", "value": "UTC"}, {"name": "DB_PASS", "value": "x"}]}, ["env"]),
        ({"url": "redis://:x@cache", "pem": "-----BEGIN EC PRIVATE KEY-----"}, ["url", "pem"]),
        ({"a": ["--db-password=x"], "b": ["--token", "x"], "c": "run --api-key x"}, ["a", "b", "c"]),
        (
            {"ini": "[db]\npassword = x\n", "json": '{"apiKey": "x"}', "ado": "Server=db;Password=x;"},
            ["ini", "json", "ado"],
        ),
        ({"jdbc": "jdbc:mysql://db/a?user=b&password=x", "go": "root:x@tcp(db)/a"}, ["jdbc", "go"]),
        ({"Authorization": "x", "to": "https://hooks.slack.com/services/x"}, ["Authorization", "to"]),
        (
            {
                "args": ["--token-file=/t", "--password=$(PASSWORD)", "--use-token", "--v=2", "--port", "80"],
                "config": "password: {{ .Values.x }}\nuse_token: true\nsecret_name: db\ntokens:\n  ttl: 1",
                "image": "example.com/external-secrets:v1",
                "url": "http://token-service:8080/a",
                "authorization": {"mode": "RBAC"},
            },
            [],
        ),
        ({"resources": {"limits": None}, "patches": "ours"}, ["resources.limits", "patches"]),
        (
            {"existingSecret": "db", "secretName": "db", "tokenFile": "/t", "password": "", "useToken": True},
            [],
        ),
        ({"imagePullSecrets": [{"name": "hub"}], "tolerations": [{"key": "gpu"}], "bypass": "x"}, []),
        ({"env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "k"}}}]}, []),
    ],
)
def test_secret_values_are_told_by_their_names_and_forms(values, expected):
    assert moved(values) == expected


def test_what_a_chart_puts_into_a_secret_is_secret_whatever_its_name():
    values = {"a": "long-text", "b": "abc", "c": 4711, "d": encode("given"), "e": 7, "replicas": 1, "f": "ab"}
    assert moved(values, "x=long-texts y=abc pin=4711 level=1", "given", "7") == ["a", "b", "c", "d", "e"]


def test_a_password_within_a_text_is_also_hidden_on_its_own():
    assert "battery" in split({"config": "user=a;password=battery;"}, [], Overrides()).texts


def test_flags_overrule_the_guess_and_must_name_a_value():
    values = {"a": {"b": 1, "c": 2}, "token": "public"}
    assert moved(values, secret=[("a",)], plain=[("token",)]) == ["a.b", "a.c"]
    with pytest.raises(InputError, match=r"has no value a\.x"):
        moved(values, secret=[("a", "x")])


def merged(left, right):
    if not (isinstance(left, dict) and isinstance(right, dict)):
        return right
    return left | {key: merged(left.get(key), value) for key, value in right.items()}


KEYS = st.sampled_from(["a", "name", "value", "password", "patches"])
TREES = st.recursive(
    st.sampled_from([None, True, 0, "", "text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@given(st.dictionaries(KEYS, TREES))
def test_the_two_parts_merge_to_the_values(values):
    parts = split(values, [], Overrides())
    assert merged(parts.spec, parts.secret) == values
