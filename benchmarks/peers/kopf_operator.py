"""The widget operator in kopf: async, with one shared session, no Events, and an index to heal from."""

import kopf

from benchmarks.peers.bare_client import access, apply, open_session
from benchmarks.peers.widget import children


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = False
    memo.session = open_session()


@kopf.on.login()
async def log_in(**_):
    server, authority, token = access()
    return kopf.ConnectionInfo(server=server, ca_path=authority, token=token)


@kopf.index("widgets")
async def widgets(name, uid, spec, **_):
    return {name: (uid, spec["greeting"])}


@kopf.on.create("widgets")
@kopf.on.update("widgets")
async def converge(name, uid, spec, memo, **_):
    for child in children(name, uid, spec["greeting"]):
        await apply(memo.session, child)


@kopf.on.event("v1", "configmaps", labels={"app": kopf.PRESENT})
@kopf.on.event("v1", "serviceaccounts", labels={"app": kopf.PRESENT})
@kopf.on.event("v1", "services", labels={"app": kopf.PRESENT})
@kopf.on.event("apps", "v1", "statefulsets", labels={"app": kopf.PRESENT})
async def heal(event, name, resource, widgets, memo, **_):
    if event["type"] == "DELETED":
        for uid, greeting in widgets.get(name, ()):
            wanted = (child for child in children(name, uid, greeting) if child["kind"] == resource.kind)
            await apply(memo.session, next(wanted))
