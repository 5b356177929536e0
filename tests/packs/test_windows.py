import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reconciler.manifests.problems import InputError
from reconciler.packs.windows import Schedule, parse_time
from tests.support.packs import ROOT, cli, make_pack, sample, write_pack

NIGHT = {"start": "0 19 * * *", "duration": "13h", "timeZone": "Europe/Berlin"}
SHOW = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {x: "{{ windows | tojson }}"}'


@pytest.mark.parametrize(
    ("start", "duration", "now", "is_open", "until"),
    [
        ("0 19 * * *", "13h", "2030-01-10T17:59:59Z", False, "2030-01-10T19:00+01:00"),
        ("0 19 * * *", "13h", "2030-01-10T18:00Z", True, "2030-01-11T08:00+01:00"),
        ("0 19 * * *", "13h", "2030-01-11T07:00Z", False, "2030-01-11T19:00+01:00"),
        ("0 19 * * *", "13h", "2030-07-10T17:00Z", True, "2030-07-11T08:00+02:00"),
        # The night in which summer time begins is as long as any other.
        ("0 19 * * *", "13h", "2030-03-31T05:00Z", True, "2030-03-31T09:00+02:00"),
        # A time that is skipped opens when the clocks have moved, and one that repeats opens once.
        ("30 2 * * *", "10m", "2030-03-31T00:00Z", False, "2030-03-31T03:00+02:00"),
        ("30 2 * * *", "10m", "2030-10-27T02:35+02:00", True, "2030-10-27T02:40+02:00"),
        ("30 2 * * *", "10m", "2030-10-27T02:35+01:00", False, "2030-10-28T02:30+01:00"),
        ("0 0 * * SAT", "2d", "2030-01-06T12:00Z", True, "2030-01-07T00:00+01:00"),
    ],
)
def test_when_a_window_is_open(start, duration, now, is_open, until):
    schedule = Schedule(start, duration, "Europe/Berlin")
    assert schedule.state_at(parse_time(now)) == (is_open, parse_time(until))


@given(
    zone=st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"]),
    around=st.sampled_from([(3, 10), (3, 31), (4, 7), (10, 6), (10, 27), (11, 3)]),
    offset=st.integers(-1500, 1500),
    hour=st.integers(4, 23),
    minutes=st.integers(1, 1800),
)
def test_it_agrees_with_counting_the_days(zone, around, offset, hour, minutes):
    now = datetime(2030, *around, tzinfo=UTC) + timedelta(minutes=offset)
    days = [now.date() + timedelta(days=count) for count in range(-3, 4)]
    starts = [
        datetime(day.year, day.month, day.day, hour, 15, tzinfo=ZoneInfo(zone)).timestamp() for day in days
    ]

    def expected(moment):
        return any(start <= moment < start + minutes * 60 for start in starts)

    is_open, until = Schedule(f"15 {hour} * * *", f"{minutes}m", zone).state_at(now.timestamp())
    assert until > now.timestamp()
    assert is_open == expected(now.timestamp()) == expected(until - 1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"start": "0 25 * * *"}, "start: bad hour: write the five fields of cron"),
        ({"start": "@daily"}, "start: write the five fields"),
        ({"start": "* * * * * *"}, "start: write the five fields"),
        ({"start": "0 0 30 2 *"}, "start: bad day-of-month"),
        ({"start": "0 0 * * SAT-SUN"}, "a range cannot wrap around, so write SAT,SUN"),
        ({"duration": "13"}, "duration: must be from 1s to 366d"),
        ({"duration": "0s"}, "duration: must be from 1s"),
        ({"duration": "400d"}, "duration: must be from 1s"),
        ({"timeZone": "Europe/Berlim"}, 'did you mean "Europe/Berlin"?'),
        ({"timeZone": "../../etc/passwd"}, "timeZone: must be a name from the time zone database"),
        ({"timeZone": "localtime"}, "timeZone: must be a name"),
    ],
)
def test_a_mistake_is_named_in_the_pack_and_in_the_spec(tmp_path, change, words):
    with pytest.raises(InputError, match=r"pack.yaml:\d+: windows.night") as caught:
        make_pack(windows={"night": NIGHT | change})
    assert words in str(caught.value)
    pack = write_pack(tmp_path, SHOW, windows={"night": {"from": "spec.night"}})
    errors = cli("render", "-", "--packs", pack, stdin=json.dumps(sample({"night": NIGHT | change}))).stderr
    assert "spec.night." in errors
    assert words in errors


def test_offline_only_a_time_opens_windows(tmp_path):
    windows = {"night": NIGHT, "unset": {"from": "spec.unset"}, "each": {"from": "spec.each[*]"}}
    pack = write_pack(tmp_path, SHOW, windows=windows)
    file = json.dumps(sample({"each": [{"start": "0 9 * * *", "duration": "1h"}, NIGHT]}))

    def states(*flags):
        result = cli("render", "-", "--packs", pack, "-o", "json", *flags, stdin=file)
        return json.loads(json.loads(result.stdout)["items"][0]["data"]["x"])

    assert states() == {"night": False, "unset": False, "each": [False, False]}
    assert states("--at", "2030-01-10T23:00Z") == {"night": True, "unset": False, "each": [False, True]}
    assert "with its offset" in cli("render", "-", "--at", "2030-01-10T23:00", stdin=file).stderr


@pytest.mark.parametrize(
    ("autoscaling", "replicas", "expected"),
    [
        (None, 0, {"Deployment": [0, None, None]}),
        ({"minReplicas": 4, "maxReplicas": 9}, 1, {"HorizontalPodAutoscaler": [None, 1, 9]}),
        ({"minReplicas": 4, "maxReplicas": 9}, 12, {"HorizontalPodAutoscaler": [None, 12, 12]}),
        ({"maxReplicas": 9}, 0, None),
    ],
)
def test_a_webapps_schedule_sets_its_replicas_or_its_autoscalers_floor(autoscaling, replicas, expected):
    app = yaml.safe_load((ROOT / "templates/webapp/examples/minimal.yaml").read_text())
    noon = {"start": "0 12 * * *", "duration": "1h", "replicas": 50}
    app["spec"] |= {"schedule": [noon, NIGHT | {"replicas": replicas}, NIGHT | {"replicas": 60}]}
    app["spec"] |= (
        {"autoscaling": autoscaling, "resources": {"requests": {"cpu": "1"}}} if autoscaling else {}
    )
    result = cli("render", "-", "-o", "json", "--at", "2030-01-10T23:00Z", stdin=json.dumps(app))
    if expected is None:
        assert "An autoscaler keeps at least one pod" in result.stderr
        return
    specs = {item["kind"]: item.get("spec") for item in json.loads(result.stdout)["items"]}
    keys = ("replicas", "minReplicas", "maxReplicas")
    assert {kind: [specs[kind].get(key) for key in keys] for kind in expected} == expected
