"""What the loop has used is freed at once. A reference cycle would keep it until a full collection."""

import gc
import weakref
from collections import Counter
from contextlib import suppress

import pytest

from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.manifests.objects import ObjectId
from reconciler.packs.loader import load_pack
from reconciler.packs.settings import load_settings
from reconciler.packs.templating.engine import TooSlow
from tests.support.objects import config_map
from tests.support.packs import admitted, make_pack, pack_files, sample

FILES = {"_macros.j2": "{% macro greeting() %}hello {{ name }}{% endmacro %}"}
LIVE = config_map("other", key="value")
LIVE["metadata"] |= {"namespace": "ns", "uid": "1"}


def garbage_of(work):
    work()  # fills the caches
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        return Counter(type(item).__name__ for item in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def evaluator(value, preamble=""):
    template = f"{preamble}\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: made}}\ndata: {value}\n"
    other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n"
    pack = make_pack(template, FILES | {"other.yaml.j2": other})
    observed = Observed(admitted(pack, sample()), load_settings(), live_objects={ObjectId.of(LIVE): LIVE})
    return lambda **options: evaluate(pack, observed, **options)


@pytest.mark.parametrize(
    ("value", "preamble"),
    [
        ("{x: {{ greeting() }}}", '{% from "_macros.j2" import greeting %}'),
        (
            "{x: {{ own() }}}",
            '{% macro own() %}{{ all.greeting() }}{% endmacro %}{% import "_macros.j2" as all %}',
        ),
        ('{x: {{ live("ConfigMap", "other").data.key }}}', ""),
        ('{{ live("ConfigMap", "other").data }}', ""),
        ('{x: {{ live("ConfigMap", "other").data.pending }}}', ""),
    ],
)
def test_a_render_leaves_none(value, preamble):
    run = evaluator(value, preamble)
    assert isinstance(run(), Evaluation)
    assert not garbage_of(run)


def test_a_render_that_is_handed_to_a_thread_leaves_none():
    run = evaluator("{x: {{ name | upper }}}")

    def run_out_of_time():
        with suppress(TooSlow):
            run(seconds=-1)
            pytest.fail("it had time")

    assert not garbage_of(run_out_of_time)


def test_reading_an_unchanged_pack_again_compiles_nothing():
    files = {name: text.encode() for name, text in pack_files(files=FILES).items()}
    first = load_pack(files, "pack")
    assert load_pack(files, "pack").engine is first.engine
    assert load_pack(files | {"_macros.j2": b"changed"}, "pack").engine is not first.engine
    assert load_pack(files, "another").engine.label("_macros.j2") == "another/_macros.j2"
    assert not garbage_of(lambda: load_pack(files, "pack"))

    engine = weakref.ref(first.engine)
    del first
    assert engine() is None
