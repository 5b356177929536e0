"""Reads a file that was found in a folder, where other tools keep their YAML too."""

import re
from contextlib import suppress
from pathlib import Path

from reconciler.inputs import unread
from reconciler.inputs.files import parse_manifests, real
from reconciler.inputs.parts import DEPLOYERS, EnvironmentId, Part, Scope
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import decode, read_file

CHART = "Chart.yaml"
_IS_CHART = "is a Helm chart that may hold a resource: preview it with --build 'helm template {}'"
_IS_DEPLOYING_CHART = "is a Helm chart, so the Applications or Kustomizations in it are not followed"
_TEMPLATE_TAG = r"\{[{%]"
_MANIFEST_KEY = r"(?m)\bapiVersion\b|^\W*(kind|metadata|spec)\b"
_KIND = r"(?m)^kind:[ \t]*(.*)"
_ANY_KEY = r"""\w["']?[ \t]*:"""


def read_found_file(scope: Scope, file: Path, environment: EnvironmentId) -> Part:
    """A file that does not parse is passed over if it is plainly not a resource."""
    label, files = scope.label(file), frozenset([real(file)])
    try:
        data = read_file(file, label)
    except InputError as error:
        return Part(file, environment, problems=error.problems, files=files)
    if data.startswith(unread.LFS_POINTER.encode()):
        warning = Problem(unread.IS_LFS_POINTER, file=label, is_warning=True)
        return Part(file, environment, problems=[warning], files=files, is_read=False)
    problems: list[Problem] = []
    documents = list(parse_manifests(data, label, problems, is_in_folder=True))
    if problems and (chart := _chart_of(file, scope.root)):
        problems = _of_chart(chart, file, scope)
        return Part(file, environment, problems=problems, files=files, is_read=not problems)
    if problems and _is_foreign(text_of(file), scope):
        return Part(file, environment, files=files)
    return Part(file, environment, documents, problems, files)


def _of_chart(chart: Path, template: Path, scope: Scope) -> list[Problem]:
    # A template may take a whole manifest from the values.
    text = text_of(template) + text_of(chart / "values.yaml")
    if scope.mentions_resources(text):
        return [Problem(_IS_CHART, file=scope.label(chart))]
    if any(kind in _kinds_in(text) for _, kind in DEPLOYERS):
        return [Problem(_IS_DEPLOYING_CHART, file=scope.label(chart), is_warning=True)]
    return []


def _kinds_in(text: str) -> list[str]:
    return [kind.strip("\"' ") for kind in re.findall(_KIND, text)]


def text_of(file: Path) -> str:
    """For searching. It is empty if the file cannot be read."""
    data = b""
    with suppress(InputError):
        data = read_file(file, "") if file.is_file() else b""
        return decode(data, "")
    return data.replace(b"\0", b"").decode(errors="replace")


def _chart_of(file: Path, root: Path) -> Path | None:
    templates = (folder for folder in file.parents if folder.name == "templates")
    charts = (folder.parent for folder in templates if (folder.parent / CHART).is_file())
    return next((chart for chart in charts if chart.is_relative_to(root)), None)


def _is_foreign(text: str, scope: Scope) -> bool:
    """It takes evidence: a file that was cut short or garbled names no kind either."""
    if scope.mentions_resources(text):
        return False
    if not re.search(_MANIFEST_KEY, text):
        return bool(re.search(_ANY_KEY, text))
    kinds = _kinds_in(text)
    deployers = {kind for _, kind in DEPLOYERS}
    are_others = bool(kinds) and all(kind.isalnum() and kind not in deployers for kind in kinds)
    return are_others and bool(re.search(_TEMPLATE_TAG, text))
