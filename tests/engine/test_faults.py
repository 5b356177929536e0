import json
import secrets
from itertools import pairwise

import pytest

from tests.support.loop import install_crds
from tests.support.objects import config_map, crd, manifest
from tests.support.packs import ANY_SPEC, WIDGET, sample, widget, write_files, write_pack
from tests.support.waiting import eventually, steadily


def test_broken_packs_and_resources_hold_up_no_others(kube, start_loop, tmp_path):
    runaway = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    template = f"{{% if spec.spin is defined %}}{runaway}{{% endif %}}\n{{{{ spec.object }}}}"
    good = write_pack(tmp_path / "good", template)
    unloadable = write_files(tmp_path / "unloadable", {"pack.yaml": "kind: [", "a.yaml.j2": ""})
    not_installed = write_pack(tmp_path / "not-installed", kind="Absent")
    install_crds(kube, WIDGET, good)
    loop = start_loop(unloadable, not_installed, good, WIDGET, install=False)
    for resource in (
        sample({"spin": True}, "spins"),
        sample({}, "undefined"),
        sample({"object": config_map()}),
        widget(),
    ):
        kube.create(resource)
    kube.wait_for("Widget", "one")
    kube.wait_for("Sample", "one")
    assert "runaway loop" in kube.wait_for("Sample", "spins", "RenderFailed")["message"]
    assert 'there is no field "object"' in kube.wait_for("Sample", "undefined", "RenderFailed")["message"]
    assert "unloadable/pack.yaml:2: not valid YAML" in loop.log
    assert loop.log.count("the cluster has no kind Absent") == 1


def test_a_kind_is_picked_up_when_it_is_installed(kube, operate):
    kind = f"Late{secrets.token_hex(3)}"
    operator = operate(config_map(), manifest("others.example.com/v1", kind, spec={}))
    assert f"the cluster has no kind {kind}" in operator.wait_for("KindNotInstalled")
    assert kube.get("ConfigMap", "child")
    kube.create(crd(kind, ANY_SPEC))
    operator.wait_for("Ready")
    assert kube.get(kind, "child")


def test_a_failing_write_backs_off_and_is_said_once(kube, operate, proxy):
    rule = proxy.add("PATCH .*/configmaps/child", status=500, times=6)
    operator = operate(config_map(), kubeconfig=proxy.kubeconfig)
    operator.wait_for("Ready")
    assert rule.hits[-1] - rule.hits[0] >= 0.05 * (1 + 2 + 4 + 8 + 16)
    assert operator.loop.log.count("cannot apply ConfigMap/child: injected fault") == 1


def test_retry_after_is_obeyed_by_a_pass(operate, proxy):
    rule = proxy.add("PATCH .*/configmaps/child", status=429, headers={"Retry-After": "1"}, times=3)
    operate(config_map(), kubeconfig=proxy.kubeconfig).wait_for("Ready")
    assert all(later - earlier >= 1 for earlier, later in pairwise(rule.hits))


def test_a_missing_permission_shows_in_status(kube, operate, tmp_path):
    read = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    status = {"apiGroups": ["tests.example.com"], "resources": ["samples/status"], "verbs": ["patch"]}
    token = kube.service_account("limited", read, status)
    operator = operate(config_map(), kubeconfig=kube.kubeconfig_for(token, tmp_path / "limited"))
    assert 'cannot patch resource "configmaps"' in operator.wait_for("Forbidden")


def test_an_object_that_the_server_refuses_stalls_without_retries(kube, operate):
    operator = operate(config_map(**{"no spaces": "x"}))
    message = operator.wait_for("Invalid")
    assert "ConfigMap/child (" in message
    assert "main.yaml.j2:3" in message
    assert "a valid config key" in message
    eventually(kube.events)
    audit = kube.audit()
    steadily(lambda: not [request for request in audit.summary() if "configmaps" in request])


def test_text_arrives_whole(kube, operate):
    text = {
        "emoji": "\U0001f980 é",
        "controls": "a\x7fb\x01c\x85d\u2028e\ufeff\r\n\t",
        "yaml": "no",
        "edge": "\ufffe\uffff\0",
    }
    operator = operate(config_map(**text))
    operator.wait_for()
    assert kube.get("ConfigMap", "child")["data"] == text


@pytest.mark.parametrize(("objects", "exit_status"), [([config_map()], 0), ([config_map("Bad_Name")], 1)])
def test_once_exits_with_the_outcome(kube, start_loop, tmp_path, objects, exit_status):
    pack = write_pack(tmp_path / "pack")
    install_crds(kube, pack)
    kube.create(sample({"objects": objects}))
    assert start_loop(pack, flags=["--once"]).wait() == exit_status
    assert kube.condition("Sample", "one")["status"] == str(exit_status == 0)
    assert len(kube.events()) == 1


def test_once_is_an_error_when_the_crd_is_missing(start_loop, tmp_path):
    loop = start_loop(write_pack(tmp_path / "pack", kind="Absent"), flags=["--once"], install=False)
    assert loop.wait() == 2
    assert "install its CRD" in loop.log


def test_once_is_an_error_when_writes_keep_failing(kube, operate, proxy, start_loop):
    install_crds(kube, WIDGET)
    kube.create(widget())
    proxy.add("PATCH .*/services/", status=503)
    loop = start_loop(WIDGET, flags=["--once"], kubeconfig=proxy.kubeconfig)
    assert loop.wait() == 2
    assert "error: Widget" in loop.log


@pytest.mark.parametrize("depth", [300, 3000])
def test_a_resource_nested_too_deeply_stalls_alone(kube, start_loop, tmp_path, depth):
    pack = write_pack(tmp_path / "pack")
    install_crds(kube, pack)
    body = json.dumps(sample({"objects": [], "deep": "HERE"}, "deep")).replace(
        '"HERE"', "[" * depth + '"]"' + "]" * depth
    )
    assert kube.request(
        "POST", kube.path("Sample"), data=body, headers={"Content-Type": "application/json"}
    ).ok
    kube.create(sample({"objects": [config_map()]}))
    loop = start_loop(pack, flags=["--once"])
    assert loop.wait() == 1
    assert "/deep: spec: is nested more than 100 levels deep" in loop.log
    assert kube.get("ConfigMap", "child")


def test_more_runaway_resources_than_slots_hold_up_no_other(kube, start_loop, tmp_path):
    runaway = "{% for a in range(99999) %}{% for b in range(9999) if b < 0 %}{% endfor %}{% endfor %}"
    pack = write_pack(tmp_path / "pack", f"{{% if spec.spin %}}{runaway}{{% endif %}}")
    install_crds(kube, pack)
    for number in range(40):
        kube.create(sample({"spin": True}, f"a-{number}"))
    kube.create(sample({"spin": False}, "z-last"))
    start_loop(pack)
    kube.wait_for("Sample", "z-last")
    # Had it waited for a slot, 24 of the others would have ended first.
    assert sum(item["status"]["observedGeneration"] == 1 for item in kube.list("Sample")) < 24
