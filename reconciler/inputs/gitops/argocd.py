"""Reads an Argo CD Application as its repo server does."""

import re
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from reconciler.inputs.foreign import text_of
from reconciler.inputs.gitops.targets import Target, typed, with_metadata
from reconciler.manifests.objects import Json, Manifest
from reconciler.manifests.problems import InputError
from reconciler.manifests.yaml.documents import Document

MAX_ALTERNATIVES = 1000
_OWN_CLUSTER = ("in-cluster", "https://kubernetes.default.svc")
_MAIN_BRANCHES = ("", "HEAD", "main", "master")
_SKIP_MARKER = "+argocd:skip-file-rendering"
_EDITS = {
    **dict.fromkeys(["namePrefix", "nameSuffix", "namespace"], str),
    **dict.fromkeys(["patches", "components"], list),
    **dict.fromkeys(["commonLabels", "commonAnnotations"], dict),
}
_BRACES = re.compile(r"\{([^{}]*)\}")


def targets_of(document: Document) -> list[Target]:
    """Raises InputError if the Application is malformed."""
    sources: list[tuple[str | int, ...]] = [
        ("spec", "sources", at) for at in range(len(typed(document, list, "spec", "sources")))
    ]
    if not sources and not typed(document, dict, "spec", "source"):
        raise InputError(document.problem("is required: add it", "spec", "source"))
    return [
        _target(document, source)
        for source in sources or [("spec", "source")]
        # A source with only a `ref` lends its files to a chart.
        if typed(document, str, *source, "path") or not typed(document, str, *source, "ref")
    ]


def _target(document: Document, source: tuple[str | int, ...]) -> Target:
    def get(type_: type, *keys: str | int) -> Json:
        return typed(document, type_, *source, *keys)

    def patterns(key: str) -> list[str]:
        if len(globs := _alternatives(get(str, "directory", key))) > MAX_ALTERNATIVES:
            message = f"has more than {MAX_ALTERNATIVES} alternatives: use wildcards"
            raise InputError(document.problem(message, *source, "directory", key))
        return globs

    name, server, namespace = (
        typed(document, str, "spec", "destination", key) for key in ("name", "server", "namespace")
    )
    cluster = name or server.rstrip("/")
    edits = {key: get(type_, "kustomize", key) for key, type_ in _EDITS.items()}
    images = range(len(get(list, "kustomize", "images")))
    edits["images"] = [_image(get(str, "kustomize", "images", at)) for at in images]
    revision = str(get(dict).get("targetRevision") or "")
    tools = (
        tool for key, tool in (("helm", "Helm"), ("plugin", "a plugin")) if get(dict).get(key) is not None
    )
    return Target(
        None if get(str, "chart") or get(str, "repoURL").startswith("oci://") else get(str, "path"),
        url=get(str, "repoURL"),
        # A server's URL may hold a password.
        cluster="" if cluster in _OWN_CLUSTER else cluster.rpartition("@")[2].rpartition("//")[2],
        edits={key: value for key, value in edits.items() if value},
        selects=partial(
            _selects, get(bool, "directory", "recurse"), patterns("include"), patterns("exclude")
        ),
        tool=next(tools, ""),
        revision="" if revision in _MAIN_BRANCHES else revision,
        finish=partial(with_metadata, change=lambda metadata: _default_namespace(metadata, namespace)),
    )


def _default_namespace(metadata: Manifest, namespace: str) -> Manifest:
    return {"namespace": namespace} if namespace and not metadata.get("namespace") else {}


def _image(text: str) -> Manifest:
    """From the form that `kustomize edit set image` takes: [OLD=]NAME[:TAG][@DIGEST]."""
    old, _, new = text.rpartition("=")
    new, _, digest = new.partition("@")
    name, tag = new.rsplit(":", 1) if ":" in new.rpartition("/")[2] else (new, "")
    image = {"name": old or name, "newName": name if old else "", "newTag": tag, "digest": digest}
    return {key: value for key, value in image.items() if value}


def _alternatives(glob: str) -> list[str]:
    """Opens `{a,b}`, which fnmatch lacks. It stops once there are too many."""
    done: list[str] = []
    pending = [glob] if glob else []
    while pending and len(done) <= MAX_ALTERNATIVES:
        if braces := _BRACES.search(item := pending.pop()):
            pending += [item[: braces.start()] + word + item[braces.end() :] for word in braces[1].split(",")]
        else:
            done.append(item)
    return done


def _selects(recurses: bool, include: list[str], exclude: list[str], file: Path, name: str) -> bool:
    """`name` is the file's path from the Application's folder."""
    return (
        (recurses or "/" not in name)
        and not any(fnmatchcase(name, glob) for glob in exclude)
        and (not include or any(fnmatchcase(name, glob) for glob in include))
        and _SKIP_MARKER not in text_of(file)
    )
