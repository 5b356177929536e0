"""Builds a release's wheel and chart, if the tag and every version in the repository agree. It needs helm."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
CHART = "charts/template-reconciler"
_REPOSITORY = re.compile(r"[a-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)+")


def disagreements(root: Path, tag: str) -> list[str]:
    # Python and Helm spell pre-releases differently, so no such version could agree everywhere.
    if not re.fullmatch(r"v\d+\.\d+\.\d+", tag):
        return [f"the tag is {tag}, but must look like v1.2.3"]

    def after(prefix: str, file: str) -> str:
        return " and ".join(re.findall(rf"^ *{prefix}(\S+)$", (root / file).read_text(), re.M)) or "missing"

    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    versions = {
        "pyproject.toml: version": project["version"],
        f"{CHART}/Chart.yaml: version": after("version: ", f"{CHART}/Chart.yaml"),
        f"{CHART}/Chart.yaml: appVersion": after("appVersion: ", f"{CHART}/Chart.yaml"),
        "config/base/deployment.yaml: the image's tag": after(
            "image: template-reconciler:", "config/base/deployment.yaml"
        ),
    }
    return [
        f"{place} is {version}, but the tag is {tag}"
        for place, version in versions.items()
        if f"v{version}" != tag
    ]


def package_chart(repository: str, output: Path) -> None:
    """The packaged chart names the published image, so that it installs with no values."""
    with tempfile.TemporaryDirectory() as folder:
        chart = shutil.copytree(ROOT / CHART, Path(folder) / "chart")
        values = chart / "values.yaml"
        values.write_text(
            values.read_text().replace("repository: template-reconciler\n", f"repository: {repository}\n")
        )
        subprocess.run(["helm", "lint", "--strict", "--quiet", chart], check=True)
        subprocess.run(["helm", "package", chart, "--destination", output], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.release", description=__doc__)
    parser.add_argument("tag", help="such as v1.2.3")
    parser.add_argument("image", help="with no tag, such as registry.example.com/team/template-reconciler")
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="by default, dist/")
    arguments = parser.parse_args()
    if not _REPOSITORY.fullmatch(arguments.image):
        parser.error(f"the image is {arguments.image!r}: give HOST/NAME, in lower case and with no tag")
    if problems := disagreements(ROOT, arguments.tag):
        sys.exit("\n".join(problems))
    output = arguments.output.absolute()
    wheel = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={output}"]
    subprocess.run(wheel, cwd=ROOT, check=True)
    package_chart(arguments.image, output)


if __name__ == "__main__":
    main()
