"""Which step the driver chooses for a declared user, and what it puts in the user's Secret."""

from dataclasses import replace

import pytest

from reconciler.etcd.simulation.model import settled
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.tls_secrets import read_tls_secrets
from reconciler.etcd.state.users import User, UserSecrets, read_user_secrets
from reconciler.etcd.steps import users
from reconciler.etcd.tls import next_step, report
from reconciler.manifests.certificates import CertificateRequest, issue, issuers, summary
from tests.etcd.simulation.history import PACK
from tests.support.etcd import etcd_cluster
from tests.support.objects import secret
from tests.support.packs import admitted
from tests.support.secret_store import SecretStore

DAY, START = 86_400, 1_800_000_000
AUTH = {"rootSecret": "root", "users": [{"name": "shop", "read": ["/a"]}]}
KNOWS_USERS = [{"metadata": {"annotations": {"etcd.template-reconciler.dev/users": ""}}}]


@pytest.mark.parametrize(
    ("listed", "desired", "reasons"),
    [
        ({"shop": User(frozenset(), frozenset())}, KNOWS_USERS, ["UserDeleted"]),
        ({"shop": User(frozenset(), None, has_password=True)}, KNOWS_USERS, ["UserDeleted"]),
        ({"shop": User()}, KNOWS_USERS, ["UserSecretDeleted"]),
        pytest.param({"shop": User(frozenset())}, KNOWS_USERS, ["UserSecretDeleted"], id="someone else's"),
        pytest.param(None, KNOWS_USERS, [], id="etcd does not answer"),
        pytest.param({"shop": User(frozenset(), frozenset())}, [], [], id="a pack from before users"),
    ],
)
def test_a_user_that_is_not_declared_is_deleted_only_if_it_is_known_to_be_ours(listed, desired, reasons):
    resource = admitted(PACK, etcd_cluster())
    facts = replace(
        settled(resource), users=listed, user_secrets={"shop": UserSecrets(secret("demo-user-shop"))}
    )
    assert [step.reason for step in users.steps(ClusterState(resource, facts), desired)] == reasons


async def settle(resource, store, now, trust):
    """Takes the steps that write Secrets, for one pod that trusts these CAs."""
    while True:
        tls, facts = await read_tls_secrets(resource, store), settled(resource)
        presented = tls.in_use and tls.in_use.member.certificate
        facts = replace(
            facts,
            now=now,
            tls=tls,
            user_secrets=await read_user_secrets(resource, store),
            pods={0: Pod("3.5.16", trust=trust)} if trust else {},
            answers={0: replace(facts.answers[0], certificate=presented)} if trust else {},
            workload=replace(facts.workload, trust=trust, replicas=int(bool(trust))),
        )
        state = ClusterState(resource, facts)
        if (step := next_step(state, []) or next(filter(None, users.steps(state, [])), None)) is None:
            return state
        await step.take(store)


async def test_over_twelve_years_the_members_always_accept_the_certificate_and_the_password_stays():
    resource = admitted(PACK, etcd_cluster(size=1, tls={"caOverlap": "20d"}, auth=AUTH))
    store, trust, passwords, authorities = SecretStore(), None, set(), set()
    for now in range(START, START + 12 * 365 * DAY, 15 * DAY):
        state = await settle(resource, store, now, trust)
        certificate = store.text("demo-user-shop", "tls.crt")
        (authority,) = issuers(certificate, trust or state.facts.tls.in_use.authorities)
        assert summary(certificate).common_name == "shop"
        assert min(summary(certificate).not_after, summary(authority).not_after) > now + 30 * DAY
        trust = state.facts.tls.in_use.authorities
        assert store.text("demo-user-shop", "ca.crt") == trust
        passwords.add(store.text("demo-user-shop", "password"))
        authorities.add(authority)
    assert (len(passwords), len(authorities)) == (1, 2)


async def test_an_old_ca_stays_until_cert_manager_has_renewed_every_users_certificate():
    tls = {
        "provider": "cert-manager",
        "caOverlap": "1s",
        "providerCfg": {"certManagerCfg": {"issuerName": "a"}},
    }
    resource, store = admitted(PACK, etcd_cluster(size=1, tls=tls, auth=AUTH)), SecretStore()
    hosts = [f"{name}.{resource.namespace}.svc" for name in ("demo", "demo-0.demo")]
    old, new = (issue(CertificateRequest(99 * DAY, ["etcd"], name), None, START) for name in ("old", "new"))
    trust, now = None, START

    async def issued(ca, *roles):
        nonlocal trust, now
        for role in roles:
            name = "shop" if role == "user-shop" else None
            pair = issue(
                CertificateRequest(9 * DAY, ["etcd"], name, hosts, usages=["server auth", "client auth"]),
                ca,
                START,
            )
            store.put(f"demo-issued-{role}", pair.entries() | {"ca.crt": ca.certificate})
        for _ in range(4):
            state = await settle(resource, store, now := now + 10, trust)
            trust = state.facts.tls.in_use.authorities
        return state

    assert "demo-issued-user-shop to have tls.crt" in users.verdict(await issued(old, "server", "client"))[2]
    assert users.verdict(await issued(old, "user-shop")) is None
    assert (
        "these users have new certificates: shop"
        in report(await issued(new, "server", "client")).condition.message
    )
    assert issuers(store.text("demo-user-shop", "tls.crt"), trust)
    await issued(new, "user-shop")
    assert trust == new.certificate == store.text("demo-user-shop", "ca.crt")
    assert store.text("demo-user-shop", "tls.crt") == store.text("demo-issued-user-shop", "tls.crt")
