"""Finds what the comments in a chart's values.yaml say about each value."""

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from reconciler.manifests.paths import FieldPath
from reconciler.manifests.yaml import tree
from reconciler.manifests.yaml.scalars import as_text

# Bitnami's style names the value, so it may stand anywhere: `## @param image.tag [string] The tag`.
_PARAM = re.compile(r"^\s*#+ @param (\S+) +(?:\[[^]\n]*\] *)?(\S.*)", re.MULTILINE)
# That of helm-docs: `# -- (int) The number of pods`.
_HELM_DOCS = re.compile(r"--(?: \(\S+\))? +")
# An example that is commented out, a directive for another tool, or a ruler.
_NOT_PROSE = re.compile(r"$|\s|[-@+{}\[\]=*#]|[a-z][\w./-]*:(\s|$)")


def descriptions(text: str, root: tree.Node) -> dict[FieldPath, str]:
    """`root` is what `text` was parsed into."""
    lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text)  # as YAML counts them
    named: dict[str, str] = dict(_PARAM.findall(text))
    described = {
        path: named.get(".".join(map(str, path))) or _above(lines, line) or _beside(lines[line - 1])
        for path, line in _keys(root, ())
    }
    return {path: words.strip() for path, words in described.items() if words}


def _keys(node: tree.Node, path: FieldPath) -> Iterator[tuple[FieldPath, int]]:
    for key, value in node.pairs if isinstance(node, tree.Mapping) else ():
        inner = (*path, as_text(key.value))
        # The keys of {a: 1, b: 2} share a line with their parent, whose comment it is.
        yield inner, key.line
        yield from (item for item in _keys(value, inner) if item[1] != key.line)


def _above(lines: list[str], line: int) -> str:
    """The first paragraph of the comment directly above that line."""
    start = re.sub(r"\S.*", "#", lines[line - 1])
    block = takewhile(lambda text: text.startswith(start), reversed(lines[: line - 1]))
    comment = [re.sub(r"^\s*#+ ?", "", text).rstrip() for text in block][::-1]
    marked = [index for index, text in enumerate(comment) if _HELM_DOCS.match(text)]
    if marked:
        first, *rest = comment[marked[-1] :]
        return " ".join([_HELM_DOCS.sub("", first, count=1), *takewhile(_is_prose, rest)])
    return " ".join(takewhile(_is_prose, dropwhile(_NOT_PROSE.match, comment)))


def _beside(line: str) -> str:
    match = re.fullmatch(r"""(?:[^#"']|"[^"]*"|'[^']*')*+(?<=\s)#+ *(?:-- )?(.*)""", line)
    return match[1] if match and _is_prose(match[1]) else ""


def _is_prose(text: str) -> bool:
    return not _NOT_PROSE.match(text)
