"""Replicas keep one certificate on the real API server, through years of a clock that the test turns."""

import asyncio
import base64
import random
import time

import pytest

from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.pem import split_pem
from reconciler.packs.install.webhook import WebhookService
from reconciler.webhook.certificate import OVERLAP_SECONDS
from reconciler.webhook.registration import NotRegistered, Registration
from tests.support.admission import CONFIGURATIONS
from tests.support.packs import make_pack

DAY = 86_400
PACK = make_pack(kind="NeverCalled")


class Replicas:
    def __init__(self, kube, client):
        self.kube, self.client, self.now = kube, client, time.time()
        self.service = WebhookService(kube.namespace, "hook")
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": CONFIGURATIONS}
        kube.create(kind | {"metadata": {"name": self.service.configuration}})

    def new(self, pack=PACK, is_leading=False):
        return Registration(
            self.client, self.service, [self.kube.namespace], lambda: [pack], lambda: is_leading
        )

    @property
    def configuration(self):
        return self.kube.get(CONFIGURATIONS, self.service.configuration)

    @property
    def trusted(self):
        return base64.b64decode(self.configuration["webhooks"][0]["clientConfig"]["caBundle"]).decode()

    async def sync(self, replica):
        while True:
            try:
                return await replica.sync(self.now)
            except ApiError as error:
                if error.code != 409:
                    raise

    async def run(self, running, rounds, choices):
        """An API server may still have the caBundle from before each step."""
        for _ in range(rounds):
            self.now += 30
            for replica in choices.sample(running, len(running)):
                before = self.trusted
                await self.sync(replica)
                for bundle in (before, self.trusted):
                    assert all(item.presented.is_trusted_by(bundle) for item in running)
                assert replica.presented.not_after > self.now


@pytest.fixture
async def replicas(kube):
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        yield Replicas(kube, client)


async def test_every_replica_is_trusted_at_every_moment_of_years_of_renewals(kube, replicas):
    choices, running = random.Random(1), [replicas.new(is_leading=not at) for at in range(3)]
    await asyncio.gather(*map(replicas.sync, running))
    seen = {replica.presented for replica in running}
    assert len(seen) == 1
    version = replicas.configuration["metadata"]["resourceVersion"]
    await replicas.run(running, 1, choices)
    assert replicas.configuration["metadata"]["resourceVersion"] == version

    for event in ("renewal", "renewal", "deleted", "garbled", "renewal"):
        replicas.now += 250 * DAY if event == "renewal" else DAY
        if event == "deleted":
            kube.delete("Secret", "hook-webhook")
        elif event == "garbled":
            kube.patch("Secret", "hook-webhook", {"data": {"tls.key": "AAAA"}})
        await replicas.run(running, 1, choices)
        running[-1] = replicas.new()
        await replicas.sync(running[-1])
        await replicas.run(running, 2, choices)
        (presented,) = {replica.presented for replica in running}
        assert presented not in seen
        seen.add(presented)
        replicas.now += OVERLAP_SECONDS
        await replicas.run(running, 1, choices)
        assert len(split_pem(replicas.trusted)) == (2 if event == "renewal" else 1)


async def test_only_the_leader_changes_the_rules(replicas):
    def served():
        return replicas.configuration["webhooks"][0]["rules"][0]["resources"]

    await replicas.sync(replicas.new())
    other = make_pack(kind="NeverAsked")
    await replicas.sync(replicas.new(other))
    assert served() == ["nevercalleds"]
    await replicas.sync(replicas.new(other, is_leading=True))
    assert served() == ["neveraskeds"]


async def test_a_secret_of_someone_elses_is_never_overwritten(kube, replicas):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hook-webhook"}}
    created = kube.create(secret | {"stringData": {"tls.key": "theirs"}})
    with pytest.raises(NotRegistered, match="is not the reconciler's"):
        await replicas.sync(replicas.new())
    assert kube.get("Secret", "hook-webhook") == created
