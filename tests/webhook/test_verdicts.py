"""What the webhook refuses, warns of, and lets pass."""

from types import SimpleNamespace

import pytest

from reconciler.manifests import names
from reconciler.manifests.schemas.catalog import builtin
from reconciler.packs.loader import load_packs
from tests.support.etcd import etcd_cluster
from tests.support.objects import in_pod, workload
from tests.support.packs import ETCD, LIST_OBJECTS, ROOT, make_pack, sample

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\ndata: {text: %s}\n"
GUARDED = "{% if spec.size > LIMIT %}{{ fail('at most LIMIT') }}{% endif %}\n" + CONFIG_MAP % "a"
SMALL, LARGE = sample({"size": 1}), sample({"size": 5})
READS = {"token": {"apiVersion": "v1", "kind": "Secret", "name": "token", "optional": True}}


def guarded(limit=3):
    return make_pack(GUARDED.replace("LIMIT", str(limit)))


def with_status(resource, reason="Ready", *conditions, **fields):
    ready = {"type": "Ready", "status": str(reason in ("Ready", "Hibernating")), "reason": reason}
    return resource | {"status": {"observedGeneration": 1, "conditions": [ready, *conditions]} | fields}


def with_metadata(resource, **metadata):
    return resource | {"metadata": resource["metadata"] | metadata}


@pytest.fixture(scope="module")
def bundled():
    return load_packs([ETCD, ROOT / "templates/webapp", ROOT / "templates/valkey"])[0]


async def test_a_failing_template_is_refused_with_its_place(serve):
    webhook = await serve(guarded())
    assert await webhook.refusal(LARGE) == "it would stall: pack/main.yaml.j2:1: at most 3"
    assert await webhook.warnings(SMALL) == []
    assert (webhook.count("refused"), webhook.count("allowed")) == (1, 1)


@pytest.mark.parametrize(
    ("new", "old", "more"),
    [
        (with_metadata(LARGE, labels={"a": "b"}, finalizers=[]), LARGE, {}),
        (with_metadata(LARGE, deletionTimestamp="2030-01-01T00:00:00Z"), SMALL, {}),
        (with_metadata(LARGE, labels={"track": "canary"}), None, {}),
        (LARGE, SMALL, {"operation": "DELETE", "object": None}),
        (LARGE, SMALL, {"subResource": "status"}),
        (LARGE, SMALL, {"options": {"fieldManager": names.FIELD_MANAGER}}),
        (LARGE, SMALL, {"options": {"fieldManager": names.SOURCE_MANAGER}}),
        (LARGE, SMALL, {"resource": {"group": "other.example.com", "resource": "samples"}}),
    ],
)
async def test_only_others_changes_to_a_served_spec_are_judged(serve, new, old, more):
    webhook = await serve(guarded(), selector="track!=canary")
    assert await webhook.refusal(LARGE, SMALL)
    assert await webhook.warnings(new, old, **more) == []


async def test_a_paused_resource_gets_a_warning_instead(serve):
    paused = with_metadata(LARGE, annotations={names.PAUSED: "true"})
    (warning,) = await (await serve(guarded())).warnings(paused, SMALL)
    assert warning.startswith("once resumed, it may stall: ")


@pytest.mark.parametrize(
    "condition",
    [
        "reads.token",
        "reads.token is none",
        "reads.token.data.key | b64decode != spec.guess",
        "reads.token.data.key | default('') == ''",
        "'key' not in reads.token.data",
        "live('ConfigMap', 'other').data.key | default('') == ''",
        "live('ConfigMap', 'other').data is not known",
        "pods | length == 0",
        "probes.leader.body | default('') == ''",
    ],
)
async def test_nothing_is_refused_for_a_value_that_only_the_cluster_has(serve, condition):
    files = {"_probes.yaml.j2": "leader: {http: {url: 'http://example.test/'}, assume: {body: ''}}"}
    guard = (
        "{% if spec.size > 3 %}{{ fail('large') }}{% endif %}{% if CONDITION %}{{ fail('no') }}{% endif %}"
    )
    pack = make_pack(guard.replace("CONDITION", condition), files, reads=READS, uses=["http"])
    webhook = await serve(pack)
    patches = [{"target": {"kind": "ConfigMap"}, "merge": {}}]
    assert await webhook.warnings(sample({"size": 1, "guess": "a", "patches": patches})) == []
    assert "large" in await webhook.refusal(LARGE)


async def test_a_patch_is_judged_unless_it_may_meet_a_pending_value(serve):
    webhook = await serve(make_pack(CONFIG_MAP % "{{ reads.token.data.key }}", reads=READS))

    def patched(*operations):
        return sample({"patches": [{"target": {"kind": "ConfigMap"}, "json": [item]} for item in operations]})

    assert await webhook.warnings(patched({"op": "test", "path": "/data/text", "value": "guess"})) == []
    copy, remove = {"op": "copy", "from": "/data/text/a", "path": "/b"}, {"op": "remove", "path": "/b"}
    assert await webhook.warnings(patched(copy, remove)) == []
    assert "no such place" in await webhook.refusal(patched(remove))


async def test_templates_see_the_last_ready_spec_of_status(serve):
    guard = "{% if lastReady and spec.size < lastReady.size %}{{ fail('cannot shrink') }}{% endif %}"
    webhook = await serve(make_pack(guard))
    assert "cannot shrink" in await webhook.refusal(SMALL, with_status(LARGE, lastReadySpec=LARGE["spec"]))
    assert await webhook.warnings(SMALL, with_status(LARGE, "Progressing", lastReadySpec=SMALL["spec"])) == []


async def test_a_message_hides_the_values_of_secrets(serve):
    secret = (
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {key: {{ generated('a', 'key') }}}\n"
    )
    webhook = await serve(make_pack(secret + "{{ fail('is ' ~ generated('a', 'key')) }}", owns=["v1/Secret"]))
    assert (await webhook.refusal(SMALL)).endswith("is (hidden)")


@pytest.mark.parametrize(("version", "is_refused"), [(builtin()["kubernetes"], True), ("v1.99.0-eks", False)])
async def test_an_unknown_field_is_refused_unless_the_cluster_is_newer(serve, version, is_refused):
    async def request(*_):
        return {"gitVersion": version}

    def patched(**fields):
        patches = [{"target": {"kind": "Deployment"}, "merge": in_pod(**fields)}]
        return sample({"objects": [workload()], "patches": patches})

    webhook = await serve(make_pack(LIST_OBJECTS, owns=["apps/v1/Deployment"]))
    webhook.manager.services.client.transport = SimpleNamespace(request=request)
    await webhook.handler.reviewer.learn_the_version()
    response = await webhook.ask(patched(nodeSelectr={}))
    assert response["allowed"] is not is_refused
    assert "spec.patches[0]: Deployment/" in str(response)
    assert "must be a boolean" in await webhook.refusal(patched(hostNetwork="yes"))


async def test_a_resource_in_a_staged_rollout_is_refused_only_by_both_revisions(serve):
    earlier, newest = guarded(6), guarded(3)
    webhook = await serve(newest)
    old = with_status(SMALL, "Ready", {"type": "Pinned", "status": "True"}, packDigest=earlier.digest)
    (warning,) = await webhook.warnings(sample({"size": 7}), old)
    assert f"lacks the revision {earlier.digest}" in warning

    async def packs_like(_):
        return {earlier.digest: earlier}

    webhook.manager.revisions = SimpleNamespace(packs_like=packs_like)
    (warning,) = await webhook.warnings(LARGE, old)
    assert warning.startswith(f"on the revision {newest.digest} of its pack, it would stall")
    assert "at most 6" in await webhook.refusal(sample({"size": 7}), old)


def disk(request, **spec):
    return etcd_cluster(storageSpec={"volumeSizeRequest": request}, **spec)


async def test_a_driver_refuses_only_a_change_to_what_is_known_to_run(serve, bundled):
    webhook = await serve(*bundled)
    assert "cannot shrink: set it back to 2Gi" in await webhook.refusal(disk("1Gi"), with_status(disk("2Gi")))
    assert "stall" not in str(await webhook.warnings(disk("3Gi"), with_status(disk("2Gi"))))
    # Each may undo a change that never took effect.
    for old in (
        with_status(disk("2Gi"), "ChangeRefused"),
        with_status(disk("2Gi"), observedGeneration=0),
        with_status(disk("2Gi", size=0), "Hibernating"),
        disk("2Gi"),
    ):
        assert "stall" not in str(await webhook.warnings(disk("1Gi"), old))


async def test_a_drivers_restarts_and_steps_are_warnings(serve, bundled):
    old, new = (etcd_cluster(size=3, version=version) for version in ("3.6.13", "3.6.14"))
    restart, steps, risk = await (await serve(*bundled)).warnings(new, with_status(old))
    assert restart.startswith("the pods of StatefulSet/demo will restart")
    assert steps.startswith("steps: restart demo-2; restart demo-1; move leadership")
    assert "would lose quorum" in risk


async def test_a_pack_that_reads_secrets_still_has_its_patches_judged_and_its_restarts_told(serve, bundled):
    def shop(**spec):
        kind = {"apiVersion": "webapp.template-reconciler.dev/v1alpha1", "kind": "WebApp"}
        return kind | {
            "metadata": {"name": "shop"},
            "spec": {"image": "a:1", "secrets": [{"name": "db"}]} | spec,
        }

    webhook = await serve(*bundled)
    patch = {"target": {"kind": "Deployment"}, "merge": {"spec": {"selector": {"matchLabels": {"a": "b"}}}}}
    assert "does not let a patch change spec.selector" in await webhook.refusal(shop(patches=[patch]))
    assert await webhook.warnings(shop(replicas=2), with_status(shop())) == []
    assert await webhook.warnings(shop(image="a:2"), with_status(shop())) == [
        "the pods of Deployment/shop will restart"
    ]
    # The spec that is taken back never ran.
    good = {"generation": 1, "wasReady": True, "objects": {}, "inputs": {}, "spec": shop()["spec"]}
    assert (
        await webhook.warnings(shop(), with_status(shop(image="a:2"), "Invalid", lastGoodRender=good)) == []
    )
