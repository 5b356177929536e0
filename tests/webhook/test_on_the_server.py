"""The real API server calls the webhook, which has only the permissions that `rbac` prints."""

import base64
import json

import pytest

from tests.support.admission import SERVICE, Installation
from tests.support.packs import sample, write_pack
from tests.support.waiting import eventually

TEMPLATE = """
{% if spec.replicas > 3 %}{{ fail("at most 3 replicas are licensed to " ~ spec.customer) }}{% endif %}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data: {replicas: "{{ spec.replicas }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ name }}}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ name }}}}
  template:
    metadata: {labels: {app: {{ name }}}}
    spec:
      schedulingGates: [{name: example.com/never}]
      containers: [{name: app, image: {{ spec.image }}}]
"""
SCHEMA = {
    "type": "object",
    "properties": {
        "replicas": {"type": "integer", "default": 1},
        "image": {"type": "string", "default": "busybox:1.35"},
        "customer": {"type": "string", "default": "Acme"},
    },
}
BAD_PATCH = {"patches": [{"target": {"kind": "ConfigMap", "name": "two"}, "merge": {"data": {"a": "b"}}}]}


def pack_in(folder, kind, **more):
    options = {"owns": ["v1/ConfigMap", "apps/v1/Deployment"], "schema": SCHEMA, "kind": kind} | more
    return write_pack(folder, TEMPLATE, **options)


def try_to_create(kube, resource, **query):
    return kube.request("POST", kube.path(resource["kind"]), json=resource, params={"dryRun": "All"} | query)


def try_to_patch(kube, kind, patch, path="one"):
    headers = {"Content-Type": "application/merge-patch+json"}
    return kube.request("PATCH", kube.path(kind, path), json=patch, headers=headers, params={"dryRun": "All"})


def refusal(send):
    """A busy machine may miss the webhook's timeout, and then admits."""

    def refused():
        response = send()
        assert response.status_code == 400, response.text
        return response.json()["message"]

    return eventually(refused)


def test_a_standby_refuses_and_warns_and_a_dead_webhook_blocks_nothing(kube, start_loop, tmp_path):
    kind = "Checked"
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    status = {"type": "object", "properties": {"replicas": {"type": "integer"}}}
    pack = pack_in(tmp_path / "pack", kind, scale=scale, statusSchema=status)
    installation = Installation(kube, start_loop, tmp_path, pack)
    installation.grant(f"--webhook-service={SERVICE}", "--with=leader-elect")
    installation.create_configuration()
    replicas = [installation.start("--leader-elect") for _ in range(2)]
    for replica in replicas:
        eventually(lambda replica=replica: installation.get(replica, "/readyz"))
    assert sum(replica.log.count("stored a new certificate") for replica in replicas) == 1

    def is_leading(replica):
        return f'leader_election_master_status{{name="{SERVICE}"}} 1' in installation.get(replica, "/metrics")

    leader = eventually(lambda: next(filter(is_leading, replicas), None))
    (standby,) = (replica for replica in replicas if replica is not leader)
    installation.send_to(standby)

    bad = sample(BAD_PATCH, kind=kind)
    assert "it would stall: spec.patches[0].target: matches no object" in refusal(
        lambda: try_to_create(kube, bad)
    )
    assert try_to_create(kube, bad, fieldManager="template-reconciler").ok
    kube.create(sample(kind=kind))
    eventually(lambda: kube.get("Deployment", "one"))
    assert "licensed to Acme" in refusal(lambda: try_to_patch(kube, kind, {"spec": {"replicas": 4}}))
    message = refusal(lambda: try_to_patch(kube, kind, {"spec": {"replicas": 4}}, "one/scale"))
    assert "refuses this number of replicas" in message
    assert "Acme" not in message
    assert try_to_patch(kube, kind, {"spec": {"replicas": 2}}, "one/scale").ok
    new_image = json.dumps(sample({"image": "busybox:1.37"}, kind=kind))
    eventually(
        lambda: (
            "Warning: the pods of Deployment/one will restart"
            in kube.kubectl("apply", "--dry-run=server", "-f-", stdin=new_image, check=False).stderr
        )
    )
    metrics = installation.get(standby, "/metrics")
    assert 'template_reconciler_webhook_requests_total{controller="checked",result="refused"}' in metrics
    assert "template_reconciler_webhook_registered 1" in metrics

    standby.kill()
    kube.kubectl("apply", "-f-", stdin=json.dumps(bad))
    kube.wait_for(kind, "one", "RenderFailed")

    installation.send_to(leader)
    refusal(lambda: try_to_patch(kube, kind, {"spec": {"replicas": 2}}))
    kube.patch(kind, "one", {"metadata": {"labels": {"team": "a"}, "finalizers": ["example.com/hold"]}})
    kube.delete(kind, "one")
    kube.patch(kind, "one", {"metadata": {"finalizers": None}, "spec": {"replicas": 9}})
    assert kube.get(kind, "one") is None
    # The API server did not even ask about those.
    assert 'result="skipped"' not in installation.get(leader, "/metrics")


@pytest.mark.long
def test_what_it_lacks_is_named_and_stops_nothing_and_its_rules_follow_the_packs(kube, start_loop, tmp_path):
    packs = tmp_path / "packs"
    pack_in(packs / "first", "Unchecked")
    installation = Installation(kube, start_loop, tmp_path, packs)
    installation.grant()
    replica = installation.start()
    installation.send_to(replica)
    replica.wait_for_line(f"reconciler rbac --webhook-service {SERVICE} prints all that it needs")
    eventually(lambda: installation.get(replica, "/readyz"))
    assert "template_reconciler_webhook_registered 0" in installation.get(replica, "/metrics")
    kube.create(sample(kind="Unchecked"))
    eventually(lambda: kube.get("ConfigMap", "one"))

    installation.grant(f"--webhook-service={SERVICE}")
    replica.wait_for_line(f"there is no ValidatingWebhookConfiguration {installation.name}: create it")
    installation.create_configuration()
    replica.wait_for_line("the webhook is registered")
    assert installation.webhook["namespaceSelector"]["matchExpressions"][0]["values"] == [kube.namespace]

    patch = {"spec": {"patches": [{"target": {"kind": "ConfigMap"}, "merge": {"data": {"a": "b"}}}]}}
    assert try_to_patch(kube, "Unchecked", patch).ok
    pack_in(packs / "first", "Unchecked", patchable=[])
    pack_in(packs / "second", "NeverInstalled")
    eventually(lambda: len(installation.webhook["rules"]) == 2)
    assert "allows no patches" in refusal(lambda: try_to_patch(kube, "Unchecked", patch))


@pytest.mark.long
def test_a_running_replica_changes_over_to_a_new_certificate(kube, start_loop, tmp_path):
    installation = Installation(kube, start_loop, tmp_path, pack_in(tmp_path / "pack", "Renewed"))
    installation.grant(f"--webhook-service={SERVICE}")
    installation.create_configuration()
    replica = installation.start()
    installation.send_to(replica)
    bad = sample(BAD_PATCH, kind="Renewed")
    refusal(lambda: try_to_create(kube, bad))
    kube.delete("Secret", f"{SERVICE}-webhook")
    renewed = eventually(lambda: kube.get("Secret", f"{SERVICE}-webhook"))["data"]["tls.crt"]
    refusal(lambda: try_to_create(kube, bad))
    eventually(lambda: installation.certificate_of(replica) == base64.b64decode(renewed).decode())
    refusal(lambda: try_to_create(kube, bad))
