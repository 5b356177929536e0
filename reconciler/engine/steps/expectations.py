"""A step's `expect`: checked against the probes in a cluster, and taken as having happened in a preview."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reconciler.manifests.objects import Json, canonical, same
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.yaml.scalars import as_text
from reconciler.packs.steps.application import Answer, Application, Question

Expect = Mapping[str, Mapping[str, Json]]


def why_unmet(expect: Expect, application: Application) -> str | None:
    for question, wanted in _questions(expect, application):
        if isinstance(question, str):
            return f"{question} is missing"
        answer = application.answer(question)
        if answer.why_not is not None:
            return f"there is no {question.field._replace(why=answer.why_not)}"
        for path, value, expected in _differences(answer.value, wanted, question.field.path):
            return f"{question.field._replace(path=path)} is {_shown(value)}, not {_shown(expected)}"
    return None


def awaits_an_answer(expect: Expect, application: Application) -> bool:
    questions = (
        question for question, _ in _questions(expect, application) if isinstance(question, Question)
    )
    return any(application.answer(question).why_not is not None for question in questions)


def as_if_met(expect: Expect, application: Application) -> Application:
    answers = dict(application.answers)
    for question, wanted in _questions(expect, application):
        if isinstance(question, Question):
            answers[question.target] = Answer(_merged(application.answer(question).value, wanted))
    return replace(application, answers=answers)


def _questions(expect: Expect, application: Application) -> Iterator[tuple[Question | str, Json]]:
    """A text names a pod or a probe that there no longer is."""
    probes = application.probes
    for subject, values in expect.items():
        if subject in probes and probes[subject].has_url:
            yield Question(probes[subject], None), values
            continue
        pods = application.pods_called(subject)
        for name, wanted in values.items():
            if pods and name in probes:
                yield Question(probes[name], pods[0]), wanted
            else:
                yield f"the probe {name}" if pods else subject, wanted


def _differences(value: Json, wanted: Json, path: FieldPath) -> Iterator[tuple[FieldPath, Json, Json]]:
    if isinstance(value, dict) and isinstance(wanted, dict):
        for key, item in wanted.items():
            yield from _differences(value.get(key), item, (*path, key))
    elif not same(value, _like(value, wanted)):
        yield path, value, wanted


def _merged(value: Json, wanted: Json) -> Json:
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value | {key: _merged(value.get(key), item) for key, item in wanted.items()}
    return _like(value, wanted)


def _like(value: Json, wanted: Json) -> Json:
    """A command's output is text, and `{replicas: 2}` means the text "2" then."""
    return as_text(wanted) if isinstance(value, str) and isinstance(wanted, int | float) else wanted


def _shown(value: Json) -> str:
    return canonical(value).decode()
