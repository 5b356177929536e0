"""Probes and steps that call a URL, against a service on loopback."""

import threading

from tests.support.canary import assert_never_shown
from tests.support.outside import Outside
from tests.support.pki import Authority
from tests.support.waiting import eventually, steadily


def test_a_change_in_the_service_is_repaired_unless_the_resource_is_paused(entry, outside, kube):
    entry.set_up()
    assert entry.get()["status"]["steps"] == {"recorded": {"made": True}}
    entry.annotate("paused", "true")
    eventually(lambda: kube.condition("Entry", "one", "Paused"))
    outside.texts["/one"] = "defaced"
    assert entry.wait_for("Paused") == "paused before its next step"
    assert outside.writes() == ["PUT"]
    entry.annotate("paused", None)
    eventually(lambda: outside.texts == {"/one": "first"})
    entry.wait_for()
    assert outside.writes() == ["PUT", "PUT"]


def test_a_host_that_was_not_allowed_is_never_called_nor_reached_by_a_redirect(entry, outside):
    with Outside() as other:
        entry.start()
        entry.create(url=other.url)
        assert f"--allow-host {other.host}" in entry.wait_for("HostNotAllowed")

        outside.instead["PUT"] = lambda call: call.answer(307, Location=f"{other.url}/one")
        entry.kube.patch("Entry", "one", {"spec": {"url": outside.url}})
        assert "HTTP status 307" in entry.wait_for("StepFailed")
        assert other.requests == []


def test_a_failed_step_waits_for_a_new_spec_and_shows_no_secret(entry, outside, kube):
    outside.instead["PUT"] = lambda call: call.answer(403, f"bad token in {call.headers['Authorization']}")
    entry.start()
    entry.create()
    assert 'the step "write first" failed: HTTP status 403: bad token in Bearer (hidden)' in entry.wait_for(
        "StepFailed"
    )
    del outside.instead["PUT"]
    asked = len(outside.requests)
    eventually(lambda: len(outside.requests) > asked + 1)
    assert outside.writes() == ["PUT"]
    kube.patch("Entry", "one", {"spec": {"text": "second"}})
    entry.wait_for()
    assert_never_shown(entry.token, kube, "Entry", entry.loop.log)


def test_a_step_that_may_be_retried_is_sent_until_it_works(entry, outside):
    outside.instead["PUT"] = lambda call: call.answer(503)
    entry.start()
    entry.create(retry=True)
    assert "is tried again: HTTP status 503" in entry.wait_for("StepWaiting")
    del outside.instead["PUT"]
    entry.wait_for()


def test_a_step_is_in_status_first_and_after_a_crash_is_sent_again_only_if_it_had_no_effect(
    entry, outside, kube
):
    seen, release = [], threading.Event()

    def hang(call):
        seen.append(entry.get()["status"]["steps"]["current"])
        release.wait(600)

    outside.instead["PUT"] = hang
    try:
        entry.start()
        entry.create()
        eventually(lambda: seen)
        assert (seen[0]["name"], seen[0]["sent"]) == ("write first", False)
        kube.delete("ConfigMap", "one")
        eventually(lambda: kube.get("ConfigMap", "one"))

        entry.loop.kill()
        entry.start()
        eventually(lambda: len(seen) == 2)
        entry.loop.kill()
        outside.texts["/one"] = "first"
        entry.start()
        entry.wait_for()
    finally:
        release.set()
    assert outside.writes() == ["PUT", "PUT"]
    assert entry.get()["status"]["steps"] == {"recorded": {"made": True}}
    assert [reason for reason in entry.reasons() if reason.startswith("Step")] == [
        "StepStarted",
        "StepRepeated",
    ]


def test_an_answer_past_the_limit_is_no_answer(entry, outside):
    outside.texts["/one"] = "x" * (65 << 10)
    entry.start()
    entry.create()
    entry.kube.wait_for_message("Entry", "one", "the answer is larger than 64 KiB")
    steadily(lambda: outside.writes() == [])


def test_https_trusts_only_the_given_authority(entry, tmp_path):
    right, wrong = (Authority(tmp_path / name).issue(["localhost"]) for name in ("right", "wrong"))
    with Outside([tmp_path / "right/tls.crt", tmp_path / "right/tls.key"]) as service:
        entry.start(service.host)
        entry.create(url=service.url, ca=wrong["ca.crt"])
        entry.kube.wait_for_message("Entry", "one", "certificate verify failed")
        assert service.requests == []
        entry.kube.patch("Entry", "one", {"spec": {"ca": right["ca.crt"]}})
        entry.wait_for()
        assert service.texts == {"/one": "first"}
