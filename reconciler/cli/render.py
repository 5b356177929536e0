"""reconciler render"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from reconciler.cli import options
from reconciler.cli.output import format_one, print_manifests, report_and_stop_on_errors
from reconciler.inputs.environments import InputEnvironment, environments_in_all
from reconciler.inputs.files import STDIN, DocumentReader, is_kustomization
from reconciler.inputs.pack_set import PackSet, Side, caveats
from reconciler.inputs.parts import Scope
from reconciler.inputs.resources import InputResource, find_resources
from reconciler.manifests.objects import Manifest, ObjectId
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import write_file
from reconciler.packs.loader import bundled_folder, load_packs
from reconciler.preview.progress import with_progress


class _Output(NamedTuple):
    environment: InputEnvironment
    side: Side
    manifests: list[Manifest]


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

    def load() -> list[_Output]:
        pack_set = PackSet.load(pack_folders, values_files, crd_paths, check, now)
        scopes = [
            Scope(DocumentReader(build), path, pack_set.packs, namespace or "default") for path in paths
        ]
        return _render_all(pack_set, environments_in_all(scopes), namespace or "default", recursive=recursive)

    def emit(outputs: Sequence[_Output], is_first: bool = True) -> None:
        filled = [item for item in outputs if item.manifests]
        if out_dir:
            for item in filled:
                _write_files(
                    item.manifests, out_dir / _folder_name(item) if len(filled) > 1 else out_dir, output
                )
        elif is_first and len(filled) > 1 and output == "yaml":
            for item in filled:
                click.echo(f"---\n# {printable(item.environment.name)}")
                print_manifests(item.manifests, output)
        elif is_first:
            print_manifests([manifest for item in filled for manifest in item.manifests], output)

    if not watch:
        outputs = load()
        problems = [problem for item in outputs for problem in item.side.problems]
        if any(item.environment.is_discovered and item.manifests for item in outputs):
            # In a repository, an overlay that fails hides no other.
            emit(outputs)
            report_and_stop_on_errors(problems)
        else:
            report_and_stop_on_errors(problems)
            emit(outputs)
    elif STDIN in paths:
        raise click.UsageError("--watch needs files: stdin cannot be read again")
    else:
        from reconciler.cli import watching

        places = _inputs_of(paths, pack_folders, values_files, is_built=bool(build))
        with suppress(InputError):
            places += [file for item in load() for file in item.environment.files]

        def load_sides() -> tuple[dict[str, Side], list[_Output]]:
            own, *discovered = outputs = load()
            return {"": own.side} | {item.environment.name: item.side for item in discovered}, outputs

        watching.watch(places, load_sides, emit, out_dir)


def _render_all(
    pack_set: PackSet, environments: Sequence[InputEnvironment], namespace: str, *, recursive: bool
) -> list[_Output]:
    outputs = [_render(pack_set, item, namespace, recursive=recursive) for item in environments]
    if not any(item.side.resources or item.side.errors for item in outputs):
        kinds = " or ".join(pack.kind.name for pack in pack_set.packs)
        message = f"found no {kinds}: pass other kinds' packs with --packs"
        outputs[0].side.problems.append(Problem(message, is_warning=True))
    return outputs


def _render(pack_set: PackSet, environment: InputEnvironment, namespace: str, *, recursive: bool) -> _Output:
    problems = list(environment.problems)
    resources = find_resources(environment.documents, pack_set.packs, namespace, problems)
    problems += environment.caveats if resources else ()
    manifests: list[Manifest] = []
    for item in with_progress("rendering", resources):
        try:
            manifests += _objects_of(item, pack_set, problems, recursive=recursive)
        except InputError as error:
            problems += error.problems
    return _Output(environment, Side(pack_set, resources, problems), manifests)


def _objects_of(
    item: InputResource, pack_set: PackSet, warnings: list[Problem], *, recursive: bool
) -> list[Manifest]:
    evaluation = pack_set.evaluate(item, Redactor())
    warnings += caveats(item, evaluation) if evaluation.objects or evaluation.rendering.awaited else ()
    if not recursive:
        return evaluation.manifests
    from reconciler.inputs.nesting import children_of  # a plain render starts faster without it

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


def _folder_name(output: _Output) -> str:
    """A name may hold `..`, and must not lead out of --out-dir."""
    steps = [step for step in output.environment.name.split("/") if step not in ("", ".")]
    return "/".join("_" if step == ".." else step for step in steps)


def _write_files(manifests: Sequence[Manifest], folder: Path, output: str) -> None:
    for manifest in manifests:
        group, kind, namespace, name = ObjectId.of(manifest)
        file = f"{'.'.join(filter(None, [kind.lower(), group]))}_{name}.{output}"
        write_file(folder / namespace / file, format_one(manifest, output))
