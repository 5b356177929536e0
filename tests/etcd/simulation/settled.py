"""The facts of a healthy cluster, for a test to change and hand to the driver."""

from dataclasses import replace

from tests.etcd.simulation.history import DESIRED, PACK
from tests.support.etcd import etcd_cluster
from tests.support.packs import admitted

DRIVER = PACK.driver


class Settled:
    """Its leader is demo-0."""

    def __init__(self, **spec):
        resource = admitted(PACK, etcd_cluster(**spec))
        self.resource = replace(resource, manifest=resource.manifest | {"status": {"bootstrapped": True}})
        self.facts = DRIVER.settled(resource)

    def change(self, part, ordinal, **fields):
        items = getattr(self.facts, part)
        self.facts = replace(self.facts, **{part: items | {ordinal: replace(items[ordinal], **fields)}})
        return self

    def silence(self, *ordinals):
        for at in ordinals:
            self.change("pods", at, is_ready=False)
        answers = {at: item for at, item in self.facts.answers.items() if at not in ordinals}
        self.facts = replace(self.facts, answers=answers, query_errors=dict.fromkeys(ordinals, "no answer"))
        return self

    def decide(self):
        """A pass whose status is lost."""
        return DRIVER.decide(self.resource, self.facts, DESIRED)

    @property
    def step(self):
        return (action := self.decide().action) and action.message

    @property
    def values(self):
        return DRIVER.values(self.resource, self.facts)
