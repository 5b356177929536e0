"""The real TLS steps over twelve years, with Secrets in a dict and pods that restart when told."""

from dataclasses import replace

from reconciler.etcd.simulation.model import settled
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.tls_secrets import read_tls_secrets
from reconciler.etcd.tls import next_step
from reconciler.manifests.certificates import issuers, summary
from tests.etcd.simulation.history import PACK
from tests.support.etcd import etcd_cluster
from tests.support.packs import admitted
from tests.support.secret_store import SecretStore

DAY, START = 86_400, 1_800_000_000
RESOURCE = admitted(PACK, etcd_cluster(size=1, tls={"caOverlap": "20d"}))


async def test_certificates_and_the_ca_are_renewed_in_time_and_every_party_always_trusts_the_other():
    secrets, facts, authorities = SecretStore(), settled(RESOURCE), []
    trust = earlier_client_trust = None
    for now in range(START, START + 12 * 365 * DAY, 15 * DAY):
        while True:
            tls = await read_tls_secrets(RESOURCE, secrets)
            presented = tls.in_use and tls.in_use.member.certificate
            current = replace(
                facts,
                now=now,
                tls=tls,
                pods={0: Pod("3.5.16", trust=trust)} if trust else {},
                answers={0: replace(facts.answers[0], certificate=presented)} if trust else {},
                workload=replace(facts.workload, trust=trust, replicas=int(bool(trust))),
            )
            if (step := next_step(ClusterState(RESOURCE, current), [])) is None:
                break
            await step.take(secrets)
        client = secrets.text("demo-client-tls", "tls.crt")
        for certificate in (presented, client):
            (authority,) = issuers(certificate, trust or tls.in_use.authorities)
            assert min(summary(certificate).not_after, summary(authority).not_after) > now + 30 * DAY
        assert issuers(presented, earlier_client_trust or tls.in_use.authorities)
        trust, earlier_client_trust = tls.in_use.authorities, secrets.text("demo-client-tls", "ca.crt")
        authorities += [trust] * (authorities[-1:] != [trust])
    assert [bundle.count("BEGIN") for bundle in authorities] == [1, 2, 1]
    assert authorities[0] != authorities[-1]
