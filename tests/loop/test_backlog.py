from tests.support.loop import install_crds
from tests.support.packs import WIDGET, widget
from tests.support.waiting import eventually

COUNT = 80


def test_a_backlog_of_new_resources_puts_objects_first_and_loses_no_status_or_event(kube, start_loop):
    install_crds(kube, WIDGET)
    for number in range(COUNT):
        kube.create(widget() | {"metadata": {"name": f"w{number}"}})
    audit = kube.audit()
    start_loop(WIDGET)
    for number in range(COUNT):
        kube.wait_for("Widget", f"w{number}")
    eventually(lambda: len(kube.events()) == COUNT)
    writes = [write.split()[1].partition("/")[0] for write in audit.writes()]
    assert writes[: writes.index("widgets")].count("statefulsets") >= COUNT / 2
    assert writes[: writes.index("events")].count("statefulsets") >= COUNT / 2
