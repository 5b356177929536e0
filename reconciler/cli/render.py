"""reconciler render"""

from collections.abc import Sequence
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import format_one, print_manifests, report_and_stop_on_errors
from reconciler.inputs.files import STDIN, DocumentReader, is_kustomization
from reconciler.inputs.nesting import children_of
from reconciler.inputs.pack_set import PackSet, Side, caveats
from reconciler.inputs.resources import InputResource, find_resources
from reconciler.manifests.objects import Manifest, ObjectId
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import write_file
from reconciler.packs.loader import bundled_folder, load_packs
from reconciler.preview.progress import with_progress


@click.command("render")
@options.inputs
@options.output
@click.option(
    "--out-dir", type=click.Path(file_okay=False, path_type=Path), help="Write one file for each object here."
)
@click.option("--watch", is_flag=True, help="Keep running, and show what each save changes.")
@click.option("--recursive", is_flag=True, help="Print a nested resource's objects in its place.")
@options.packs
def command(
    paths: tuple[str, ...],
    namespace: str | None,
    build: str | None,
    crd_paths: tuple[str, ...],
    now: float | None,
    check: bool,
    output: str,
    out_dir: Path | None,
    watch: bool,
    recursive: bool,
    pack_folders: tuple[Path, ...],
    values_files: Sequence[Path],
) -> None:
    """Print the objects that resources own. Needs no cluster.

    PATH is a file, a folder, a kustomization, or - for standard input.
    """

    def load() -> tuple[Side, list[Manifest]]:
        pack_set = PackSet.load(pack_folders, values_files, crd_paths, check, now)
        return _render(pack_set, DocumentReader(build), paths, namespace or "default", recursive=recursive)

    def emit(manifests: Sequence[Manifest], is_first: bool = True) -> None:
        if out_dir:
            _write_files(manifests, out_dir, output)
        elif is_first:
            print_manifests(manifests, output)

    if not watch:
        side, manifests = load()
        report_and_stop_on_errors(side.problems)
        emit(manifests)
    elif STDIN in paths:
        raise click.UsageError("--watch needs files: stdin cannot be read again")
    else:
        from reconciler.cli import watching

        watching.watch(
            _inputs_of(paths, pack_folders, values_files, is_built=bool(build)), load, emit, out_dir
        )


def _render(
    pack_set: PackSet, reader: DocumentReader, paths: Sequence[str], namespace: str, *, recursive: bool
) -> tuple[Side, list[Manifest]]:
    problems: list[Problem] = []
    documents = [document for path in paths for document in reader.read(path, problems)]
    resources = find_resources(documents, pack_set.packs, namespace, problems)
    manifests: list[Manifest] = []
    for item in with_progress("rendering", resources):
        try:
            manifests += _objects_of(item, pack_set, problems, recursive=recursive)
        except InputError as error:
            problems += error.problems
    if not resources and not problems:
        kinds = " or ".join(pack.kind.name for pack in pack_set.packs)
        problems.append(Problem(f"found no {kinds}: pass other kinds' packs with --packs", is_warning=True))
    return Side(pack_set, resources, problems), manifests


def _objects_of(
    item: InputResource, pack_set: PackSet, warnings: list[Problem], *, recursive: bool
) -> list[Manifest]:
    evaluation = pack_set.evaluate(item, Redactor())
    warnings += caveats(item, evaluation) if evaluation.objects or evaluation.rendering.awaited else ()
    if not recursive:
        return evaluation.manifests
    children, manifests = children_of(item, evaluation, pack_set.packs, warnings), []
    for rendered in evaluation.objects:
        child = children.get(rendered.id)
        manifests += _objects_of(child, pack_set, warnings, recursive=True) if child else [rendered.manifest]
    return manifests


def _inputs_of(
    paths: Sequence[str], pack_folders: Sequence[Path], values_files: Sequence[Path], *, is_built: bool
) -> list[Path]:
    places = [*map(Path, paths), *(pack_folders or [bundled_folder()]), *values_files]
    places += [folder for pack in load_packs(pack_folders)[0] for folder in pack.library_folders]
    # A build may read anything nearby, such as ../base.
    return places + [Path()] * (is_built or any(is_kustomization(Path(path)) for path in paths))


def _write_files(manifests: Sequence[Manifest], folder: Path, output: str) -> None:
    for manifest in manifests:
        group, kind, namespace, name = ObjectId.of(manifest)
        file = f"{'.'.join(filter(None, [kind.lower(), group]))}_{name}.{output}"
        write_file(folder / namespace / file, format_one(manifest, output))
