"""The cached objects of one watch, together with our own writes that the watch has yet to report."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import orjson

from reconciler.kube.depth import cut_value
from reconciler.manifests.objects import Key, Manifest, is_being_deleted


@dataclass(frozen=True, slots=True)
class Entry:
    key: Key
    uid: str
    version: int
    # The index key, such as the object's owner.
    group: Hashable
    # Serialised: a tenth of the size of dicts, and no reader can change it.
    json: bytes

    def load(self) -> Manifest:
        manifest: Manifest = orjson.loads(self.json)
        return manifest


Listener = Callable[[Entry | None, Entry | None], None]


def as_number(resource_version: str) -> int:
    """A resourceVersion as a number, or 0 if it is not one. 0 never counts as older."""
    return int(resource_version) if resource_version.isdigit() else 0


def _is_older(version: int, than: int) -> bool:
    return 0 < version <= than


class Store:
    def __init__(self, group_of: Callable[[Manifest], Hashable], listener: Listener) -> None:
        self._group_of = group_of
        self._listener = listener
        self._entries: dict[Key, Entry] = {}
        self._groups: dict[Hashable, dict[str, set[str]]] = {}
        self._watched_to = 0
        self._deleted_by_us: set[str] = set()
        self._listed: list[Entry] = []
        self._written_during_list: list[Entry] | None = None

    def get(self, key: Key) -> Entry | None:
        return self._entries.get(key)

    def all_keys(self) -> list[Key]:
        return list(self._entries)

    def in_group(self, group: Hashable, namespace: str | None) -> list[Entry]:
        """The entries with this index key. A namespace of None means all namespaces."""
        spaces = self._groups.get(group, {})
        chosen = spaces if namespace is None else [namespace]
        return [self._entries[space, name] for space in chosen for name in sorted(spaces.get(space, ()))]

    def entry(self, manifest: Manifest) -> Entry:
        metadata = manifest["metadata"]
        try:
            text = orjson.dumps(manifest)
        except TypeError:
            text = orjson.dumps(cut_value(manifest))
        # orjson leaves spare room in what it returns; the copy has none.
        data = bytes(memoryview(text))
        key = (metadata.get("namespace", ""), metadata["name"])
        return Entry(
            key, metadata["uid"], as_number(metadata["resourceVersion"]), self._group_of(manifest), data
        )

    def on_event(self, type_: str, manifest: Manifest) -> None:
        self._watched_to = as_number(manifest["metadata"]["resourceVersion"])
        if type_ == "BOOKMARK":
            return
        entry = self.entry(manifest)
        old = self._entries.get(entry.key)
        if type_ == "DELETED":
            self._deleted_by_us.discard(entry.uid)
            if old is None or not _is_older(entry.version, old.version - 1):
                self._set(entry.key, None)
                self._listener(old or entry, None)
            return
        predates_deletion = entry.uid in self._deleted_by_us and not is_being_deleted(manifest)
        if not predates_deletion and (old is None or not _is_older(entry.version, old.version)):
            self._set(entry.key, entry)
            self._listener(old, entry)

    def record(self, manifest: Manifest) -> None:
        """Takes in what a request returned, so that the next pass does not repeat a write."""
        entry = self.entry(manifest)
        old = self._entries.get(entry.key)
        if self._written_during_list is not None:
            self._written_during_list.append(entry)
        if not _is_older(entry.version, max(self._watched_to, old.version if old else 0)):
            self._set(entry.key, entry)

    def record_deletion(self, manifest: Manifest) -> None:
        deleted = self.entry(manifest)
        old = self._entries.get(deleted.key)
        if old and old.uid == deleted.uid and not is_being_deleted(old.load()):
            self._deleted_by_us.add(deleted.uid)
            self._set(deleted.key, None)

    def begin_list(self) -> None:
        self._listed, self._written_during_list = [], []

    def add_page(self, items: Iterable[Manifest]) -> None:
        self._listed += map(self.entry, items)

    def finish_list(self, version: str) -> None:
        """Replaces the content with a fresh list, and reports the changes that the watch missed."""
        self._watched_to = as_number(version)
        newer = [entry for entry in self._written_during_list or () if entry.version > self._watched_to]
        self._written_during_list = None
        self._deleted_by_us.clear()
        entries = {entry.key: entry for entry in self._listed + newer}
        self._listed = []
        changed = []
        for key in self._entries | entries:
            old, new = self._entries.get(key), entries.get(key)
            if not (old and new and 0 < old.version == new.version and old.uid == new.uid):
                self._set(key, new)
                changed.append((old, new))
        for old, new in changed:
            self._listener(old, new)

    def _set(self, key: Key, entry: Entry | None) -> None:
        namespace, name = key
        if old := self._entries.pop(key, None):
            spaces = self._groups[old.group]
            spaces[namespace].discard(name)
            if not spaces[namespace]:
                del spaces[namespace]
            if not spaces:
                del self._groups[old.group]
        if entry:
            self._entries[key] = entry
            self._groups.setdefault(entry.group, {}).setdefault(namespace, set()).add(name)
