import sys

import pytest

from reconciler.preview import progress


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, "\r\x1b[Ksorting 1 of 1\r\x1b[K"), (False, "")])
def test_long_work_is_counted_only_on_a_terminal_and_then_erased(monkeypatch, capsys, is_terminal, expected):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert list(progress.with_progress("sorting", ["a"])) == ["a"]
    assert capsys.readouterr() == ("", expected)
