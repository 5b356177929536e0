"""Pairs what a PATH held in the base with what it holds now, so that only a real removal is shown as one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reconciler.inputs.environments import by_environment
from reconciler.inputs.files import real
from reconciler.inputs.parts import APPLICATION_SET, EnvironmentId, Part, Scope
from reconciler.manifests.problems import Problem

# A part's entry, deployer and cluster.
PartKey = tuple[Path, str, str]


@dataclass
class Pair:
    """One environment in both revisions."""

    head: list[Part] = field(default_factory=list)
    base: list[Part] = field(default_factory=list)
    # Parts of the base whose resources may be in something that could not be read now.
    in_doubt: list[Part] = field(default_factory=list)
    # Parts of the base whose files are now read here. Their resources may be changed, but not removed.
    taken_over: list[Part] = field(default_factory=list)
    # Parts that have taken over files of this environment's base. Their resources have not been removed.
    heirs: list[Part] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


def pair_up(
    scope: Scope, head: Sequence[Part], base: Sequence[Part], was_at: Callable[[Path], Path | None]
) -> dict[EnvironmentId, Pair]:
    """The base's paths must be given as the work tree's. `was_at` tells where a renamed path was."""
    base, notes = _following_renames(scope, head, base, was_at)
    head, base = excusing_old_errors(head, base)
    head, orphans = without_orphans(head, base)
    gaps = gaps_in(head, base)
    pairs = {id_: Pair(parts, notes=notes.get(id_, [])) for id_, parts in by_environment(head).items()}
    counterparts, readers = {_key(part): part for part in head}, _readers(head)
    old_environments = {part.environment for part in base}
    for part in base:
        counterpart = counterparts.get(_key(part))
        id_ = (counterpart or part).environment
        if not counterpart and (users := _new_users(part, readers)):
            # It was a root only because nothing used it. In an existing environment, its resources are new.
            built_on_it = {user.environment for user in users if not user.deployer} - old_environments
            for new in built_on_it | ({id_} & {user.environment for user in users}):
                pairs[new].taken_over.append(part)
            continue
        pair = pairs.setdefault(id_, Pair())
        (pair.in_doubt if any(_may_hide(gap, part, id_) for gap in gaps) else pair.base).append(part)
        if not counterpart and _has_lost_its_kustomization(part):
            heirs = [heir for heir in head if heir.environment != id_ and _inherits(heir, part)]
            pair.heirs += heirs
            for new in {heir.environment for heir in heirs}:
                pairs[new].taken_over.append(part)
    for note in left_out(scope, orphans) if not gaps else ():
        pairs.setdefault(EnvironmentId(scope.place), Pair()).notes.append(note)
    for part, note in newly_read(scope, head, base):
        pairs[part.environment].notes.append(note)
    return dict(sorted(pairs.items()))


def left_out(scope: Scope, orphans: Sequence[Part]) -> Iterator[Problem]:
    for part in filter(scope.holds_resources, orphans):
        yield Problem(
            "is left out, as nothing uses it any more", file=scope.label(part.entry), is_warning=True
        )


def newly_read(scope: Scope, head: Sequence[Part], base: Sequence[Part]) -> Iterator[tuple[Part, Problem]]:
    unread = {_key(part) for part in base if not (part.is_read or part.has_errors)}
    for part in head:
        if part.is_read and _key(part) in unread and scope.holds_resources(part):
            message = "could not all be read in the base, so what is shown as new may be there already"
            yield part, Problem(message, file=part.deployer or scope.label(part.entry), is_warning=True)


def excusing_old_errors(head: Sequence[Part], base: Sequence[Part]) -> tuple[list[Part], list[Part]]:
    """Another application that was broken before must not fail every pull request, nor hide its removals."""

    def dead_ends(parts: Sequence[Part]) -> set[PartKey]:
        return {_key(part) for part in parts if part.is_dead_end}

    def excused(part: Part) -> Part:
        if not (part.is_dead_end and _key(part) in in_both):
            return part
        problems = [
            replace(item, message=f"{item.message} (as in the base)", is_warning=True)
            for item in part.problems
        ]
        return replace(part, problems=problems, is_read=False)

    in_both = dead_ends(head) & dead_ends(base)
    return list(map(excused, head)), list(map(excused, base))


def _key(part: Part) -> PartKey:
    return part.entry, part.deployer, part.cluster


def _readers(parts: Sequence[Part]) -> dict[Path, list[Part]]:
    """The kustomizations and deployers that use each file."""
    readers: dict[Path, list[Part]] = {}
    for part in parts:
        for file in part.files if part.deployer or part.starts_at_kustomization else ():
            readers.setdefault(file, []).append(part)
    return readers


def _new_users(old: Part, readers: dict[Path, list[Part]]) -> list[Part]:
    """What now uses the part's entry. None if the part can simply be compared with its environment."""
    users = [user for user in readers.get(old.entry, []) if user.entry != old.entry]
    near = [user for user in users if user.environment.place == old.environment.place]
    return [] if any(old.deployer or not user.deployer for user in near) else users


def _has_lost_its_kustomization(old: Part) -> bool:
    return old.starts_at_kustomization and not old.entry.exists()


def _inherits(new: Part, old: Part) -> bool:
    """Whether `new` is a root inside the folder of `old`, with files of it."""
    return old.entry.parent in new.entry.parents and not old.files.isdisjoint(new.files)


def gaps_in(head: Sequence[Part], base: Sequence[Part]) -> list[Part]:
    """The parts that may hide a resource of the base. What was unread there too hid none of them."""
    was_read = {_key(part): part.is_read for part in base}
    old_warnings = {(_key(part), problem.file, problem.message) for part in base for problem in part.problems}

    def is_gap(part: Part) -> bool:
        if part.has_errors or part.is_read:
            return part.has_errors
        has_news = any((_key(part), item.file, item.message) not in old_warnings for item in part.problems)
        return was_read.get(_key(part), not part.is_external) or has_news

    return list(filter(is_gap, head))


def _may_hide(gap: Part, old: Part, id_: EnvironmentId) -> bool:
    if gap.entry == old.entry or gap.environment.place == id_.place:
        return True
    # Wherever it is kept, it may have taken over from an Application.
    if gap.deployer.startswith(APPLICATION_SET[1]) and old.deployer:
        return True
    if gap.starts_at_kustomization:
        return gap.entry.parent in old.entry.parents
    # A file that is not understood may be the one that deployed it, and a link may have replaced its folder.
    return not gap.deployer and (id_.place in gap.entry.parents or gap.entry in old.entry.parents)


def without_orphans(head: Sequence[Part], base: Sequence[Part]) -> tuple[list[Part], list[Part]]:
    """Splits off what has become a root only because its user is gone. That is not a new environment."""
    readers, old_entries = _readers(base), {part.entry for part in base}
    unread = {gap.entry for gap in gaps_in(head, base)}

    def carries_on(part: Part, user: Part) -> bool:
        if _has_lost_its_kustomization(user):
            return not user.deployer and user.entry.parent in part.entry.parents
        return user.entry in unread and user.environment == part.environment

    def is_orphan(part: Part) -> bool:
        users = readers.get(real(part.entry), []) if readers and part.entry not in old_entries else []
        return bool(users) and not any(carries_on(part, user) for user in users)

    orphans = {id(part): part for part in head if is_orphan(part)}
    return [part for part in head if id(part) not in orphans], list(orphans.values())


def _following_renames(
    scope: Scope, head: Sequence[Part], base: Sequence[Part], was_at: Callable[[Path], Path | None]
) -> tuple[list[Part], dict[EnvironmentId, list[Problem]]]:
    old, new = ({part.environment.place for part in parts} for parts in (base, head))
    moves = {
        origin: place
        for place in sorted(new - old)
        if old - new and (origin := was_at(place)) in old - new and origin
    }
    notes = {
        EnvironmentId(place): [
            Problem(
                f"is compared with {scope.label(origin)}, its earlier name",
                file=scope.label(place),
                is_warning=True,
            )
        ]
        for origin, place in moves.items()
        if moves.keys().isdisjoint(origin.parents)
    }

    def moved(path: Path) -> Path:
        origin = next((place for place in (path, *path.parents) if place in moves), None)
        return moves[origin] / path.relative_to(origin) if origin else path

    return [with_paths(part, moved) for part in base] if moves else list(base), notes


def with_paths(part: Part, change: Callable[[Path], Path]) -> Part:
    return replace(
        part,
        entry=change(part.entry),
        environment=part.environment._replace(place=change(part.environment.place)),
        files=frozenset(map(change, part.files)),
    )
