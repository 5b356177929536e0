import pytest

from tests.support.loop import install_crds
from tests.support.objects import config_map, secret
from tests.support.packs import WIDGET, sample, widget, write_pack
from tests.support.waiting import eventually, steadily

ADOPT = {"template-reconciler.dev/adopt": "true"}
KEEP = {"template-reconciler.dev/keep": "true"}
OWNER_KIND = "template-reconciler.dev/owner-kind"


@pytest.mark.parametrize(
    "tampering",
    [
        {"labels": {OWNER_KIND: None}},
        {"labels": {"template-reconciler.dev/owner-name": "someone-else"}},
        {"ownerReferences": None},
        {"labels": None, "ownerReferences": None},
    ],
)
def test_removed_marks_of_ownership_are_restored_on_the_same_object(kube, operate, tampering):
    operate(config_map()).wait_for()
    before = kube.get("ConfigMap", "child")["metadata"]
    kube.patch("ConfigMap", "child", {"metadata": tampering})
    keys = ("uid", "labels", "ownerReferences")
    eventually(lambda: all(kube.get("ConfigMap", "child")["metadata"][key] == before[key] for key in keys))


def test_a_copy_of_our_labels_is_never_pruned_or_changed(kube, operate):
    operator = operate(config_map())
    operator.wait_for()
    ours = kube.get("ConfigMap", "child")["metadata"]
    copies = [
        kube.create(config_map() | {"metadata": {"name": name} | {key: ours[key] for key in keys}}, "copier")
        for name, keys in [("labelled", ["labels"]), ("mirrored", ["labels", "ownerReferences"])]
    ]
    operator.render()
    operator.wait_for()
    assert kube.get("ConfigMap", "child") is None
    assert [kube.get("ConfigMap", copy["metadata"]["name"]) for copy in copies] == copies


def test_a_taken_name_stalls_until_adoption_is_asked_for(kube, operate):
    theirs = kube.create(config_map(key="theirs"))
    operator = operate(config_map(key="ours"))
    assert "ConfigMap/child exists and is not ours" in operator.wait_for("NameTaken")
    assert kube.condition("Sample", "one", "Stalled")["status"] == "True"
    assert kube.get("ConfigMap", "child") == theirs

    kube.patch("Sample", "one", {"metadata": {"annotations": ADOPT}})
    operator.wait_for("Ready")
    adopted = kube.get("ConfigMap", "child")
    assert (adopted["data"], adopted["metadata"]["uid"]) == ({"key": "ours"}, theirs["metadata"]["uid"])


def test_another_controllers_object_is_never_adopted(kube, operate):
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "boss", "controller": True}
    owner["uid"] = kube.create(secret("boss"))["metadata"]["uid"]
    theirs = kube.create(config_map() | {"metadata": {"name": "child", "ownerReferences": [owner]}})
    assert "belongs to Secret/boss" in operate(config_map(key="ours"), annotations=ADOPT).wait_for(
        "NameTaken"
    )
    assert kube.get("ConfigMap", "child") == theirs


@pytest.mark.parametrize("marks", [None, KEEP])
def test_two_resources_that_render_one_name_do_not_take_it_from_each_other(kube, operate, marks):
    operate(config_map(annotations=marks, key="first")).wait_for()
    kube.create(sample({"objects": [config_map(key="second")]}, "two", annotations=ADOPT))
    assert "/one" in kube.wait_for("Sample", "two", "NameTaken")["message"]
    assert kube.get("ConfigMap", "child")["data"] == {"key": "first"}


def test_nothing_is_pruned_when_the_render_fails(kube, operate):
    operator = operate(config_map())
    operator.wait_for()
    operator.render({"kind": "ConfigMap"})
    assert "main.yaml.j2:3: apiVersion: must be a string" in operator.wait_for("RenderFailed")
    assert kube.get("ConfigMap", "child")


def test_nothing_is_pruned_while_its_replacement_cannot_be_made(kube, operate):
    operator = operate(config_map("old"))
    operator.wait_for()
    operator.render(config_map("Not_A_Name"))
    operator.wait_for("Invalid")
    assert kube.get("ConfigMap", "old")


def test_nothing_is_pruned_or_forgotten_while_the_cache_is_not_filled(kube, operate, proxy):
    operator = operate(config_map(), secret(), kubeconfig=proxy.kubeconfig)
    operator.wait_for()
    refusal = proxy.add(r"GET .*/secrets\?", status=403)
    operator.restart()
    operator.render(config_map())
    assert "cannot list Secret" in operator.wait_for("Forbidden")
    assert kube.get("Secret", "child")
    proxy.rules.remove(refusal)
    eventually(lambda: kube.get("Secret", "child") is None)


def test_objects_of_a_kind_that_left_the_pack_are_pruned(kube, operate):
    operator = operate(config_map(), secret())
    operator.wait_for()
    operator.loop.stop()
    write_pack(operator.pack, owns=["v1/ConfigMap"])
    operator.render(config_map())
    operator.restart()
    operator.wait_for()
    assert kube.get("Secret", "child") is None
    assert kube.get("Sample", "one")["status"]["ownedKinds"] == ["v1/ConfigMap"]


def test_an_object_that_was_replaced_after_the_plan_is_not_deleted(kube, operate, proxy):
    def replace():
        kube.delete("ConfigMap", "child")
        kube.create(config_map(key="theirs"))

    operator = operate(config_map(), kubeconfig=proxy.kubeconfig)
    operator.wait_for()
    rule = proxy.add("DELETE .*/configmaps/child", before=replace, times=1)
    operator.render()
    operator.wait_for()
    assert rule.hits
    assert kube.get("ConfigMap", "child")["data"] == {"key": "theirs"}


@pytest.mark.parametrize("withhold", [None, "/widgets"], ids=["seen", "unseen"])
@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_deletion_finishes_and_nothing_is_put_back(kube, start_loop, proxy, cascade, withhold):
    start_loop(WIDGET, kubeconfig=proxy.kubeconfig)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    proxy.withhold = withhold
    audit = kube.audit()
    kube.kubectl("delete", "widget", "one", f"--cascade={cascade}", "--timeout=90s")
    if cascade == "orphan":
        steadily(lambda: "ownerReferences" not in kube.get("StatefulSet", "one")["metadata"])
    else:
        eventually(lambda: not kube.list("StatefulSet") and not kube.list("Service"))
        steadily(lambda: not kube.list("StatefulSet"), 0.5)
    assert audit.object_writes() == []


def test_a_resource_that_is_created_again_takes_its_orphans_back(kube, start_loop):
    start_loop(WIDGET)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    uid = kube.uid("StatefulSet", "one")
    kube.kubectl("delete", "widget", "one", "--cascade=orphan", "--timeout=90s")
    owner = kube.create(widget())["metadata"]["uid"]
    kube.wait_for("Widget", "one")
    metadata = kube.get("StatefulSet", "one")["metadata"]
    assert (metadata["uid"], metadata["ownerReferences"][0]["uid"]) == (uid, owner)


def test_deleting_the_namespace_finishes(kube, start_loop):
    loop = start_loop(WIDGET)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    audit = kube.audit()
    kube.delete("Namespace", kube.namespace)
    eventually(lambda: kube.get("Namespace", kube.namespace) is None)
    assert audit.object_writes() == []
    assert "WARNING" not in loop.log


def test_tracking_labels_are_not_copied_to_children(kube, start_loop):
    install_crds(kube, WIDGET)
    labels = {"app.kubernetes.io/instance": "shop", "kustomize.toolkit.fluxcd.io/name": "apps"}
    annotations = {"argocd.argoproj.io/tracking-id": "shop:bench.test/Widget:default/one"}
    kube.create(widget() | {"metadata": {"name": "one", "labels": labels, "annotations": annotations}})
    assert start_loop(WIDGET, flags=["--once"]).wait() == 0
    metadata = kube.get("Service", "one")["metadata"]
    assert set(metadata["labels"]) == {"app", OWNER_KIND, "template-reconciler.dev/owner-name"}
    assert "annotations" not in metadata


def test_a_kept_object_outlives_its_template_and_its_resource(kube, operate):
    operator = operate(config_map("kept", KEEP), config_map("plain"))
    operator.wait_for()
    uid = kube.uid("ConfigMap", "kept")
    operator.render(config_map("plain"))
    operator.wait_for()
    kube.kubectl("delete", "sample", "one", "--cascade=foreground", "--timeout=90s")
    assert (kube.get("ConfigMap", "plain"), kube.uid("ConfigMap", "kept")) == (None, uid)

    kube.create(sample({"objects": [config_map("kept", KEEP, key="again")]}))
    operator.wait_for()
    assert kube.uid("ConfigMap", "kept") == uid
