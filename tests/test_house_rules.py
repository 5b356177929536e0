"""Other tests pass under these rules, which means something only if each rule bites."""

from tests.support.house_rules import SIDECAR, USER, restricted_container
from tests.support.objects import manifest
from tests.support.waiting import eventually, steadily


def pod(name="one", script="true", spec=None, **changes):
    container = restricted_container("app", script)
    del container["securityContext"]["runAsUser"]
    base = {"restartPolicy": "Never", "containers": [container | changes]}
    return manifest("v1", "Pod", name, spec=base | (spec or {}))


def try_pod(kube, **changes):
    return kube.request("POST", kube.path("Pod") + "?dryRun=All", json=pod(**changes))


def wait_for_refusal(kube, words, **changes):
    """Admission learns of a rule through a watch."""

    def is_refused():
        reply = try_pod(kube, **changes)
        assert (reply.status_code, words in reply.text) == (403, True), reply.text
        return True

    eventually(is_refused)


def test_the_quota_refuses_a_pod_without_limits_and_one_that_does_not_fit(kube, house_rules):
    house_rules.quota(memory="1Gi")
    wait_for_refusal(kube, "must specify limits.cpu", resources={})
    large = {"limits": {"cpu": "1", "memory": "2Gi"}}
    wait_for_refusal(kube, "exceeded quota", resources=large)
    house_rules.quota(memory="2Gi")
    eventually(lambda: try_pod(kube, resources=large).ok)


def test_the_limit_range_has_a_maximum_and_gives_defaults_only_if_asked(kube, house_rules):
    large = {"limits": {"cpu": "1", "memory": "5Gi"}}
    house_rules.limit_range(defaults=False)
    wait_for_refusal(kube, "No limit is specified", resources={})
    wait_for_refusal(kube, "maximum memory usage per Pod is 4Gi", resources=large)
    house_rules.limit_range()
    wait_for_refusal(kube, "maximum memory usage per Container is 4Gi", resources=large)
    (container,) = try_pod(kube, resources={}).json()["spec"]["containers"]
    assert container["resources"]["limits"] == {"cpu": "1", "memory": "512Mi"}


def test_a_pod_that_names_its_own_user_or_group_is_refused(kube, house_rules):
    house_rules.assign_users()
    for field in ("runAsUser", "runAsGroup", "fsGroup"):
        wait_for_refusal(kube, f"{field}: Invalid value: 65532", spec={"securityContext": {field: 65532}})
    wait_for_refusal(kube, "runAsUser: Invalid value: 0", securityContext={"runAsUser": 0})
    assert SIDECAR not in try_pod(kube).text


def test_together_they_admit_a_restricted_pod_which_gets_a_user_and_a_sidecar(kube, house_rules):
    def exit_codes(name):
        status = kube.get("Pod", name)["status"]
        containers = [*status.get("initContainerStatuses", ()), *status["containerStatuses"]]
        return {item["name"]: item["state"].get("terminated", {}).get("exitCode") for item in containers}

    house_rules.enforce_all(defaults=False)
    wait_for_refusal(kube, "violates PodSecurity", securityContext={})
    wait_for_refusal(kube, "must specify limits.cpu", resources={})
    kube.create(pod("native", "id -u; id -G"))
    house_rules.inject_sidecar(native=False)
    kube.create(pod("plain"))

    eventually(lambda: exit_codes("native") == {SIDECAR: 143, "app": 0})
    assert kube.kubectl("logs", "native", "-c", "app") == f"{USER}\n0 {USER}\n"
    eventually(lambda: exit_codes("plain") == {SIDECAR: None, "app": 0})
    steadily(lambda: kube.get("Pod", "plain")["status"]["phase"] == "Running")
