"""A pack of one ConfigMap whose readiness a test controls, and many resources of it."""

from tests.support.packs import pack_files, sample, write_files
from tests.support.waiting import eventually

_READINESS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "ready": "self.data.version.startsWith('good') && !('sick' in self.metadata.labels)"
    " || self.data.version in self.metadata.labels",
    "failed": "self.data.version.startsWith('fatal')",
}


def versioned_pack(version, **options):
    """Ready at once if `version` starts with "good"; otherwise once the ConfigMap has that label."""
    template = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\n"
        f"data: {{version: {version}, text: \"{{{{ spec.text | default('') }}}}\"}}\n"
    )
    return pack_files(template, readiness=[_READINESS], **options)


class Fleet:
    def __init__(self, kube, folder):
        self.kube, self.folder = kube, folder

    def write_pack(self, version):
        return write_files(self.folder, versioned_pack(version))

    def create(self, count):
        for number in range(count):
            self.kube.create(sample(name=f"r{number}"))

    def versions(self):
        found = (item for item in self.kube.list("ConfigMap") if "version" in item.get("data", {}))
        return {item["metadata"]["name"]: item["data"]["version"] for item in found}

    def on(self, version):
        return sorted(name for name, has in self.versions().items() if has == version)

    def with_reason(self, reason, type_="Ready"):
        return sorted(
            item["metadata"]["name"]
            for item in self.kube.list("Sample")
            for condition in item["status"].get("conditions", ())
            if (condition["type"], condition["reason"]) == (type_, reason)
        )

    def wait_until_all_run(self, version, count):
        eventually(lambda: len(self.on(version)) == count)
        eventually(lambda: len(self.with_reason("Ready")) == count)
        eventually(lambda: "Pinned" not in str(self.kube.list("Sample")))

    def label(self, name, key, value="yes"):
        self.kube.patch("ConfigMap", name, {"metadata": {"labels": {key: value}}})
