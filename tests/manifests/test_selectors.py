from reconciler.manifests.selectors import matches
from tests.support.objects import manifest

SELECTORS = [
    "a",
    "!a",
    "a=1",
    "a == 1",
    "a!=1",
    "a=",
    "a in (1, 2)",
    "a notin (1),b",
    "a>1",
    "a<2,!b",
    "x.io/c=d",
]
LABELS = [{}, {"a": "1"}, {"a": "2", "b": "x"}, {"a": ""}, {"a": "text", "x.io/c": "d"}]


def test_selectors_match_what_the_api_server_matches(kube):
    for number, labels in enumerate(LABELS):
        kube.create(manifest("v1", "Secret") | {"metadata": {"name": f"s{number}", "labels": labels}})
    for selector in SELECTORS:
        listed = kube.request("GET", kube.path("Secret"), params={"labelSelector": selector}).json()["items"]
        expected = [f"s{number}" for number, labels in enumerate(LABELS) if matches(selector, labels)]
        assert [item["metadata"]["name"] for item in listed] == expected, selector
