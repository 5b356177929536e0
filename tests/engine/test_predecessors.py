"""A resource that is deleted and made anew, while the garbage collector does nothing about its objects."""

import os
import signal
from contextlib import contextmanager

import pytest

from reconciler.manifests.names import PAUSED
from tests.support.objects import claim, config_map, manifest, secret
from tests.support.packs import sample
from tests.support.processes import only_process
from tests.support.waiting import eventually


@contextmanager
def frozen_collector(kube):
    collector = only_process(kube.cluster, b"kube-controller-manager", "cmdline", b"")
    os.kill(collector, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(collector, signal.SIGCONT)


@pytest.mark.own_cluster(nodes=0)
def test_the_successor_deletes_what_only_its_predecessor_owned_but_no_claim(kube, operate):
    objects = [secret("alone", key="hidden-value"), config_map("shared"), claim()]
    operator = operate(*objects)
    eventually(lambda: kube.get("PersistentVolumeClaim", "child") and kube.get("ConfigMap", "shared"))
    other = kube.create(manifest("v1", "ServiceAccount", "other"))
    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "other", "uid": other["metadata"]["uid"]}
    kube.patch("ConfigMap", "shared", [{"op": "add", "path": "/metadata/ownerReferences/-", "value": owner}])

    with frozen_collector(kube):
        kube.delete("Sample", "one")
        audit, successor = kube.audit(), kube.create(sample({"objects": objects}))
        assert "waiting for the old" in operator.wait_for("Terminating")
        uid = successor["metadata"]["uid"]
        eventually(lambda: kube.get("Secret", "alone")["metadata"]["ownerReferences"][0]["uid"] == uid)
        assert "the garbage collector has left it" in operator.complete_a_pass("Terminating")
    assert audit.object_writes() == ["delete secrets/alone", "patch secrets/alone"]
    assert "deleted Secret/alone" in operator.loop.log
    assert "hidden-value" not in operator.loop.log


@pytest.mark.own_cluster(nodes=0)
def test_a_successor_that_is_paused_or_cannot_be_read_deletes_nothing(kube, operate, proxy):
    operator = operate(config_map(), kubeconfig=proxy.kubeconfig)
    operator.wait_for()
    with frozen_collector(kube):
        kube.delete("Sample", "one")
        audit = kube.audit()
        kube.create(sample({"objects": [config_map()]}, annotations={PAUSED: "true"}))
        eventually(lambda: "ConfigMap/child is not deleted" in operator.complete_a_pass("Paused"))

        failure = proxy.add("GET .*/samples/one$", status=500)
        kube.patch("Sample", "one", {"metadata": {"annotations": {PAUSED: None}}})
        assert "injected fault" in operator.wait_for("RequestFailed")
        assert not audit.object_writes()

        proxy.rules.remove(failure)
        operator.wait_for()
    assert audit.object_writes() == ["delete configmaps/child", "patch configmaps/child"]
