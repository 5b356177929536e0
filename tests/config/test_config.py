import subprocess

import pytest
import yaml

from reconciler.cli.run import command
from reconciler.manifests.schemas.catalog import Catalog
from scripts.generate_config import COMMANDS, generate
from tests.support.packs import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("file", COMMANDS)
def test_generated_files_are_not_stale(file):
    assert (ROOT / "config" / file).read_text() == generate(file), "run make config"


@pytest.mark.parametrize(
    "folder", [".", *(f"overlays/{path.name}" for path in (ROOT / "config/overlays").iterdir())]
)
def test_each_overlay_builds_to_valid_objects_and_flags_and_holds_no_crd(clients, folder):
    built = subprocess.run(["kustomize", "build", ROOT / "config" / folder], check=True, capture_output=True)
    objects = list(yaml.safe_load_all(built.stdout))
    assert [problem for item in objects for problem in Catalog().check(item)] == []
    assert "CustomResourceDefinition" not in {item["kind"] for item in objects}
    (deployment,) = (item for item in objects if item["kind"] == "Deployment")
    flags = {
        word.split("=")[0] for word in deployment["spec"]["template"]["spec"]["containers"][0]["args"][1:]
    }
    assert flags <= {spelling for parameter in command.params for spelling in parameter.opts}


def test_the_image_has_the_versions_that_the_tests_ran_with():
    def pins(file):
        return {
            line.split()[0]
            for line in (ROOT / file).read_text().splitlines()
            if "==" in line and line[0].isalpha()
        }

    assert pins("requirements.txt") | pins("requirements-build.txt") <= pins("requirements-dev.txt")
    assert "prometheus-client" in str(pins("requirements.txt"))
