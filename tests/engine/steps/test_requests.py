from dataclasses import replace

import pytest

from reconciler.driver import RequestProgress, RequestState
from reconciler.engine.steps.progress import CurrentStep, Progress
from reconciler.engine.steps.requests import MAX_KEPT, answered, with_new_requests
from tests.support.packs import make_pack

PARAMETERS = {
    "to": {"type": "string"},
    "count": {"type": "integer", "default": 1},
    "force": {"type": "boolean"},
}
PACK = make_pack(
    files={"_steps.yaml.j2": ""},
    requests={"move": {"parameters": PARAMETERS, "required": ["to"], "timeout": "1m"}},
)
NOW = 1_900_000_000


def asked(text, progress=None, now=NOW, generation=1, **metadata):
    annotations = {"template-reconciler.dev/request": text} | metadata.pop("annotations", {})
    live = {
        "metadata": {"annotations": annotations, **metadata},
        "status": {"observedGeneration": generation},
    }
    return with_new_requests(progress or Progress(), live, PACK, now)


def finished(progress):
    return answered(progress, RequestProgress(RequestState.SUCCEEDED, "done"), NOW)


def test_parameters_get_their_types_and_a_text_stays_a_text():
    request = asked("move to='$(a b) 1' force=true id=x").running.request
    assert (request.id, request.parameters) == ("x", {"to": "$(a b) 1", "force": True, "count": 1})
    assert asked("move to=007 id=x").running.request.parameters["to"] == "007"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("move to=a", "id: add one that is new"),
        ("mvoe to=a id=x", 'did you mean "move"?'),
        ("move id=x", "to: "),
        ("move to=a cuont=2 id=x", 'did you mean "count"?'),
        ("move to=a count=null id=x", "count: must be an integer"),
        ("move to=a to=b id=x", "given twice"),
        ("move a id=x", "write NAME PARAMETER=VALUE"),
        ("move to='a id=x", "a quote is not closed"),
        ("move id=x to=" + "a" * 2000, "at most 2000 characters"),
    ],
)
def test_a_bad_request_is_refused_once(text, words):
    progress = asked(text)
    (record,) = progress.requests
    assert record.state is RequestState.REFUSED
    assert words in record.message
    assert asked(text, progress) is progress


def test_one_runs_at_a_time_and_none_twice():
    first = asked("move to=a id=1")
    assert asked("move to=b id=2", first) is first
    second = asked("move to=b id=2", finished(first))
    assert second.running.request.id == "2"
    assert asked("move to=c id=1", finished(second)).running is None


def test_it_waits_for_a_pause_and_for_a_step_under_way():
    assert asked("move to=a id=1", annotations={"template-reconciler.dev/paused": "true"}).requests == ()
    assert asked("move to=a id=1", Progress(current=CurrentStep("step", "", 1, ""))).requests == ()


def test_a_restored_resource_does_not_repeat_its_request():
    assert asked("move to=a id=1", generation=-1).requests[0].state is RequestState.REFUSED


def test_it_fails_on_deletion_and_when_its_time_is_up_but_never_in_the_middle_of_a_step():
    running, text = asked("move to=a id=1"), "move to=a id=1"
    assert asked(text, running, deletionTimestamp="now").requests[0].state is RequestState.FAILED
    assert "did not finish within 60 s" in asked(text, running, NOW + 62).requests[0].message
    assert asked(text, replace(running, current=CurrentStep("step", "", 1, "")), NOW + 62).running


def test_refusals_push_out_old_requests_but_not_the_running_one():
    progress = asked("move to=a id=first")
    for number in range(MAX_KEPT * 2):
        progress = asked(f"nothing id={number}", progress)
    assert (progress.running.request.id, len(progress.requests)) == ("first", MAX_KEPT + 1)
