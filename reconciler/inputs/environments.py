"""Reads a PATH for `render` and `diff`. A repository may give several environments, which can share names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reconciler.inputs import placeholders
from reconciler.inputs.files import KUSTOMIZATIONS, STDIN
from reconciler.inputs.obscured import with_obscured_reported
from reconciler.inputs.parts import DEPLOYERS, OTHER_CLUSTER, EnvironmentId, Part, Scope, group_kind
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.pack import Pack
from reconciler.packs.resources import refused_nulls

_NAMES_SHOWN = 10
_NOT_LIVE = "it cannot be compared with the cluster, as it"


@dataclass
class InputEnvironment:
    """Documents that go to one cluster."""

    name: str
    documents: list[Document] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # Why what is rendered from it must not be applied.
    caveats: list[Problem] = field(default_factory=list)
    # The real paths of the files that it was read from.
    files: set[Path] = field(default_factory=set)
    # False if it is only what the PATH itself holds.
    is_discovered: bool = False


def environments_in(scope: Scope, *, is_live: bool = False) -> list[InputEnvironment]:
    """At least one. `is_live` is for comparing with a cluster, where no placeholder can stand in."""
    (parts,) = read_revisions(scope)
    environments = [
        assemble(scope, id_, members, is_live=is_live) for id_, members in by_environment(parts).items()
    ]
    return [item for item in environments if is_of_interest(item, scope)] or [InputEnvironment(scope.path)]


def environments_in_all(scopes: Sequence[Scope]) -> list[InputEnvironment]:
    """What the PATHs themselves hold comes first, as one: a resource may read another PATH's Secret."""
    own, discovered = InputEnvironment(" ".join(scope.path for scope in scopes)), {}
    for environment in (environment for scope in scopes for environment in environments_in(scope)):
        if environment.is_discovered:
            discovered[environment.name] = environment
        else:
            own.documents += environment.documents
            own.problems += environment.problems
            own.files |= environment.files
            own.caveats += environment.caveats
    return [own, *discovered.values()]


def read_revisions(*scopes: Scope) -> list[list[Part]]:
    """The parts of one PATH in each revision."""
    scopes = tuple(replace(scope, builds=scopes[0].builds) for scope in scopes)
    revisions = [_read_parts(scope) for scope in scopes]
    if any(map(_lacks_variables, scopes, revisions)):
        from reconciler.inputs.gitops.roots import as_deployed

        # All revisions are read alike, or a namespace that Flux sets would look like a change.
        revisions = [as_deployed(scope) or parts for scope, parts in zip(scopes, revisions, strict=True)]
    return [
        [with_obscured_reported(part, scope) for part in parts]
        for scope, parts in zip(scopes, revisions, strict=True)
    ]


def _read_parts(scope: Scope) -> list[Part]:
    is_literal = scope.path == STDIN or bool(scope.reader.build)
    own = None
    if is_literal or not (
        scope.place.is_dir() or (scope.place.name in KUSTOMIZATIONS and scope.place.is_file())
    ):
        problems: list[Problem] = []
        documents = scope.reader.read(scope.path, problems)
        own = Part(scope.place, EnvironmentId(scope.place), documents, problems, frozenset([scope.place]))
        if is_literal or not any(group_kind(document.value) in DEPLOYERS for document in documents):
            return [own]
    # Imported here, so that rendering one file starts faster.
    from reconciler.inputs.gitops.roots import read_path

    return read_path(scope, own)


def _lacks_variables(scope: Scope, parts: Sequence[Part]) -> bool:
    """Whether a Flux Kustomization outside the PATH may be what makes its resources valid."""
    if scope.path == STDIN or scope.reader.build or scope.place == scope.root:
        return False
    return any(
        placeholders.variables_in(list(placeholders.misfits(document.value, pack).values()))
        for part in parts
        for document in part.documents
        if not part.deployer and (pack := scope.pack_of(document.value))
    )


def by_environment(parts: Iterable[Part]) -> dict[EnvironmentId, list[Part]]:
    groups: dict[EnvironmentId, list[Part]] = {}
    for part in parts:
        groups.setdefault(part.environment, []).append(part)
    return dict(sorted(groups.items()))


def is_of_interest(environment: InputEnvironment, scope: Scope) -> bool:
    """Most of a repository's overlays hold nothing that is, or may be meant to be, a resource."""
    groups, kinds = {pack.kind.group for pack in scope.packs}, {pack.kind.name for pack in scope.packs}
    return bool(environment.problems or not environment.is_discovered) or any(
        group in groups or kind in kinds
        for group, kind in (group_kind(document.value) for document in environment.documents)
    )


def assemble(
    scope: Scope, id_: EnvironmentId, parts: Sequence[Part], *, is_live: bool = False
) -> InputEnvironment:
    is_discovered = id_ != EnvironmentId(scope.place) or any(part.deployer and part.files for part in parts)
    environment = InputEnvironment(scope.name_of(id_), is_discovered=is_discovered)
    for part in parts:
        environment.problems += part.problems
        environment.files |= part.files
        for document in part.documents:
            try:
                environment.documents += _prepared(document, part, scope, environment, is_live)
            except InputError as error:
                environment.problems += error.problems
    if names := list(dict.fromkeys(part.deployer for part in parts if part.is_external)):
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        message = f"not followed, as the source is not this git repository: {', '.join(names[:_NAMES_SHOWN])}"
        environment.problems.append(Problem(message + more, file=environment.name, is_warning=True))
    return environment


def _prepared(
    document: Document, part: Part, scope: Scope, environment: InputEnvironment, is_live: bool
) -> Iterator[Document]:
    is_encrypted = placeholders.is_encrypted(document.value)
    pack = scope.pack_of(document.value)
    if not pack and not ((is_encrypted or part.unknown_variables) and scope.is_read_by_packs(document.value)):
        yield document
        return
    variables = part.unknown_variables and part.unknown_variables & placeholders.variables_in(document.value)
    if is_live and (is_encrypted or variables):
        # An object that packs read is then taken from the cluster.
        if pack:
            why = placeholders.unknown_variables_message(variables) if variables else "is encrypted"
            raise InputError(document.problem(f"{_NOT_LIVE} {why}; or use --base"))
        return
    if is_encrypted:
        message = "is encrypted, so placeholders stand in for its values: read this output, do not apply it"
        environment.caveats.append(document.problem(message, is_warning=True))
        document = placeholders.without_ciphertext(document)
    if pack:
        environment.problems += part.remarks
        if is_live and part.environment.qualifier.startswith(OTHER_CLUSTER):
            message = "is compared with the cluster of the context: check that this is the same one"
            environment.problems.append(Problem(message, file=environment.name, is_warning=True))
        if variables:
            message = placeholders.unknown_variables_message(variables)
            environment.problems.append(document.problem(message, is_warning=True))
        document = _resource(document, pack, environment.problems, is_live)
    yield document


def _resource(document: Document, pack: Pack, problems: list[Problem], is_live: bool) -> Document:
    problems += map(document.locate, refused_nulls(document.value, pack))
    stand_ins: list[Problem] = []
    document = placeholders.fitted(document, pack, stand_ins)
    if is_live and stand_ins:
        raise InputError(*(replace(problem, is_warning=False) for problem in stand_ins))
    problems += stand_ins
    return document
