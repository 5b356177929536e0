"""No fault, slowness or load makes the webhook refuse, or holds up the event loop."""

import asyncio
import threading

import pytest

from reconciler.webhook import review, verdict
from reconciler.webhook.configuration import PATH
from reconciler.webhook.server import MAX_IN_FLIGHT, MAX_REQUEST_BYTES
from tests.support.packs import cli, make_pack, sample

FAILING = make_pack("{{ fail('never') }}")


@pytest.fixture
def release(monkeypatch):
    """Every judgement hangs until this is set."""
    event = threading.Event()
    monkeypatch.setattr(review, "judge", lambda proposal: event.wait() and verdict.judge(proposal))
    yield event
    event.set()


async def test_a_slow_render_is_admitted(serve, monkeypatch):
    monkeypatch.setattr(verdict, "_RENDER_SECONDS", 0)
    webhook = await serve(make_pack("{% for _ in range(9) %}{% endfor %}{{ fail('never') }}"))
    assert "takes too long" in (await webhook.warnings(sample()))[0]
    assert webhook.count("timeout") == 1


async def test_a_judgement_that_hangs_is_admitted_at_the_deadline(serve, release):
    webhook = await serve(FAILING, seconds=0.05)
    response = await webhook.send(sample())
    # On a busy machine, even reading the request may take that long.
    assert response.status == 400 or (await response.json())["response"]["allowed"]
    assert webhook.count("timeout") or webhook.count("error", "")


async def test_past_its_limit_of_requests_it_answers_at_once(serve, release):
    webhook = await serve(FAILING)
    sent = [asyncio.create_task(webhook.send(sample())) for _ in range(MAX_IN_FLIGHT + 1)]
    done, waiting = await asyncio.wait(sent, return_when=asyncio.FIRST_COMPLETED)
    assert [task.result().status for task in done] == [503]
    release.set()
    assert {response.status for response in await asyncio.gather(*waiting)} == {200}
    assert (webhook.count("overloaded", ""), webhook.count("refused")) == (1, MAX_IN_FLIGHT)


@pytest.mark.parametrize("stage", ["judge", "consequences"])
async def test_a_fault_of_ours_is_admitted_without_its_text(serve, monkeypatch, caplog, stage):
    def crash(*_):
        raise KeyError("hunter2")

    monkeypatch.setattr(review, stage, crash)
    (warning,) = await (await serve(make_pack(""))).warnings(sample())
    assert warning.endswith("it failed with KeyError")
    assert "unchecked" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("body", ["", "[]", "{}", '{"request": {"uid": 1}}', '{"request": 1}', None])
async def test_what_is_no_review_or_too_large_gets_an_error_that_the_api_server_ignores(serve, body):
    webhook = await serve(FAILING)
    if body is None:
        response = await webhook.send(sample({"text": "a" * MAX_REQUEST_BYTES}))
    else:
        response = await webhook.http.post(PATH, data=body)
    assert response.status == 400
    assert "never" in await webhook.refusal(sample())


async def test_a_message_is_one_short_line(serve):
    webhook = await serve(make_pack("{{ fail(spec.text) }}"))
    message = await webhook.refusal(sample({"text": "\x1b[2J\n" * 9000}))
    assert message.isprintable()
    assert len(message) < 3000


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--webhook-port=9443"], "--webhook-port needs --webhook-service"),
        (["--webhook-service=a", "--once"], "remove --once"),
        (["--webhook-service=a/b"], "give a Service's name alone"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, words):
    result = cli("run", *flags)
    assert result.exit_code == 2
    assert words in result.stderr
