"""Compiles a template so that its output is literals and holes, and all its work is charged."""

import re
from typing import Any

from jinja2 import TemplateSyntaxError, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.visitor import NodeTransformer

from reconciler.packs.templating.fragments import Literal

_TAG = re.compile(
    r"(?P<raw>\{%[-+]?\s*raw\s*-?%\})(?P<text>.*?)(?P<endraw>\{%[-+]?\s*endraw\s*[-+]?%\})"
    r"|\{\{.*?\}\}|(?P<block>\{%.*?%\}|\{#.*?#\})",
    re.DOTALL,
)
_RAW_ALONE = re.compile(r"^([ \t]*\{%\s*raw)\s*%\}\n", re.MULTILINE)
# The shell's ${#NAME}, or such an opening whose comment only ends with a later one.
_FALSE_COMMENT = re.compile(r"(?<=\$)\{#[\w@*}]|\{#\w(?:(?!#\}).)*\{#", re.DOTALL)
OTHER_BRACES = "put another language's braces in {% raw %}, or in files/ for file()"


def refuse_false_comments(source: str) -> None:
    """Jinja would drop all up to the end of the next comment, and say nothing."""
    for tag in _TAG.finditer(source) if "{#" in source else ():
        if _FALSE_COMMENT.match(source, tag.start()):
            line = source.count("\n", 0, tag.start()) + 1
            raise TemplateSyntaxError(
                f"{{# opens a Jinja comment, which hides what follows: {OTHER_BRACES}", line
            )


def _mask(match: re.Match[str]) -> str:
    """A stand-in of the tag's length: NUL for block tags and comments, x for expressions."""
    if match["raw"]:
        return "\0" * len(match["raw"]) + match["text"] + "\0" * len(match["endraw"])
    return ("\0" if match["block"] else "x") * len(match[0])


def keep_space_around_inline_tags(source: str) -> str:
    """A tag alone on its line vanishes with the line. One beside text must leave its indent and line end."""
    masked = _TAG.sub(_mask, source)
    lines, start = [], 0
    for mask in masked.split("\n"):
        line, start = source[start : start + len(mask)], start + len(mask) + 1
        if mask.strip("\0 \t"):
            if mask.endswith("\0") and not re.search(r"([-+]|\braw\s*)[%#]\}$", line):
                line = f"{line[:-2]}+{line[-2:]}"
            opening = len(mask) - len(mask.lstrip()) + 2
            if mask.lstrip().startswith("\0") and line[opening] not in "+-":
                line = f"{line[:opening]}+{line[opening:]}"
        lines.append(line)
    # Jinja keeps the line end after a raw tag, so it is moved into the tag.
    return _RAW_ALONE.sub("\\1\n%}", "\n".join(lines))


def _through(name: str, node: nodes.Expr, *args: nodes.Expr) -> nodes.Filter:
    """Wraps the node in an internal filter. The leading dot keeps templates from naming it."""
    return nodes.Filter(node, f".{name}", list(args), [], None, None, lineno=node.lineno)


class Instrumenter(NodeTransformer):
    def _charge(self, node: Any) -> nodes.Node:
        return _through("charged", self.generic_visit(node))  # type: ignore[arg-type]

    visit_List = visit_Dict = _charge

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        # A string does not ask the value that is looked for in it.
        if node.ops[0].op in ("in", "notin"):
            node.expr = _through("known", node.expr)
        return self._charge(node)

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        return self._charge(node) if node.ctx == "load" else node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        if not isinstance(node.arg, nodes.Slice):
            return node
        limits = (node.arg.start, node.arg.stop, node.arg.step)
        return _through("slice", node.node, *(limit or nodes.Const(None) for limit in limits))

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _through("concat", *node.nodes)

    def visit_For(self, node: Any) -> Any:
        size = sum(1 for _ in node.find_all(nodes.Stmt)) + 1
        self.generic_visit(node)
        node.iter = _through("stepping", node.iter, nodes.Const(size))
        return node

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        """`x.items` is always a key and `x.items()` always a method, whatever keys `x` has."""
        self.generic_visit(node)
        if isinstance(node.node, nodes.Getattr):
            node.node = _through("method", node.node.node, nodes.Const(node.node.attr))
        elif isinstance(node.node, nodes.Name) and node.node.name == "namespace":
            # The variable hides Jinja's function of that name.
            node.node = nodes.EnvironmentAttribute("namespace_class", lineno=node.lineno)
        return node

    def _with_context(self, node: nodes.Import | nodes.FromImport | nodes.Include) -> nodes.Node:
        """Jinja keeps a module imported without context, and with it state from the last resource."""
        node.with_context = True
        return self.generic_visit(node)

    visit_Import = visit_FromImport = visit_Include = _with_context

    def visit_ScopedEvalContextModifier(self, node: nodes.Node) -> nodes.Node:
        raise TemplateSyntaxError("values never need escaping: remove autoescape", node.lineno)


class HoleGenerator(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        sandbox: Any = self.environment
        used = sandbox.variables[self.name] = set()
        for item in node.find_all((nodes.Name, nodes.Import, nodes.FromImport, nodes.Include, nodes.Extends)):
            if isinstance(item, nodes.Name):
                used.add(item.name)
                sandbox.assigned.update([item.name] * (item.ctx != "load"))
            elif isinstance(target := getattr(item, "template", None), nodes.Const):
                sandbox.imported.add(target.value)
        super().visit_Template(Instrumenter().visit(node).set_environment(self.environment), frame)

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        # Text outside the blocks of a template that extends another is not output.
        if frame.require_output_check:
            self.writeline("if parent_template is None:")
            self.indent()
        literals: list[Literal] = self.environment.literals  # type: ignore[attr-defined]
        for child in node.nodes:
            self.start_write(frame, child)
            if isinstance(child, nodes.TemplateData):
                literals.append(Literal(child.data, self.name or "", child.lineno))
                self.write(f"environment.literals[{len(literals) - 1}]")
            else:
                self.write("environment.expression(")
                self.visit(child, frame)
                self.write(")")
            self.end_write(frame)
        if frame.require_output_check:
            self.outdent()
