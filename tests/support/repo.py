"""A git repository of resources and packs, and previews of its changes."""

import json
import os
import subprocess

from tests.support.packs import cli, pack_files, sample, write_files

_SETTINGS = ("user.name=test", "user.email=test@example.com", "protocol.file.allow=always")


class Repo:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.run(
            command, cwd=self.folder, env=environment, check=True, text=True, capture_output=True
        ).stdout.strip()

    def write(self, files):
        """None removes a file, and what is not text is written as JSON."""
        for name, content in files.items():
            if content is None:
                (self.folder / name).unlink()
            else:
                text = content if isinstance(content, str) else json.dumps(content, indent=1)
                write_files(self.folder, {name: text})

    def write_pack(self, *arguments, **options):
        self.write({f"pack/{name}": text for name, text in pack_files(*arguments, **options).items()})

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=test")
        return self.git("rev-parse", "HEAD")

    def diff(self, *arguments, format_="text"):
        return cli("diff", "--base=main", "--packs=pack", f"--format={format_}", *arguments or ["apps"])

    def preview(self, *arguments):
        return Preview(self.diff(*arguments, format_="json"))

    def compare(self, before, after, **pack_options):
        """Previews one resource whose templates go from some objects to others."""
        self.write_pack(
            owns=sorted({f"{item['apiVersion']}/{item['kind']}" for item in before + after}), **pack_options
        )
        self.commit({"apps/one.json": sample({"objects": before})})
        self.write({"apps/one.json": sample({"objects": after})})
        return self.preview()


class Preview:
    def __init__(self, result):
        self.exit_code, self.report = result.exit_code, json.loads(result.stdout)
        self.records = [
            change | {"path": environment["path"]}
            for environment in self.report["environments"]
            for resource in environment["resources"]
            for change in resource["changes"]
        ]
        self.changes = [f"{change['action']} {change['kind']}/{change['name']}" for change in self.records]
        self.fields = [field["path"] for change in self.records for field in change["fields"]]
        self.consequences = [f"{item['concern']}: {item['message']}" for item in self.report["consequences"]]
