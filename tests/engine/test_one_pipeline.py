"""Random packs and edits go through `diff --base`, `diff --live` and the loop, which must agree.

PIPELINE_SEEDS chooses a longer run.
"""

import json
import os
import random
import re
from collections import Counter
from typing import NamedTuple

import pytest

from tests.support.loop import install_crds
from tests.support.packs import cli, sample
from tests.support.waiting import eventually

RESOURCES = 10
OWNS = [
    "v1/ConfigMap",
    "v1/Secret",
    "v1/Service",
    "v1/PersistentVolumeClaim",
    "apps/v1/Deployment",
    "apps/v1/StatefulSet",
]
_WORKLOAD = """
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ name }}, track: {{ spec.track }}}}
  template:
    metadata: {labels: {app: {{ name }}, track: {{ spec.track }}}}
    spec:
      serviceAccountName: {{ spec.account }}
      containers: [{name: app, image: "example.test/app:{{ spec.word }}"}]
"""
_SIZE = "accessModes: [ReadWriteOnce], storageClassName: shared, "
_SIZE += "resources: {requests: {storage: {{ spec.size }}}}"
# For each object: its apiVersion and kind, the rest of its template, and the marks that it may get.
OBJECTS = {
    "settings": ("v1/ConfigMap", "data: {word: {{ spec.word }}, revision: REVISION}", ["keep"]),
    "frozen": ("v1/ConfigMap", "immutable: true\ndata: {track: {{ spec.track }}}", ["recreate"]),
    "login": (
        "v1/Secret",
        "stringData: {user: {{ spec.word }}, key: {{ generated(name ~ '-login', 'key') }}}",
        [],
    ),
    "front": ("v1/Service", "spec: {ports: [{name: http, port: {{ spec.port }}}], clusterIP: None}", []),
    "disk": ("v1/PersistentVolumeClaim", f"spec: {{{_SIZE}}}", ["keep", "recreate"]),
    "app": ("apps/v1/Deployment", _WORKLOAD, ["recreate"]),
    "db": (
        "apps/v1/StatefulSet",
        f"{_WORKLOAD}  volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{_SIZE}}}}}]",
        ["recreate"],
    ),
}
GOOD_VALUES = {
    "word": ["alpha", "beta"],
    "track": ["stable", "stable", "canary"],
    "account": [None, "worker"],
    "port": [80, 81],
    "size": ["1Gi", "2Gi"],
    "without": [[], [], *([name] for name in OBJECTS)],
    "patches": [
        None,
        [
            {
                "target": {"kind": "Service"},
                "optional": True,
                "merge": {"metadata": {"labels": {"patched": "yes"}}},
            }
        ],
    ],
}
MISTAKES = [
    {"fails": "render"},
    {"fails": "status"},
    {"patches": [{"target": {"kind": "Servcie"}, "merge": {"spec": {"type": "NodePort"}}}]},
]


class Verdict(NamedTuple):
    """For one resource."""

    changed: set
    refused: set
    has_error: bool


def random_pack(dice):
    """Returns a function from a revision to the pack's files."""
    templates = {}
    for name in dice.sample(list(OBJECTS), 5):
        kind, rest, marks = OBJECTS[name]
        annotations = {mark: "true" for mark in marks if dice.random() < 0.5} | {"wave": dice.choice("001")}
        marked = json.dumps({f"template-reconciler.dev/{key}": value for key, value in annotations.items()})
        api_version, kind = kind.rsplit("/", 1)
        head = f"apiVersion: {api_version}\nkind: {kind}\n"
        head += f"metadata:\n  name: {{{{ name }}}}-{name}\n  annotations: {marked}"
        templates[f"{name}.yaml.j2"] = (
            f"{{% if '{name}' not in spec.without %}}\n{head}\n{rest}\n{{% endif %}}\n"
        )
    templates["_status.yaml.j2"] = "word: {{ 7 if spec.fails == 'status' else spec.word }}"
    return lambda revision: {name: text.replace("REVISION", revision) for name, text in templates.items()}


def write(repo, files, specs):
    fields = {
        key: {"x-kubernetes-preserve-unknown-fields": True}
        for key in [*GOOD_VALUES, "fails"]
        if key != "patches"
    }
    schema = {"type": "object", "properties": fields}
    status = {"type": "object", "properties": {"word": {"type": "string"}}}
    template = "{% if spec.fails == 'render' %}{{ fail('as asked') }}{% endif %}"
    repo.write_pack(template, files, kind="Random", owns=OWNS, schema=schema, statusSchema=status)
    for name, spec in specs.items():
        repo.write(
            {f"apps/{name}.json": sample({k: v for k, v in spec.items() if v is not None}, name, "Random")}
        )


def objects_in(text):
    return set(re.findall(r"\w+/r\d+-(\w+): [^;]*cannot (?:change|shrink)", text))


def previewed(*flags):
    report = json.loads(cli("diff", "apps", "--packs=pack", "--format=json", *flags).stdout)
    verdicts = {}
    for resource in report["environments"][0]["resources"]:
        about_it = [item for item in report["consequences"] if item["resource"]["name"] == resource["name"]]
        said = {
            concern: "; ".join(item["message"] for item in about_it if item["concern"] == concern)
            for concern in ("refused", "error")
        }
        changed = {(change["action"], change["name"].partition("-")[2]) for change in resource["changes"]}
        verdicts[resource["name"]] = Verdict(changed, objects_in(said["refused"]), bool(said["error"]))
    return verdicts


def run_the_loop(kube):
    """What it wrote, by the API server's audit log, and what it then says."""

    def children():
        return {item["metadata"]["name"] for kind in OWNS for item in kube.list(kind.rpartition("/")[2])}

    before, audit = children(), kube.audit()
    kube.kubectl("apply", "--server-side", "--filename=apps")
    print(cli("run", "--once", "--packs=pack", *kube.flags).stderr)
    after, writes = children(), [(write.split()[0], write.split("/")[1]) for write in audit.object_writes()]
    verdicts = {}
    for resource in kube.list("Random"):
        name, changed = resource["metadata"]["name"], set()
        for child in {target for _, target in writes if target.startswith(f"{name}-")}:
            action = "recreate" if ("delete", child) in writes else "update"
            changed.add(
                (
                    "create" if child not in before else action if child in after else "delete",
                    child.partition("-")[2],
                )
            )
        ready = kube.condition("Random", name)
        has_error = ready["reason"] == "RenderFailed" or "the status template fails" in ready["message"]
        verdicts[name] = Verdict(changed, objects_in(ready["message"]), has_error)
    return verdicts


@pytest.mark.parametrize("seed", range(int(os.environ.get("PIPELINE_SEEDS", "3"))))
def test_both_previews_and_the_loop_agree_on_objects_refusals_and_errors(kube, repo, seed):
    dice = random.Random(seed)
    files = random_pack(dice)
    specs = {
        f"r{n}": {key: dice.choice(values) for key, values in GOOD_VALUES.items()} for n in range(RESOURCES)
    }
    write(repo, files("first"), specs)
    repo.commit()
    install_crds(kube, repo.folder / "pack")
    assert not any(verdict.refused or verdict.has_error for verdict in run_the_loop(kube).values())
    # Only the server knows that a claim without a volume cannot grow.
    eventually(lambda: all(item["status"]["phase"] == "Bound" for item in kube.list("PersistentVolumeClaim")))

    for spec in specs.values():
        spec |= {key: dice.choice(GOOD_VALUES[key]) for key in dice.sample(list(GOOD_VALUES), 4)}
    for name, mistake in zip(specs, MISTAKES, strict=False):
        specs[name] |= mistake
    specs["r99"] = specs[f"r{RESOURCES - 1}"]
    write(repo, files(dice.choice(["first", "second"])), specs)

    offline, live = previewed("--base=main", "--namespace", kube.namespace), previewed("--live", *kube.flags)
    loop = run_the_loop(kube)
    for name, spec in specs.items():
        assert offline[name] == live[name] == loop[name], (
            f"{spec}\n{offline[name]}\n{live[name]}\n{loop[name]}"
        )
    tally = Counter(action for verdict in live.values() for action, _ in verdict.changed)
    assert sum(verdict.has_error for verdict in live.values()) == len(MISTAKES)
    assert tally["create"]
    assert tally["update"] or tally["recreate"]
