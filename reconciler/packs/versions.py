"""Translates a resource between versions of its API, and between revisions of its pack.

All versions have one schema, so only `apiVersion` and the names of renamed fields differ.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from reconciler.driver import Resource
from reconciler.manifests.objects import Json, Manifest, dig
from reconciler.manifests.problems import Category, Problem
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.packs.pack import Pack
from reconciler.packs.schema.renames import MIGRATE, old_names_in, spelt_like, translated, with_new_names


def outdated(manifest: Manifest, pack: Pack, remedy: str = MIGRATE) -> Iterator[Problem]:
    """A warning for an older version, and one for each old name."""
    if _has_an_older_version(manifest, pack):
        message = f"is an older version of {pack.kind.api_version}: {remedy}"
        yield Problem(message, ("apiVersion",), is_warning=True, category=Category.DEPRECATED)
    if pack.has_renames:
        yield from (
            old.warning(remedy) for old in old_names_in(manifest.get("spec"), pack.spec_schema, ("spec",))
        )


def as_current(manifest: Manifest, pack: Pack) -> Manifest:
    if _has_an_older_version(manifest, pack):
        manifest = manifest | {"apiVersion": pack.kind.api_version}
    if not pack.has_renames:
        return manifest
    return _map_specs(manifest, lambda spec: with_new_names(spec, pack.spec_schema))


def in_the_names_of(live: Manifest, spec: Json, pack: Pack) -> Json:
    """For a spec that status keeps. With the resource's own names, any pack that reads one reads both."""
    if not pack.has_renames:
        return spec
    return spelt_like(with_new_names(spec, pack.spec_schema), live.get("spec"), pack.spec_schema)


def for_revision(resource: Resource, pack: Pack, revision: Pack) -> Resource:
    """A resource that `pack` has admitted, as the templates of another revision expect it."""
    # The installed driver serves every revision, and reads the current names.
    convert = partial(
        translated, source=pack.spec_schema, target=revision.spec_schema, keeps_both=bool(pack.driver)
    )
    manifest = _map_specs(resource.manifest, convert)
    spec = with_defaults(manifest["spec"], revision.spec_schema)
    return replace(resource, manifest=manifest | {"spec": spec})


def spec_for(pack: Pack, spec: Json, other: Pack) -> Json:
    """A spec that `other` can read, with the names that `pack` has."""
    renamed = translated(with_new_names(spec, other.spec_schema), other.spec_schema, pack.spec_schema)
    return with_new_names(renamed, pack.spec_schema)


def have_one_api(pack: Pack, revision: Pack) -> bool:
    """Whether they have the same version, or one lists the other's."""
    return revision.kind in pack.kinds or pack.kind in revision.kinds


def _has_an_older_version(manifest: Manifest, pack: Pack) -> bool:
    return (manifest.get("apiVersion"), manifest.get("kind")) in pack.kinds[1:]


def _map_specs(manifest: Manifest, convert: Callable[[Json], Json]) -> Manifest:
    """Converts the two specs that templates see."""
    if "spec" in manifest:
        manifest = manifest | {"spec": convert(manifest["spec"])}
    if last_ready := dig(manifest, "status", "lastReadySpec"):
        manifest = manifest | {"status": manifest["status"] | {"lastReadySpec": convert(last_ready)}}
    return manifest
