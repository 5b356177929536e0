"""Finds packs in folders and loads them."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from reconciler.driver import Driver
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.yaml.documents import Document, decode, parse_settings, read_file
from reconciler.packs.definition_checks import read_definition
from reconciler.packs.fetched import FetchedFolder, label_of, origin_of, relabelled
from reconciler.packs.pack import BUNDLED, STEPS_TEMPLATE, Pack
from reconciler.packs.templating.engine import compiled

if TYPE_CHECKING:
    from reconciler.packs.charts.chart import Chart

DEFINITION = "pack.yaml"
VERBATIM = "files/"
DRIVER_GROUP = "reconciler.drivers"
MAX_PACK_BYTES = 4 << 20
# The other bundled packs are loaded only when named, so that an upgrade needs no new permission.
_LOADED_BY_DEFAULT = ("etcd", "webapp")
_PACKAGE = Path(__file__).parent.parent


def bundled_folder() -> Path:
    """A checkout has the packs beside the package; a wheel has them inside it."""
    return _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"


def load_packs(folders: Sequence[Path], inside: Path | None = None) -> tuple[list[Pack], list[Problem]]:
    """The packs that load, and what is wrong with the others. With no folders, the bundled packs.

    Messages give the folders under `inside` relative to it.
    """
    packs: dict[tuple[str, str], Pack] = {}
    problems: list[Problem] = []
    for given in dict.fromkeys(folders or [bundled_folder()]):
        pack_folders = find_packs(given) if folders else default_packs(given)
        if not pack_folders:
            problems.append(no_packs_in(given))
        for folder in pack_folders:
            shown = folder.relative_to(inside) if inside and folder.is_relative_to(inside) else folder
            origin = origin_of(folder) if isinstance(folder, FetchedFolder) else str(shown)
            try:
                pack = load_pack(read_files(folder), origin if folders else f"bundled/{folder.name}")
            except InputError as error:
                problems += (relabelled(problem, folder) for problem in error.problems)
                continue
            first = packs.setdefault(pack.kind.group_kind, pack)
            if first.digest != pack.digest:
                message = f"{first.origin} also defines {pack.kind.name}: load only one of them"
                problems.append(Problem(message, file=label_of(origin_of(folder), DEFINITION)))
    return list(packs.values()), problems


def no_packs_in(folder: Path) -> Problem:
    return Problem(f"has no {DEFINITION}, nor folders that have one", file=str(folder))


def not_servable_by_namespace(packs: Sequence[Pack]) -> list[Problem]:
    message = "is cluster-scoped and may own objects anywhere, so it is not served with --namespace"
    return [
        Problem(f"{pack.kind.name} {message}", file=pack.origin) for pack in packs if not pack.is_namespaced
    ]


def bundled_pack(name: str) -> Path:
    """The folder of `bundled:NAME`. Raises ValueError."""
    bundled = {f"{BUNDLED}{folder.name}": folder for folder in find_packs(bundled_folder())}
    if name not in bundled:
        raise ValueError(f"the bundled packs are {', '.join(bundled)}")
    return bundled[name]


def default_packs(bundled: Path) -> list[Path]:
    return [folder for folder in find_packs(bundled) if folder.name in _LOADED_BY_DEFAULT]


def find_packs(folder: Path) -> list[Path]:
    if (folder / DEFINITION).exists():
        return [folder]
    return sorted(file.parent for file in folder.glob(f"[!.]*/{DEFINITION}"))


def read_files(folder: Path) -> dict[str, bytes]:
    """A pack's files by name. A library's files are prefixed with its key: `@common/labels.j2`."""
    files: dict[str, bytes] = {}
    if (definition := folder / DEFINITION).is_dir() or not os.path.lexists(definition):
        raise InputError(Problem("must be a file", file=str(definition)))
    require_inside(definition, folder.resolve())
    document = parse_settings(read_file(definition, str(definition)), str(definition))
    charts = _chart_paths(document)
    _read_into(files, folder, "", [folder / path for path in charts])
    libraries = document.value.get("libraries")
    for key, place in libraries.items() if isinstance(libraries, dict) else ():
        # A fetched pack has brought its libraries, and its paths must not lead to this machine's files.
        is_ours = str(place).startswith(BUNDLED) and not any(name.startswith(f"@{key}/") for name in files)
        if is_ours or not isinstance(folder, FetchedFolder):
            _read_into(files, _library(folder, str(place), document, key), f"@{key}/")
    for path in charts:
        from reconciler.packs.charts.files import read_chart

        files |= read_chart(folder, path)
    return files


def _chart_paths(document: Document) -> list[str]:
    if "charts" not in document.value:
        return []
    from reconciler.packs.charts.files import chart_paths  # most packs render sooner without it

    return chart_paths(document)


def _library(folder: Path, place: str, document: Document, key: str) -> Path:
    if place.startswith(BUNDLED):
        bundled = {BUNDLED + path.name: path for path in sorted((bundled_folder() / "_libraries").iterdir())}
        if place in bundled:
            return bundled[place]
        raise InputError(
            document.problem(f"the bundled libraries are {', '.join(bundled)}", "libraries", key)
        )
    if not (folder / place).is_dir():
        raise InputError(document.problem("is not a folder: give its path from the pack's", "libraries", key))
    return folder / place


def _read_into(files: dict[str, bytes], folder: Path, prefix: str, besides: Sequence[Path] = ()) -> None:
    for path in _files_under(folder, folder.resolve(), besides):
        name = prefix + path.relative_to(folder).as_posix()
        if name == DEFINITION or name.endswith(".j2") or name.startswith(VERBATIM):
            require_inside(path, folder.resolve())
            files[name] = read_file(path, str(path))
            if sum(map(len, files.values())) > MAX_PACK_BYTES:
                message = f"a pack may hold at most {MAX_PACK_BYTES >> 20} MiB: split it"
                raise InputError(Problem(message, file=str(folder)))


def _files_under(folder: Path, root: Path, besides: Sequence[Path]) -> Iterator[Path]:
    """Follows links, which is how a mounted ConfigMap shows its files."""
    for path in sorted(folder.glob("[!.]*")):
        # pip compiles the Python files of a pack that it installs.
        if path in besides or path.name == "__pycache__":
            continue
        if not path.is_dir():
            yield path
        elif not folder.resolve().is_relative_to(path.resolve()):
            require_inside(path, root)
            yield from _files_under(path, root, besides)


def require_inside(path: Path, root: Path) -> None:
    """A pack in a pull request must not be able to print the files of the machine that previews it."""
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise InputError(Problem("is a link that leaves the pack: copy the file in", file=str(path)))


def load_pack(files: Mapping[str, bytes], origin: str) -> Pack:
    labels = {name: label_of(origin, name) for name in files}
    document = parse_settings(files[DEFINITION], labels[DEFINITION])
    in_charts = tuple(f"{path}/" for path in _chart_paths(document))
    chart_files = {name: data for name, data in files.items() if f"{name}/".startswith(in_charts)}
    texts = {
        name: decode(data, labels[name]) for name, data in sorted(files.items()) if name not in chart_files
    }
    problems: list[Problem] = []
    try:
        definition = read_definition(document)
    except InputError as error:
        problems += error.problems
    sources = {
        name: text for name, text in texts.items() if name.endswith(".j2") and not name.startswith(VERBATIM)
    }
    try:
        engine = compiled(sources, labels)
    except InputError as error:
        problems += error.problems
    templates = tuple(name for name in sources if _makes_objects(name))
    if not (templates or in_charts):
        # Rendering nothing would prune everything.
        problems.append(Problem("has no template: add a file whose name ends in .yaml.j2", file=origin))
    problems += [
        Problem("would not be rendered: end its name in .yaml.j2, or start it with _", file=labels[name])
        for name in sources
        if not name.endswith(".yaml.j2") and not _is_private(name)
    ]
    if problems:
        raise InputError(*problems)
    charts: tuple[Chart, ...] = ()
    if in_charts:
        from reconciler.packs.charts.chart import load_charts

        charts = load_charts(definition.charts, chart_files, origin)
    pack = Pack(
        origin=origin,
        digest=_digest(dict(texts) | {chart.rule.path: chart.digest for chart in charts}),
        texts=texts,
        definition=definition,
        engine=engine,
        templates=templates,
        files={
            name.removeprefix(VERBATIM): text for name, text in texts.items() if name.startswith(VERBATIM)
        },
        driver=None if definition.driver is None else _load_driver(definition.driver, document),
        charts=charts,
        chart_files=chart_files,
    )
    raise_errors(_misfits(pack, document))
    return pack


def _misfits(pack: Pack, document: Document) -> Iterator[Problem]:
    """Where pack.yaml and the templates do not go together."""
    if pack.driver and pack.has_steps:
        yield document.problem(
            f"a pack takes steps from its driver or from {STEPS_TEMPLATE}: remove one", "driver"
        )
    if pack.definition.requests and not (pack.driver or pack.has_steps):
        yield document.problem(f"nothing would carry these out: add {STEPS_TEMPLATE}", "requests")
    private = [name for name in pack.texts if name.endswith(".j2") and _is_private(name)]
    for index, rule in enumerate(pack.definition.charts):
        if rule.values is not None and (rule.values not in private or rule.values.startswith(VERBATIM)):
            message = "must be a template of the pack whose name starts with _, as it makes no objects"
            yield document.problem(message + did_you_mean(rule.values, private), "charts", index, "values")
    for name in pack.progress_fields:
        if name in pack.definition.status_schema.get("properties", {}):
            message = f"the reconciler writes this field for a pack with {name}: rename yours"
            yield document.problem(message, "statusSchema", "properties", name)


def _is_private(name: str) -> bool:
    return any(part.startswith(("_", "@")) for part in PurePosixPath(name).parts)


def _makes_objects(name: str) -> bool:
    return name.endswith(".yaml.j2") and not _is_private(name)


def _digest(texts: Mapping[str, str]) -> str:
    """Hashes the decoded text, so a checkout with Windows line ends has the same digest."""
    hashed = hashlib.sha256()
    for name, text in texts.items():
        hashed.update(f"{name}\0{len(text)}\0{text}".encode())
    return hashed.hexdigest()[:16]


def _load_driver(name: str, document: Document) -> Driver[Any]:
    from importlib.metadata import entry_points

    installed = entry_points(group=DRIVER_GROUP)
    if name not in installed.names:
        hint = did_you_mean(name, installed.names) or ": install the Python package that provides it"
        raise InputError(document.problem(f'no driver "{name}" is installed{hint}', "driver"))
    try:
        driver: Driver[Any] = installed[name].load()()
    except Exception as error:  # another package's code must not stop the other packs
        raise InputError(document.problem(f"the driver does not load: {error!r}", "driver")) from None
    return driver
