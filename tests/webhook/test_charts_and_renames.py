"""The webhook judges a chart, and a renamed field, as the loop would."""

from types import SimpleNamespace

import pytest

from reconciler.migration.managed_fields import MIGRATION_MANAGER
from reconciler.packs.loader import load_packs
from tests.support.charts import RANDOM_CHART, write_chart_pack
from tests.support.packs import make_pack, sample

GUARD = '{{ if gt (int .Values.size) 3 }}{{ fail "at most 3" }}{{ end }}'
LIMITED = "{% if spec.FIELD > 3 %}{{ fail('at most 3') }}{% endif %}"


@pytest.fixture
async def webhook(serve, helm, tmp_path):
    chart = {name: text.replace("replicas: 0", "replicas: 1") for name, text in RANDOM_CHART.items()}
    return await serve(*load_packs([write_chart_pack(tmp_path, GUARD, chart)])[0])


@pytest.mark.slow
async def test_a_chart_may_refuse_and_its_random_values_restart_nothing(webhook):
    assert "at most 3" in await webhook.refusal(sample({"size": 4}))
    assert await webhook.warnings(sample({"size": 2}), sample({"size": 1})) == []
    assert await webhook.warnings(sample({"first": ["--new"]}), sample({})) == [
        "the pods of Deployment/app will restart"
    ]


async def test_a_helm_that_dies_refuses_nothing(webhook, helm):
    helm.behave("kill -9 $$")
    # The second answer comes from the cache.
    for _ in range(2):
        (warning,) = await webhook.warnings(sample({"size": 1}))
        assert "did not check this: " in warning
        assert "helm was ended by signal 9" in warning
    assert len(helm.runs) == 1


def with_field(name, **more):
    schema = {"type": "object", "properties": {name: {"type": "integer", "default": 1} | more}}
    return make_pack(LIMITED.replace("FIELD", name), schema=schema)


@pytest.mark.parametrize("name", ["size", "replicas"])
async def test_a_pinned_revision_sees_a_renamed_field_by_its_own_name(serve, name):
    earlier = with_field("size")
    webhook = await serve(with_field("replicas", **{"x-renamed-from": "size"}))

    async def packs_like(_):
        return {earlier.digest: earlier}

    webhook.manager.revisions = SimpleNamespace(packs_like=packs_like)
    status = {"packDigest": earlier.digest, "conditions": [{"type": "Pinned", "status": "True"}]}
    old = sample({"size": 1}) | {"status": status}
    assert "at most 3" in await webhook.refusal(sample({name: 4}), old)
    assert await webhook.warnings(sample({name: 2}), old) == []


async def test_migrate_may_rewrite_a_stalled_resource(serve):
    webhook = await serve(with_field("replicas", **{"x-renamed-from": "size"}))
    change = sample({"replicas": 4}), sample({"size": 4})
    assert await webhook.refusal(*change)
    assert await webhook.warnings(*change, options={"fieldManager": MIGRATION_MANAGER}) == []
