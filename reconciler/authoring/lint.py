"""Finds mistakes in a pack that loads, also in branches that no example takes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import nodes

from reconciler.authoring.examples import run_examples
from reconciler.authoring.lint_charts import check_charts
from reconciler.authoring.lint_steps import check_operation
from reconciler.engine.evaluate import Evaluation
from reconciler.inputs.pack_set import PackSet
from reconciler.manifests.objects import Kind, Schema
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Problem, did_you_mean
from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN
from reconciler.manifests.yaml.documents import parse_settings, read_file
from reconciler.packs.loader import DEFINITION
from reconciler.packs.pack import PROBES_TEMPLATE, STATUS_TEMPLATE, STEPS_TEMPLATE, Pack
from reconciler.packs.render import probes_and_steps
from reconciler.packs.render.objects import FUNCTIONS, VARIABLES
from reconciler.packs.render.reads import own_objects_read, wanted_reads
from reconciler.packs.schema.check import unknown_step

_FROM_JINJA = ("range", "dict", "fail", "loop", "caller", "self", "super", "varargs", "kwargs")


def lint(folder: Path, pack: Pack, pack_set: PackSet) -> Iterator[Problem]:
    document = parse_settings(read_file(folder / DEFINITION, DEFINITION), str(folder / DEFINITION))
    # A chart has its own documentation and tests, so its values need no descriptions, nor its kinds examples.
    if not pack.charts:
        yield from map(document.locate, _undescribed(document.value.get("schema") or {}, ("schema",)))
    yield from _check_templates(pack)
    examples = list(run_examples(folder, pack_set))
    for example in examples:
        yield from () if example.errors_file.exists() else example.problems
    evaluations = [evaluation for example in examples for evaluation in example.evaluations]
    for evaluation in evaluations:
        for read, remedy in own_objects_read(
            wanted_reads(pack, evaluation.resource), evaluation.objects
        ).items():
            yield document.problem(remedy, "reads", read.alias)
    yield from _never_shown(evaluations)
    yield from check_charts(pack, evaluations)
    yield from dict.fromkeys(problem for evaluation in evaluations for problem in check_operation(evaluation))
    rendered = {Kind.of(item.manifest) for each in evaluations for item in (*each.objects, *each.on_delete)}
    if not examples:
        yield Problem(
            "has no examples/*.yaml, so its templates have not been run", file=str(folder), is_warning=True
        )
    elif not (
        pack.charts or any(example.errors and not example.errors_file.exists() for example in examples)
    ):
        for index, kind in enumerate(pack.owns):
            # A driver renders Jobs only during its steps, and examples show the settled state.
            if kind not in rendered and not (pack.driver and kind.name == "Job"):
                yield document.problem(
                    f"no example renders a {kind.name}: add one, or remove it", "owns", index, is_warning=True
                )


def _never_shown(evaluations: Sequence[Evaluation]) -> Iterator[Problem]:
    held = [{item.template: item for item in each.rendering.held_templates} for each in evaluations]
    for template, item in held[0].items() if held else ():
        if all(template in others for others in held):
            message = (
                f"no example gets past this: put {item.awaited[0].source} in one, as the cluster will have it"
            )
            yield Problem(message, file=item.place[0], line=item.place[1], is_warning=True)


def _undescribed(schema: Schema, path: FieldPath) -> Iterator[Problem]:
    for name, field in schema.get("properties", {}).items():
        if "description" not in field:
            yield Problem(
                "has no description for kubectl explain", (*path, "properties", name), is_warning=True
            )
        yield from _undescribed(
            field.get("items", field), (*path, "properties", name, *["items"] * ("items" in field))
        )


def _check_templates(pack: Pack) -> Iterator[Problem]:
    trees = pack.engine.syntax_trees()
    # A template that is imported or included sees the variables of the one that does so.
    assigned = {name: _assigned_names(tree) for name, tree in trees.items()}
    for name, tree in trees.items():
        functions = _functions_in(name, pack)
        is_shared = name not in pack.templates and functions is FUNCTIONS
        own = set().union(*assigned.values()) if is_shared else assigned[name]
        known = {*VARIABLES, *_FROM_JINJA, *own, *functions, *pack.operator_variables}
        mistakes = [
            *_unknown_names(tree, known),
            *_unknown_templates(tree, trees),
            *_unknown_kinds(tree, pack),
        ]
        # Skip libraries (@name/): they are shared with packs that have other schemas.
        mistakes += [] if name.startswith("@") else _unknown_fields(tree, pack, assigned[name])
        yield from (
            Problem(message, file=pack.engine.label(name), line=line)
            for line, message in sorted(set(mistakes))
        )


def _functions_in(template: str, pack: Pack) -> Sequence[str]:
    if template in (PROBES_TEMPLATE, STEPS_TEMPLATE) and pack.engine.stands_alone(template):
        return probes_and_steps.FUNCTIONS
    return ["live"] if template == STATUS_TEMPLATE else FUNCTIONS


def _assigned_names(tree: nodes.Template) -> set[str]:
    names = {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
    names |= {node.name for node in tree.find_all(nodes.Macro)} | {
        node.target for node in tree.find_all(nodes.Import)
    }
    imported = (name for node in tree.find_all(nodes.FromImport) for name in node.names)
    return names | {name if isinstance(name, str) else name[1] for name in imported}


def _unknown_names(tree: nodes.Template, known: set[str]) -> Iterator[tuple[int, str]]:
    for node in tree.find_all(nodes.Name):
        if node.name not in known:
            yield node.lineno, f'"{node.name}" is undefined{did_you_mean(node.name, known)}'


def _unknown_templates(tree: nodes.Template, trees: dict[str, nodes.Template]) -> Iterator[tuple[int, str]]:
    for node in tree.find_all((nodes.Import, nodes.FromImport, nodes.Include, nodes.Extends)):
        target = getattr(node, "template", None)
        if (
            isinstance(target, nodes.Const)
            and target.value not in trees
            and not getattr(node, "ignore_missing", False)
        ):
            yield (
                node.lineno,
                f'the pack has no template "{target.value}"{did_you_mean(str(target.value), trees)}',
            )


def _unknown_kinds(tree: nodes.Template, pack: Pack) -> Iterator[tuple[int, str]]:
    owned = [kind.name for kind in pack.owns]
    for call in tree.find_all(nodes.Call):
        if (
            isinstance(call.node, nodes.Name)
            and call.node.name in ("live", "checksum")
            and len(call.args) == 2
        ):
            kind = call.args[0]
            if isinstance(kind, nodes.Const) and kind.value not in owned:
                yield call.lineno, f"the pack owns no {kind.value}{did_you_mean(str(kind.value), owned)}"


def _unknown_fields(tree: nodes.Template, pack: Pack, assigned: set[str]) -> Iterator[tuple[int, str]]:
    reads = {"properties": {alias: {PRESERVE_UNKNOWN: True} for alias in pack.definition.reads}}
    windows = {"properties": {alias: {PRESERVE_UNKNOWN: True} for alias in pack.definition.windows}}
    roots = {"spec": pack.spec_schema, "lastReady": pack.spec_schema, "reads": reads, "windows": windows}
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    for node in tree.find_all(nodes.Getattr):
        path = () if id(node) in methods else _chain(node)
        if (
            path
            and path[0] in roots.keys() - assigned
            and (mistake := unknown_step(path, {"properties": roots}))
        ):
            yield node.lineno, mistake


def _chain(node: nodes.Node) -> FieldPath:
    """`a.b.c` as a path; empty if it starts with anything but a name."""
    if isinstance(node, nodes.Name):
        return (node.name,)
    start = _chain(node.node) if isinstance(node, nodes.Getattr) else ()
    return (*start, node.attr) if start and isinstance(node, nodes.Getattr) else ()
