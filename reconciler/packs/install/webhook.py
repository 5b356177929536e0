"""The names of the webhook's objects, and the permissions that keeping them takes."""

from typing import NamedTuple

from reconciler.manifests.kinds import SECRET, VALIDATING_WEBHOOKS
from reconciler.manifests.names import PREFIX
from reconciler.packs.install.permissions import Need


class WebhookService(NamedTuple):
    """The Service through which the API server calls the replicas."""

    namespace: str
    name: str

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.svc"

    @property
    def secret(self) -> str:
        return f"{self.name}-webhook"

    @property
    def configuration(self) -> str:
        return f"{self.name}.{self.namespace}.{PREFIX.rstrip('/')}"

    @property
    def secret_need(self) -> Need:
        # The Secret is created by an apply, which has its name, so that even `create` is limited to it.
        return Need(SECRET, ("get", "create", "patch"), names=(self.secret,))

    @property
    def configuration_need(self) -> Need:
        return Need(VALIDATING_WEBHOOKS, ("get", "patch"), names=(self.configuration,))
