"""Tells whether a URL is that of the repository at hand."""

import re
import subprocess
from pathlib import Path

_HOSTED = re.compile(r"(?:[\w+]+://)?(?:[^@/]+@)?[\w-][\w.-]*[:/](?:\d+/)?(.+?)(?:\.git)?/*")


def repository_name(url: str) -> str:
    """Such as `team/fleet`, which is the same for every protocol and mirror. Empty for a local path."""
    match = _HOSTED.fullmatch(url[:2000]) if ":" in url and not url.startswith("file:") else None
    return match[1].lower() if match else ""


def remote_names(work_tree: Path) -> set[str]:
    """Empty if git knows of no remote on another host."""
    command = ["git", "config", "--local", "--get-regexp", r"^remote\..*\.url$"]
    try:
        listing = subprocess.run(
            command, cwd=work_tree, capture_output=True, text=True, errors="replace"
        ).stdout
    except OSError:
        return set()
    return {repository_name(line.partition(" ")[2]) for line in listing.splitlines()} - {""}
