"""Finds a context's cluster and user in the kubeconfig files, and checks the fields that we act on."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from reconciler.manifests.objects import Manifest, Schema, dig, without_nulls
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas.validation import validate
from reconciler.manifests.yaml.documents import Document, parse_settings, read_file

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TEXT: Schema = {"type": "string"}
_HEADER_VALUE: Schema = {"type": "string", "pattern": r"^[^\x00-\x1f\x7f]*$", "example": "jane"}
_HEADER_VALUES: Schema = {"type": "array", "items": _HEADER_VALUE}
_IMPERSONATION: Schema = {
    "type": "object",
    "properties": {
        "as": _HEADER_VALUE,
        "as-uid": _HEADER_VALUE,
        "as-groups": _HEADER_VALUES,
        "as-user-extra": {"type": "object", "additionalProperties": _HEADER_VALUES},
    },
}
_ALLOWED_IN_HEADER_NAMES = "!#$&'*+^`|"


@dataclass(frozen=True)
class Section:
    """One named context, cluster or user."""

    fields: Manifest = field(repr=False)
    document: Document = field(repr=False)
    path: FieldPath = ()

    @property
    def folder(self) -> Path:
        """What its relative paths start from."""
        return Path(self.document.file).absolute().parent

    def error(self, message: str, *path: str) -> InputError:
        return InputError(self.document.locate(Problem(message, (*self.path, *path))))

    def check(self, schema: Schema) -> None:
        raise_errors(map(self.document.locate, validate(self.fields, schema, self.path, strict=False)))

    def text(self, name: str) -> str | None:
        self.check({"properties": {name: _TEXT}})
        return self.fields.get(name)

    def content(self, name: str) -> bytes:
        """Of a field such as `client-key`, which names a file unless `client-key-data` has it in base64."""
        if data := self.text(f"{name}-data"):
            try:
                return base64.b64decode(data)
            except ValueError:
                raise self.error("is not base64: copy it again, whole", f"{name}-data") from None
        file = self.fields.get(name)
        return read_file(Path(file), file) if file else b""


@dataclass(frozen=True)
class Context:
    name: str
    namespace: str
    cluster: Section
    user: Section


def read_context(files: Sequence[Path], name: str | None) -> Context:
    """As in kubectl, the first file that names a current context, or that defines a name, decides."""
    documents = [parse_settings(read_file(file, str(file)), str(file)) for file in files]
    name = name or next(filter(None, (item.value.get("current-context") for item in documents)), None)
    contexts = _sections(documents, "context")
    if name is None or str(name) not in contexts:
        remedy = ": see kubectl config get-contexts" if name else ": choose one with --context"
        hint = did_you_mean(str(name or ""), contexts) or remedy
        message = f'has no context "{name}"' if name else "has no current context"
        raise InputError(Problem(message + hint, file=str(files[0])))
    context = contexts[str(name)]

    def named(kind: str) -> Section:
        sections, wanted = _sections(documents, kind), str(context.fields.get(kind, ""))
        if wanted not in sections:
            raise context.error(
                f"is not among the {kind}s{did_you_mean(wanted, sections) or ': add it'}", kind
            )
        return _with_absolute_paths(sections[wanted])

    cluster = named("cluster")
    if not cluster.fields.get("server"):
        raise cluster.error("is required: add the API server's URL", "server")
    # A server behind `kubectl proxy` needs no user, and tools leave a name there that they never define.
    is_anonymous = not context.fields.get("user") or str(cluster.fields["server"]).startswith("http:")
    has_user = str(context.fields.get("user")) in _sections(documents, "user")
    user = named("user") if has_user or not is_anonymous else replace(context, fields={})
    return Context(str(name), context.fields.get("namespace") or "default", cluster, user)


def _sections(documents: Sequence[Document], kind: str) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    for document in documents:
        entries = document.value.get(f"{kind}s")
        for index, entry in enumerate(entries if isinstance(entries, list) else ()):
            fields = without_nulls(dig(entry, kind))
            section = Section(fields if isinstance(fields, dict) else {}, document, (f"{kind}s", index, kind))
            sections.setdefault(str(dig(entry, "name")), section)
    return sections


def _with_absolute_paths(section: Section) -> Section:
    """An empty value counts as left out, as in kubectl."""
    fields = {key: value for key, value in section.fields.items() if value != ""}
    paths = {key: str(section.folder / str(fields[key])) for key in _FILE_FIELDS if key in fields}
    return replace(section, fields=fields | paths)


def static_authorization(user: Section) -> str | None:
    """The Authorization header for a token or a password."""
    if token := user.text("token") or user.content("tokenFile").decode():
        return f"Bearer {token}"
    name, password = user.text("username"), user.text("password")
    return f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}" if name and password else None


def impersonation_headers(user: Section) -> tuple[tuple[str, str], ...]:
    user.check(_IMPERSONATION)
    fields = user.fields
    headers = [("Impersonate-Uid", fields["as-uid"])] if "as-uid" in fields else []
    headers += [("Impersonate-Group", group) for group in fields.get("as-groups", ())]
    headers += [
        (f"Impersonate-Extra-{quote(key, safe=_ALLOWED_IN_HEADER_NAMES)}", value)
        for key, values in fields.get("as-user-extra", {}).items()
        for value in values
    ]
    if "as" in fields:
        return (("Impersonate-User", fields["as"]), *headers)
    if headers:
        raise user.error("is required with as-uid, as-groups or as-user-extra: name the user to act as", "as")
    return ()
