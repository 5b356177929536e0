"""Compiles a pack's templates and runs them, turning every failure into a located problem."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from jinja2 import Template, TemplateError, TemplateNotFound, TemplateSyntaxError, nodes

from reconciler.manifests.problems import Category, InputError, Problem, did_you_mean
from reconciler.packs.templating import budget
from reconciler.packs.templating.compiler import OTHER_BRACES
from reconciler.packs.templating.contexts import released_afterwards
from reconciler.packs.templating.fragments import Hole, Literal, parts_of
from reconciler.packs.templating.operations import STRING_METHODS
from reconciler.packs.templating.pending import NotKnown
from reconciler.packs.templating.sandbox import MissingLiveField, Sandbox
from reconciler.packs.templating.skeleton import CLOSE, OPEN, Output, Skeleton

_MAX_SHARED_PARTS = 2000
_shared_skeleton = lru_cache(maxsize=256)(Skeleton)


class TooSlow(InputError):
    """The render ran out of time."""


class Engine:
    def __init__(self, sources: Mapping[str, str], labels: Mapping[str, str]) -> None:
        """Templates import each other by their key in `sources`; messages call them by their label."""
        self._sandbox = Sandbox(sources)
        self._sources, self._labels = sources, labels
        self._templates: dict[str, Template] = {}
        problems = [problem for name in sources if (problem := self._compile(name, sources[name]))]
        if problems:
            raise InputError(*problems)

    def _compile(self, name: str, source: str) -> Problem | None:
        label = self._labels[name]
        if OPEN in source or CLOSE in source:
            return Problem("U+FDD0 and U+FDD1 are reserved: remove them", file=label)
        try:
            with budget.limited(float("inf")):
                self._templates[name] = self._sandbox.get_template(name)
        except TemplateSyntaxError as error:
            message = error.message or "not valid Jinja"
            if unknown := re.match(r"No filter named '(.*)'", message):
                method = f": it is a method, as in text.{unknown[1]}()" * (unknown[1] in STRING_METHODS)
                message = message.rstrip(".") + (method or did_you_mean(unknown[1], self._sandbox.filters))
            elif re.match(r"unexpected (char )?'[.$]'|Missing end of comment", message):
                message += f": {OTHER_BRACES}"
            return Problem(message, file=label, line=error.lineno)
        except (RecursionError, SyntaxError, MemoryError):
            return Problem("blocks or expressions are nested too deeply: split them into macros", file=label)
        return None

    def syntax_trees(self) -> dict[str, nodes.Template]:
        return {name: self._sandbox.parse(source) for name, source in self._sources.items()}

    def uses_variable(self, name: str, besides: str = "") -> bool:
        """In any template but the one that `besides` names."""
        return any(name in used for template, used in self._sandbox.variables.items() if template != besides)

    def assigns_variable(self, name: str) -> bool:
        return name in self._sandbox.assigned

    def stands_alone(self, template: str) -> bool:
        """Whether it exists, and no other template imports or includes it."""
        return template in self._templates and template not in self._sandbox.imported

    def label(self, name: str) -> str:
        return self._labels[name]

    @released_afterwards()
    def run(self, name: str, variables: Mapping[str, Any]) -> list[Output]:
        """Call this inside `budget.limited`. Raises InputError or NotKnown."""
        template = self._templates[name]
        try:
            # Jinja would merge in the globals through a ChainMap, which is slow.
            context = template.new_context({**self._sandbox.globals, **variables}, shared=True)
            parts = parts_of(template.root_render_func(context))
            budget.require_fits(sum(len(part.text) for part in parts if type(part) is Literal))
            shape = tuple(
                (part.text, self._labels.get(part.file, ""), part.line) if type(part) is Literal else None
                for part in parts
            )
            skeleton = _shared_skeleton(shape) if len(shape) <= _MAX_SHARED_PARTS else Skeleton(shape)
            return skeleton.fill([part for part in parts if type(part) is Hole])
        except NotKnown as error:
            problem = self._where(error, Problem("", file=self._labels[name]))
            error.place = problem.file, problem.line
            raise
        except InputError as error:
            if all(problem.file for problem in error.problems):
                raise
            raise InputError(
                *(replace(item, file=item.file or self._labels[name]) for item in error.problems)
            ) from None
        except Exception as error:  # a template can make Python raise nearly anything
            category = Category.MISSING_LIVE_FIELD if isinstance(error, MissingLiveField) else Category.OTHER
            message = self._explain(error, variables)
            problem = self._where(error, Problem(message, file=self._labels[name], category=category))
            raise (TooSlow if isinstance(error, budget.OutOfTime) else InputError)(problem) from None

    def _explain(self, error: Exception, variables: Mapping[str, Any]) -> str:
        if isinstance(error, TemplateNotFound):
            name = str(error.name)
            hint = did_you_mean(name, self._templates)
            library = name.partition("/")[0] + "/"
            if name.startswith("@") and not any(known.startswith(library) for known in self._templates):
                hint = f': name "{library[1:-1]}" under libraries in pack.yaml'
            return f'the pack has no template "{name}"{hint}'
        if isinstance(error, RecursionError):
            return "calls or values are nested too deeply: look for a macro or include that never stops"
        if undefined := re.fullmatch(r"'(\w+)' is undefined", str(error)):
            hint = did_you_mean(undefined[1], variables) or f"; templates see {', '.join(variables)}"
            return f'"{undefined[1]}" is undefined{hint}'
        hint = "; a field that is left out is none, so test it or use default" * ("NoneType" in str(error))
        return str(error) if isinstance(error, TemplateError) else f"{type(error).__name__}: {error}{hint}"

    def _where(self, error: Exception, problem: Problem) -> Problem:
        frame = error.__traceback__
        while frame:
            if template := frame.tb_frame.f_globals.get("__jinja_template__"):
                line = template.get_corresponding_lineno(frame.tb_lineno)
                problem = replace(problem, file=self._labels[template.name], line=line)
            frame = frame.tb_next
        return problem


_in_use = WeakValueDictionary[object, Engine]()


def compiled(sources: Mapping[str, str], labels: Mapping[str, str]) -> Engine:
    """The loop reads its packs again every minute, and they have seldom changed. Raises InputError."""
    key = tuple(sources.items()), tuple(labels.items())
    return _in_use.get(key) or _in_use.setdefault(key, Engine(sources, labels))
