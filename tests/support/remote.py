"""A git repository to fetch from."""

import os
import subprocess

_IDENTITY = ["-c", "user.name=tests", "-c", "user.email=tests@example.com"]


class Remote:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *_IDENTITY, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=environment, check=True, text=True, capture_output=True
        ).stdout.strip()

    def commit(self, files):
        """None removes a file."""
        for name, text in files.items():
            if text is None:
                (self.folder / name).unlink()
            else:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=change")
        return self.git("rev-parse", "HEAD")
