"""The step of action.yml. Its inputs and the pull request come from the environment."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from reconciler.github.comments import Comments, ReadOnly


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


class _Preview(NamedTuple):
    markdown: str
    concerns: set[str]
    # Also when an error, such as one cluster that cannot be reached, leaves the preview incomplete.
    has_changes: bool


def _subjects() -> dict[str, list[str]]:
    """What is previewed: the arguments for each comment, by that comment's name."""
    paths = filter(None, map(str.strip, os.environ["INPUT_PATHS"].splitlines()))
    subjects = {path: ["--", path] for path in paths}
    if file := os.environ["INPUT_ENVIRONMENTS"].strip():
        subjects[f"--environments={file}"] = [f"--environments={file}"]
    return subjects


def _preview(subject: list[str]) -> _Preview:
    arguments = shlex.split(os.environ["INPUT_ARGUMENTS"])
    arguments += [f"--base={base}"] if (base := os.environ["INPUT_BASE"]) else []
    # kustomize and --build run what the pull request says, and have no use for the token.
    environment = {name: value for name, value in os.environ.items() if name != "INPUT_TOKEN"}
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "report.json")
        command = [
            sys.executable,
            "-I",
            "-m",
            "reconciler",
            "diff",
            "--format=markdown",
            f"--json-file={data}",
        ]
        result = subprocess.run(
            [*command, *arguments, *subject], env=environment, stdout=subprocess.PIPE, encoding="utf-8"
        )
        if not data.exists():
            return _Preview("### The preview failed\n\nSee the job's log.\n", {"error"}, has_changes=False)
        report = json.loads(data.read_bytes())
    concerns = {item["concern"] for item in report["consequences"]}
    return _Preview(
        result.stdout, concerns, any(report["counts"].values()) or bool(concerns - {"error", "note"})
    )


def _comments() -> Comments | None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if "pull_request" not in event or not os.environ["INPUT_TOKEN"]:
        return None
    number = event["pull_request"]["number"]
    return Comments(
        os.environ["GITHUB_API_URL"], os.environ["GITHUB_REPOSITORY"], number, os.environ["INPUT_TOKEN"]
    )


def main() -> int:
    if not (subjects := _subjects()):
        print("::error::There is nothing to preview: give the input paths or environments.")
        return 1
    comments, fatal = _comments(), set(os.environ["INPUT_FAIL_ON"].split())
    has_failed = has_changes = False
    for subject, arguments in subjects.items():
        text, concerns, is_changed = _preview(arguments)
        _append("GITHUB_STEP_SUMMARY", text + "\n")
        has_failed |= bool(concerns & fatal)
        has_changes |= is_changed
        try:
            if comments:
                # One path may be previewed twice, against the base and against the cluster.
                name = subject if os.environ["INPUT_BASE"] else f"{subject} live"
                comments.keep(name, text, is_worth_a_new_one=is_changed or "error" in concerns)
        except ReadOnly:
            print("::notice::The token may not comment, so the preview is only in the job summary.")
            comments = None
        except OSError as error:
            # An earlier comment may now be out of date, and reviewers must not trust it.
            print(f"::error::The comment could not be written: {error}")
            has_failed = True
    _append("GITHUB_OUTPUT", f"changed={str(has_changes).lower()}\n")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
