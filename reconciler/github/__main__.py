"""The step of action.yml. Its inputs and the pull request come from the environment."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from reconciler.github.comments import Comments, ReadOnly


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def _preview(path: str) -> tuple[str, set[str], int]:
    """The Markdown, the concerns and the exit status."""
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
            [*command, *arguments, "--", path], env=environment, stdout=subprocess.PIPE, encoding="utf-8"
        )
        if not data.exists():
            return "### The preview failed\n\nSee the job's log.\n", {"error"}, 2
        return (
            result.stdout,
            {item["concern"] for item in json.loads(data.read_bytes())["consequences"]},
            result.returncode,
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
    comments, fatal = _comments(), set(os.environ["INPUT_FAIL_ON"].split())
    has_failed = has_changes = False
    for path in filter(None, map(str.strip, os.environ["INPUT_PATHS"].splitlines())):
        text, concerns, status = _preview(path)
        _append("GITHUB_STEP_SUMMARY", text + "\n")
        has_failed |= bool(concerns & fatal)
        has_changes |= status == 1
        try:
            if comments:
                # One path may be previewed twice, against the base and against the cluster.
                name = path if os.environ["INPUT_BASE"] else f"{path} live"
                comments.keep(name, text, is_worth_a_new_one=status != 0)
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
