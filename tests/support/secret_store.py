"""As much of a cluster as the steps that write Secrets need."""

import base64

from reconciler.manifests.secrets import encode


class SecretStore:
    def __init__(self):
        self.by_name = {}

    def related(self, kind):
        return list(self.by_name.values())

    async def read(self, kind, name):
        return None

    async def create(self, secret):
        self.by_name[secret["metadata"]["name"]] = secret

    async def patch(self, seen, merge):
        seen["data"] |= merge["data"]
        seen["metadata"] |= merge["metadata"]

    async def delete(self, seen):
        del self.by_name[seen["metadata"]["name"]]

    def text(self, name, key):
        return base64.b64decode(self.by_name[name]["data"][key]).decode()

    def put(self, name, entries):
        self.by_name[name] = {
            "metadata": {"name": name},
            "data": {key: encode(text) for key, text in entries.items()},
        }
