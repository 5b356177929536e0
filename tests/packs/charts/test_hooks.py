import pytest

from reconciler.manifests import marks, names
from reconciler.packs.charts.hooks import hook_jobs
from reconciler.packs.loader import load_pack, read_files
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.settings import load_settings
from tests.support.charts import OWNS, config_map_template, hook, write_chart_pack
from tests.support.packs import admitted, cli, sample

SETTINGS = config_map_template("size: {{ .Values.size | quote }}")


@pytest.fixture
def rendering(helm, tmp_path):
    def run(*templates, spec=None, is_installed=False):
        write_chart_pack(tmp_path, "".join(templates), owns=[*OWNS, "v1/PersistentVolumeClaim"])
        pack = load_pack(read_files(tmp_path), "pack")
        resource = admitted(pack, sample(spec))
        return render(
            pack, Inputs(resource, load_settings(), last_ready={} if is_installed else None)
        ).objects

    return run


def stem(item):
    return item.id.name.split("-")[0]


def test_weights_become_waves_with_one_job_in_each(rendering):
    objects = rendering(
        SETTINGS,
        hook("account", "pre-install,pre-upgrade", -5, "ServiceAccount"),
        hook("second", "pre-install", 10),
        hook("first", "pre-install", 9),
        hook("tied", "pre-install", 10),
        hook("script", "post-install", "junk", "ConfigMap"),
        hook("after", " Post-Install "),
        hook("check", "test", kind="Pod"),
    )
    waves = {item.id.name: marks.wave(item.manifest) for item in objects}
    assert waves == {
        "account": -3,
        "first": -3,
        "second": -2,
        "tied": -1,
        "settings": 0,
        "script": 1,
        "after": 1,
    }
    assert sorted(item.id.name for item in hook_jobs(objects)) == ["after", "first", "second", "tied"]


@pytest.mark.parametrize(
    ("is_installed", "due"), [(False, {"install": -1, "both": 1}), (True, {"upgrade": 1, "both": -2})]
)
def test_each_job_is_due_for_its_own_event(rendering, is_installed, due):
    jobs = (
        hook("install", "pre-install"),
        hook("upgrade", "post-upgrade"),
        hook("both", "post-install,pre-upgrade"),
    )
    objects = rendering(*jobs, is_installed=is_installed)
    assert {stem(item): marks.wave(item.manifest) for item in objects if not item.is_skipped} == due


def test_only_an_upgrade_hook_gets_a_new_name_and_only_when_objects_change(rendering):
    secret = (
        "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: '{{ .Values.key }}'}}\n"
    )
    chart = SETTINGS, secret, hook("install", "pre-install"), hook("u" * 63, "pre-upgrade")

    def job_names(**options):
        return {item.id.name for item in hook_jobs(rendering(*chart, **options))}

    first = job_names(spec={"size": 1})
    assert job_names(spec={"size": 1, "unused": 1, "key": "guessable"}, is_installed=True) == first
    assert job_names(spec={"size": 2}) & first == {"install"}
    assert max(map(len, first)) == 63


def test_delete_hooks_and_kept_objects(rendering):
    objects = rendering(
        hook("late", "post-delete", -1),
        hook("early", "pre-delete", 5).replace('"backoffLimit"', '"ttlSecondsAfterFinished"'),
        hook("twice", "post-install,pre-delete", 9),
        hook("account", "pre-delete", kind="ServiceAccount"),
        hook("data", "pre-install", kind="PersistentVolumeClaim"),
        hook("kept", "", kind="ConfigMap", **{"helm.sh/resource-policy": "keep"}).replace(
            "sh/hook", "sh/other"
        ),
    )

    def marked(mark):
        return {
            item.id.name: marks.wave(item.manifest) for item in objects if marks.is_set(item.manifest, mark)
        }

    assert marked(names.ON_DELETE) == {"early": 1, "twice-delete": 2, "late": 3}
    assert marked(names.RUN_ONCE) == {"twice": 1}
    assert marked(names.KEEP) == {"data": -1, "kept": 0}


def test_an_account_that_is_rendered_as_a_hook_too_comes_early_and_once(rendering):
    plain = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}, secrets: [{name: a}]}\n"
    (account,) = rendering(plain, hook("app", "pre-install", kind="ServiceAccount"))
    assert (marks.wave(account.manifest), account.manifest["secrets"]) == (-1, [{"name": "a"}])


def test_a_job_that_is_no_hook_runs_once_and_one_with_a_made_up_name_on_each_change(rendering):
    def job(metadata):
        return f"---\n{{apiVersion: batch/v1, kind: Job, metadata: {{ {metadata} }}}}\n"

    chart = SETTINGS, job("name: plain"), job("name: a-{{ randAlpha 9 | lower }}"), job("generateName: b-")
    before, after = (
        {
            item.id.name
            for item in rendering(*chart, spec={"size": size})
            if marks.is_set(item.manifest, names.RUN_ONCE)
        }
        for size in (1, 2)
    )
    assert (len(before), before & after) == (3, {"plain"})
    assert {name[:-8] for name in before - after} == {"a-", "b-"}
    assert hook_jobs(rendering(*chart)) == []


def test_lint_names_what_cannot_be_mapped(helm, tmp_path):
    hooks = [
        hook("pod", "pre-install", kind="Pod"),
        hook("back", "pre-rollback"),
        hook("late", "post-delete"),
        hook("twice", "pre-install,post-install,post-rollback"),
        hook("check", "test", kind="Pod"),
    ]
    said = cli("lint", write_chart_pack(tmp_path, "".join(hooks), owns=["batch/v1/Job"])).output
    for words in (
        "templates/main.yaml: Pod/pod: is left out, as only a Job",
        "Job/back: is left out, as it is a hook for pre-rollback",
        "Job/late: is a post-delete hook, and runs before",
        "Job/twice: does not run on post-rollback",
        "Job/twice: runs once, as pre-install, and not again as post-install",
    ):
        assert words in said
    assert "check" not in said.replace(str(tmp_path), "")
