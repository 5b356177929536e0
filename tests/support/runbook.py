"""Takes commands and manifests from the runbook, so that those are the tested ones."""

import json
import re
import subprocess
import tempfile

import yaml

from tests.support.packs import ROOT


def block_under(heading, language, page="etcd-disasters.md"):
    section = re.split(rf"(?m)^#+ {heading}$", (ROOT / "docs" / page).read_text())[1]
    return re.search(rf"(?s)```{language}\n(.*?)```", section)[1]


def spec_under(heading, **page):
    return yaml.safe_load(block_under(heading, "yaml", **page))


def run_commands_under(heading, kube, **page):
    config = json.loads(kube.cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = kube.namespace
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(config, file)
        file.flush()
        environment = kube.cluster.environment() | {"KUBECONFIG": file.name}
        subprocess.run(
            ["sh", "-ec", block_under(heading, "sh", **page)], env=environment, check=True, timeout=700
        )
