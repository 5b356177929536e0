import io
import sys
from types import SimpleNamespace

import pytest

from reconciler.preview import progress

ERASE = "\r\x1b[K"


@pytest.fixture
def shown(monkeypatch):
    """What a run over three items writes to stderr, by a clock that only the items move."""

    def run(seconds_each, *, is_terminal=True, fails_at=None):
        clock, screen = SimpleNamespace(now=0), io.StringIO()
        screen.isatty = lambda: is_terminal
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
        monkeypatch.setattr(sys, "stderr", screen)
        try:
            for item in progress.with_progress("rendering", ["a", "b", "c"]):
                clock.now += seconds_each
                if item == fails_at:
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            print("Aborted", end="", file=screen)
        return screen.getvalue()

    return run


def test_long_work_is_counted_and_the_counter_erased(shown):
    assert shown(0.3) == f"{ERASE}rendering 2 of 3{ERASE}rendering 3 of 3{ERASE}"


def test_the_counter_is_erased_before_an_error_is_printed(shown):
    assert shown(1, fails_at="b") == f"{ERASE}rendering 1 of 3{ERASE}Aborted"


def test_short_work_shows_nothing(shown):
    assert shown(0.1) == ""


def test_a_pipe_gets_no_counter(shown):
    assert shown(10, is_terminal=False) == ""


def test_the_items_pass_through_and_stdout_stays_empty(shown, capsys):
    assert list(progress.with_progress("sorting", ["b", "a"])) == ["b", "a"]
    assert shown(1)
    assert capsys.readouterr().out == ""
