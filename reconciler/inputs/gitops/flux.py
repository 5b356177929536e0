"""Reads a Flux Kustomization as kustomize-controller does."""

import posixpath
import re
from dataclasses import dataclass, replace
from functools import partial

from reconciler.inputs import placeholders
from reconciler.inputs.gitops import envsubst
from reconciler.inputs.gitops.targets import Index, Target, typed, with_metadata
from reconciler.inputs.parts import DEPLOYERS, Part, Scope, group_kind
from reconciler.manifests.objects import Json, Manifest, dig
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document, parse_documents

GIT_REPOSITORY = ("source.toolkit.fluxcd.io", "GitRepository")
ARTIFACT_GENERATOR = ("source.extensions.fluxcd.io", "ArtifactGenerator")
BOOTSTRAP = "flux-system"
_SWITCH = "kustomize.toolkit.fluxcd.io/substitute"
_EDITS = {"namePrefix": str, "nameSuffix": str, "patches": list, "images": list, "components": list}
_USED_BY_DEPLOYERS = (*DEPLOYERS, GIT_REPOSITORY, ARTIFACT_GENERATOR, ("", "ConfigMap"))
# Text that Flux writes in quotes or as a block. All other text may become a number or a list.
_QUOTED = re.compile(r"""^([\s!"#%&'*,>@\[\]`{|}]|[-?:](\s|$))|:(\s|$)|\s#|\s$|\n""")


def target_of(document: Document, index: Index, scope: Scope) -> Target:
    """Raises InputError if the Kustomization is malformed."""
    namespace = typed(document, str, "metadata", "namespace")
    source = _source(document, index, namespace)
    edits = {key: typed(document, type_, "spec", key) for key, type_ in _EDITS.items()}
    edits["namespace"] = typed(document, str, "spec", "targetNamespace")
    common = {key: typed(document, dict, "spec", "commonMetadata", key) for key in ("labels", "annotations")}
    variables = _variables(document, index, namespace)
    suspended = document.problem("changes wait until it is resumed", "spec", "suspend", is_warning=True)
    cluster = (
        dig(document.value, "spec", "kubeConfig", key, "name") for key in ("secretRef", "configMapRef")
    )
    return replace(
        source,
        cluster=str(next(filter(None, cluster), "")),
        edits={key: value for key, value in edits.items() if value},
        remarks=[suspended] * typed(document, bool, "spec", "suspend"),
        finish=partial(_finish, scope=scope, variables=variables, common=common),
    )


def _source(document: Document, index: Index, namespace: str) -> Target:
    kind, name = (typed(document, str, "spec", "sourceRef", key) for key in ("kind", "name"))
    namespace = typed(document, str, "spec", "sourceRef", "namespace") or namespace
    # Flux keeps a path inside the source, whatever it starts with.
    path = posixpath.normpath("/" + typed(document, str, "spec", "path").lstrip("/"))
    if not kind:
        raise InputError(document.problem("is required: add it", "spec", "sourceRef", "kind"))
    if kind == "ExternalArtifact" and (generator := index.find(ARTIFACT_GENERATOR, namespace, name)):
        origin, path = _origin_in(generator, name, path)
        if origin is None:
            message = "is a folder that its ArtifactGenerator does not copy whole, with **: give it as a PATH"
            raise InputError(document.problem(message, "spec", "path"))
        kind, name = str(dig(origin, "kind")), str(dig(origin, "name"))
        namespace = str(dig(origin, "namespace", default=namespace))
    if kind != GIT_REPOSITORY[1]:
        return Target(None)
    repository = index.find(GIT_REPOSITORY, namespace, name)
    pins = (dig(repository, "spec", "ref", key) for key in ("commit", "semver", "tag"))
    return Target(
        path.lstrip("/"),
        url=str(dig(repository, "spec", "url", default="")),
        is_bootstrap=name == BOOTSTRAP and namespace in ("", BOOTSTRAP),
        revision=str(next(filter(None, pins), "")),
    )


def _origin_in(generator: Manifest, artifact: str, path: str) -> tuple[Json, str]:
    """The source and the path that a folder of an artifact is copied from, if it is copied whole."""

    def items(value: Json, *keys: str) -> list[Json]:
        return listed if isinstance(listed := dig(value, *keys), list) else []

    made = next(item for item in items(generator, "spec", "artifacts") if str(dig(item, "name")) == artifact)
    for copy in reversed(items(made, "copy")):
        origin = re.fullmatch(r"@([^/]+)/([^*?\[{]*/)?\*\*", str(dig(copy, "from")))
        destination = str(dig(copy, "to")).removeprefix("@artifact").rstrip("/") + "/"
        if origin and f"{path}/".startswith(destination):
            sources = (
                item for item in items(generator, "spec", "sources") if dig(item, "alias") == origin[1]
            )
            inner = f"/{origin[2] or ''}{path[len(destination) :]}"
            return next(sources, None), posixpath.normpath(inner)
    return None, path


@dataclass(frozen=True)
class _Variables:
    values: dict[str, str]
    # A fingerprint of each value that is secret or encrypted.
    hidden: dict[str, str]
    # Some object of `substituteFrom` is not in the files, so it may set any name.
    is_open: bool


def _variables(document: Document, index: Index, namespace: str) -> _Variables | None:
    """None if Flux substitutes nothing."""
    given: dict[str, tuple[Json, bool]] = {}
    is_open = False
    path = ("spec", "postBuild", "substituteFrom")
    for at in range(len(typed(document, list, *path))):
        kind, name = (typed(document, str, *path, at, key) for key in ("kind", "name"))
        source = index.find(("", kind), namespace, name)
        is_open |= source is None
        for data in (dig(source, "data"), dig(source, "stringData")):
            for key, value in data.items() if isinstance(data, dict) else ():
                given[key] = (value, kind == "Secret" or placeholders.is_ciphertext(value))
    for key in typed(document, dict, "spec", "postBuild", "substitute"):
        value = typed(document, str, "spec", "postBuild", "substitute", key)
        given[key] = (value, placeholders.is_ciphertext(value))
    if not (given or is_open or dig(document.value, "spec", "postBuild", "substituteStrategy") == "Always"):
        return None
    return _Variables(
        {key: str(value).replace("\n", "") for key, (value, is_hidden) in given.items() if not is_hidden},
        {key: placeholders.fingerprint(str(value)) for key, (value, is_hidden) in given.items() if is_hidden},
        is_open,
    )


def _finish(part: Part, scope: Scope, variables: _Variables | None, common: dict[str, Manifest]) -> Part:
    def with_common(metadata: Manifest) -> Manifest:
        own = {key: metadata.get(key) or {} for key in common if common[key]}
        return {key: values | common[key] for key, values in own.items() if isinstance(values, dict)}

    if variables:
        substitution = _Substitution(variables, scope)
        documents = [substitution.of(document) for document in part.documents]
        part = replace(
            part,
            documents=documents,
            problems=[*part.problems, *substitution.problems],
            unknown_variables=frozenset(substitution.unknown),
        )
    return with_metadata(part, with_common)


class _Substitution:
    def __init__(self, variables: _Variables, scope: Scope) -> None:
        self._variables, self._scope = variables, scope
        self.problems: list[Problem] = []
        self.unknown: set[str] = set()

    def of(self, document: Document) -> Document:
        value, scope = document.value, self._scope
        is_needed = (
            scope.pack_of(value) or scope.is_read_by_packs(value) or group_kind(value) in _USED_BY_DEPLOYERS
        )
        if not is_needed or "disabled" in (
            dig(value, "metadata", key, _SWITCH) for key in ("labels", "annotations")
        ):
            return document
        return document._replace(value=self._value(value, document, ()))

    def _value(self, value: Json, document: Document, path: FieldPath) -> Json:
        if isinstance(value, dict):
            return {
                self._text(key, document, path): self._value(item, document, (*path, key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._value(item, document, (*path, at)) for at, item in enumerate(value)]
        if not isinstance(value, str) or (text := self._text(value, document, path)) == value:
            return value
        if _QUOTED.search(value):
            return text
        mistakes: list[Problem] = []
        parsed = list(parse_documents(f"value: {text}".encode(), "", mistakes))
        if mistakes:
            self._report(
                "is not valid YAML once its variables are filled in: quote their values", document, path
            )
        return text if mistakes else dig(parsed[0].value, "value")

    def _text(self, text: str, document: Document, path: FieldPath) -> str:
        try:
            return envsubst.substitute(text, partial(self._lookup, document, path)) if "$" in text else text
        except envsubst.BadSubstitution as error:
            self._report(str(error), document, path)
            return text

    def _lookup(self, document: Document, path: FieldPath, name: str, has_default: bool) -> str:
        variables = self._variables
        if name in variables.values:
            return variables.values[name]
        if name in variables.hidden or (variables.is_open and not has_default):
            self.unknown.add(name)
            mark = f"@{variables.hidden[name]}" if name in variables.hidden else ""
            raise envsubst.Unknown(f"${{{name}{mark}}}")
        if variables.is_open:
            message = f"the default of ${{{name}}} is shown, as some of substituteFrom is not in the files"
            self._report(message, document, path, is_warning=True)
        elif not has_default:
            message = f"${{{name}}} is not set, so Flux refuses it, or leaves it empty if not strict: set it"
            self._report(message, document, path, is_warning=True)
        return ""

    def _report(self, message: str, document: Document, path: FieldPath, *, is_warning: bool = False) -> None:
        """Other objects, such as a ConfigMap with a shell script, are not a preview's concern."""
        if self._scope.pack_of(document.value):
            self.problems.append(document.locate(Problem(message, path, is_warning=is_warning)))
