"""Packs for tests, and running them without a cluster."""

import json
from pathlib import Path

from click.testing import CliRunner

from reconciler.cli.main import main
from reconciler.packs.loader import load_pack
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.resources import admit
from reconciler.packs.settings import load_settings

ROOT = Path(__file__).parents[2]
WIDGET = ROOT / "examples/widget"
ETCD = ROOT / "templates/etcd"

ANY_SPEC = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# Renders the objects that its spec lists, so a test can change "the template" by changing the spec.
LIST_OBJECTS = "{% for object in spec.objects %}\n---\n{{ object }}\n{% endfor %}\n"


def definition(owns=("v1/ConfigMap",), kind="Sample", schema=ANY_SPEC, resource=None, **more):
    return {
        "apiVersion": "template-reconciler.dev/v1alpha1",
        "kind": "Pack",
        "resource": {
            "group": "tests.example.com",
            "version": "v1",
            "kind": kind,
            "plural": f"{kind.lower()}s",
        }
        | (resource or {}),
        "schema": schema,
        "owns": [dict(zip(("apiVersion", "kind"), owned.rsplit("/", 1), strict=True)) for owned in owns],
        **more,
    }


def pack_files(template=LIST_OBJECTS, files=None, **options):
    return {"pack.yaml": json.dumps(definition(**options), indent=2), "main.yaml.j2": template} | (
        files or {}
    )


def make_pack(template=LIST_OBJECTS, files=None, **options):
    return load_pack(
        {name: text.encode() for name, text in pack_files(template, files, **options).items()}, "pack"
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def write_pack(folder, template=LIST_OBJECTS, files=None, **options):
    return write_files(folder, pack_files(template, files, **options))


def sample(spec=None, name="one", kind="Sample", **metadata):
    return {
        "apiVersion": "tests.example.com/v1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec or {},
    }


def widget(name="one", **spec):
    return {"apiVersion": "bench.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec}


def admitted(pack, manifest):
    resource, problems = admit(manifest | {"metadata": {"namespace": "ns"} | manifest["metadata"]}, pack)
    assert resource, problems
    return resource


def render_spec(pack, spec=None, name="one"):
    resource = admitted(pack, sample(spec, name))
    return [rendered.manifest for rendered in render(pack, Inputs(resource, load_settings())).objects]


def cli(*arguments, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert "Traceback" not in result.stderr
    return result
