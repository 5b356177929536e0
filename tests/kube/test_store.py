import pytest

from reconciler.kube.store import Store

KEY = ("ns", "a")


def version(number, uid="u1", **metadata):
    return {
        "metadata": {"namespace": "ns", "name": "a", "uid": uid, "resourceVersion": str(number), **metadata}
    }


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param([("write", 5), ("MODIFIED", 4)], 5, id="an older event does not undo our write"),
        pytest.param([("write", 5), ("MODIFIED", 6)], 6, id="a newer event wins"),
        pytest.param([("ADDED", 5), ("DELETED", 6), ("write", 5)], None, id="a late reply revives nothing"),
        pytest.param([("write", 7), ("DELETED", 6)], 7, id="an older deletion leaves our new object"),
        pytest.param([("ADDED", 5), ("delete", 5), ("MODIFIED", 6)], None, id="a late event revives nothing"),
        pytest.param([("ADDED", 5), ("DELETED", 5)], None, id="a deletion may repeat the version"),
    ],
)
def test_events_and_our_own_requests_in_any_order(history, expected):
    store = Store(lambda manifest: "group", lambda old, new: None)
    for what, number in history:
        if what == "write":
            store.record(version(number))
        elif what == "delete":
            store.record_deletion(version(number))
        else:
            store.on_event(what, version(number))
    assert [entry.version for entry in store.in_group("group", "ns")] == ([expected] if expected else [])


def test_an_object_that_a_finalizer_holds_shows_again_after_our_delete():
    store = Store(lambda manifest: None, lambda old, new: None)
    store.on_event("ADDED", version(5))
    store.record_deletion(version(5))
    store.on_event("MODIFIED", version(6, deletionTimestamp="now"))
    assert store.get(KEY).version == 6


def test_a_write_during_a_list_survives_it_but_a_restored_cluster_wins():
    store = Store(lambda manifest: None, lambda old, new: None)
    store.begin_list()
    store.record(version(11))
    store.finish_list("10")
    assert store.get(KEY).version == 11
    store.begin_list()
    store.add_page([version(3)])
    store.finish_list("4")
    assert store.get(KEY).version == 3
