"""The packs and the resources that the sources hold at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.manifests.objects import GroupKind
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.loader import not_servable_by_namespace
from reconciler.packs.pack import Pack


@dataclass(frozen=True)
class Manifests:
    """What is kept of some files."""

    # Those that are, or may be meant to be, of a served kind.
    documents: Sequence[Document] = ()
    # The file of each name that has an unknown kind, which may be a misspelt one.
    unknown_names: Mapping[str, str] = field(default_factory=dict)
    # With any error, a resource that is missing may only have failed to be read.
    problems: Sequence[Problem] = ()


@dataclass(frozen=True)
class SourceContent:
    """Of one --resources or --git."""

    name: str
    packs: Sequence[Pack] = ()
    # With any, a pack that is missing may only have failed to load.
    pack_problems: Sequence[Problem] = ()
    # None while nothing at all is known of them.
    manifests: Manifests | None = None
    commit: str | None = None
    # Why a newer commit may have been missed.
    remote_problem: Problem | None = None
    # Another source has changed since this one was fetched, so a resource may have moved here unseen.
    is_catching_up: bool = False
    # False also while that is unknown.
    has_no_packs: bool = False

    @property
    def problems(self) -> list[Problem]:
        in_files = self.manifests.problems if self.manifests else ()
        return [*self.pack_problems, *in_files, *filter(None, [self.remote_problem])]


@dataclass(frozen=True)
class Content:
    packs: Sequence[Pack] = ()
    # Of the packs that come from no source: --packs, or the bundled ones.
    local_problems: Sequence[Problem] = ()
    sources: Sequence[SourceContent] = ()
    # Earlier revisions, which are served in place of packs that may have failed to load.
    last_good_packs: Sequence[Pack] = ()
    # What the cache has for remote --packs that could not be fetched. They are the last resort for those.
    cached_packs: Sequence[Pack] = ()

    @property
    def pack_problems(self) -> list[Problem]:
        return [*self.local_problems, *(item for source in self.sources for item in source.pack_problems)]

    @property
    def problems(self) -> list[Problem]:
        in_sources = (item for source in self.sources for item in source.problems)
        return list(dict.fromkeys([*self.local_problems, *in_sources]))

    @property
    def commits(self) -> list[str]:
        return list(dict.fromkeys(source.commit for source in self.sources if source.commit))

    @property
    def served_packs(self) -> list[Pack]:
        return [*self.packs, *self.last_good_packs]

    def fingerprint(self) -> list[object]:
        sources = [
            (source.commit, source.is_catching_up)
            + ((files.unknown_names, [item.value for item in files.documents]) if files else ())
            for source in self.sources
            for files in [source.manifests]
        ]
        return [[pack.digest for pack in self.served_packs], self.problems, sources]

    def without_cluster_scoped_packs(self) -> "Content":
        local = [pack for pack in self.packs if not any(pack in source.packs for source in self.sources)]
        return Content(
            [pack for pack in self.packs if pack.is_namespaced],
            [*self.local_problems, *not_servable_by_namespace(local)],
            [
                replace(
                    source, pack_problems=[*source.pack_problems, *not_servable_by_namespace(source.packs)]
                )
                for source in self.sources
            ],
            cached_packs=[pack for pack in self.cached_packs if pack.is_namespaced],
        )


def combine(local: Sequence[Pack], problems: Sequence[Problem], sources: Sequence[SourceContent]) -> Content:
    """Gathers the packs. Equal copies of one are no conflict, and --packs wins over a source.

    Where two sources differ neither wins, so the revision that is running goes on running.
    """
    first: dict[GroupKind, tuple[Pack, str | None]] = {pack.kind.group_kind: (pack, None) for pack in local}
    contested = set()
    checked = []
    for source in sources:
        conflicts = []
        for pack in source.packs:
            other, holder = first.setdefault(pack.kind.group_kind, (pack, source.name))
            if other.digest != pack.digest:
                place = f"{other.origin} of {holder}" if holder else other.origin
                message = (
                    f"{pack.origin} defines {pack.kind.name}, and so does {place}: keep only one of them"
                )
                conflicts.append(Problem(message, file=source.name))
                contested |= {pack.kind.group_kind} if holder else set()
        checked.append(replace(source, pack_problems=[*source.pack_problems, *conflicts]))
    return Content([pack for kind, (pack, _) in first.items() if kind not in contested], problems, checked)
