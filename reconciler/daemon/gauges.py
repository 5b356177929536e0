"""The metrics that are read from the process's state at each scrape."""

import time
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import urlsplit

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reconciler.daemon.process import Daemon
from reconciler.driver import State

Sample = tuple[Mapping[str, str], float]


def _gauge(name: str, text: str, samples: Iterable[Sample]) -> Metric:
    family = GaugeMetricFamily(name, text)
    for labels, value in samples:
        family.add_sample(name, dict(labels), float(value))
    return family


class Gauges(Collector):
    def __init__(self, daemon: Daemon, server: str) -> None:
        self._daemon, self._host = daemon, urlsplit(server).netloc
        self._label = daemon.manager.services.metrics.label

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_process()
        yield from self._of_controllers()
        yield from self._of_resources()
        yield from self._of_packs_held_back()

    def _of_the_process(self) -> Iterator[Metric]:
        daemon, content = self._daemon, self._daemon.leader_tasks.content
        requests = CounterMetricFamily(
            "rest_client_requests", "Requests to the API server.", labels=["code", "method", "host"]
        )
        for (method, code), count in daemon.manager.services.client.transport.traffic.requests.items():
            requests.add_metric([str(code or "<error>"), method, self._host], count)
        yield requests
        yield _gauge(
            "leader_election_master_status",
            "1 while this process holds the lease.",
            [({"name": daemon.elector.name}, daemon.elector.is_leading)] if daemon.elector else [],
        )
        errors = [item for item in (*content.problems, *daemon.leader_tasks.problems) if not item.is_warning]
        yield _gauge(
            "template_reconciler_source_errors",
            "Packs, files and remotes that cannot be read or applied.",
            [({}, len(errors))],
        )
        yield _gauge(
            "template_reconciler_source_info",
            "The commit that was last read, of each source.",
            [({"commit": commit}, 1) for commit in content.commits],
        )

    def _of_controllers(self) -> Iterator[Metric]:
        controllers = {self._label(item.pack): item for item in self._daemon.manager.controllers.values()}
        now = time.monotonic()
        yield _gauge(
            "template_reconciler_pack_info",
            "The newest revision of each pack.",
            [({"controller": name, "digest": item.pack.digest}, 1) for name, item in controllers.items()],
        )
        yield _gauge(
            "controller_runtime_active_workers",
            "Passes in flight.",
            [({"controller": name}, len(item.in_flight)) for name, item in controllers.items()],
        )
        yield _gauge(
            "workqueue_depth",
            "Resources that wait for a pass.",
            [({"controller": name, "name": name}, len(item.queue)) for name, item in controllers.items()],
        )
        yield _gauge(
            "workqueue_longest_running_processor_seconds",
            "The age of the oldest pass in flight.",
            [
                ({"controller": name, "name": name}, now - min(item.in_flight.values(), default=now))
                for name, item in controllers.items()
            ],
        )
        rollouts = [
            ({"controller": name}, item.rollout) for name, item in controllers.items() if item.rollout
        ]
        yield _gauge(
            "template_reconciler_rollout_updating",
            "Resources that have taken a new revision and are not yet Ready.",
            [(labels, len(rollout.holders)) for labels, rollout in rollouts],
        )
        yield _gauge(
            "template_reconciler_rollout_waiting",
            "Resources that wait for their turn to take a new revision.",
            [(labels, len(rollout.waiting)) for labels, rollout in rollouts],
        )
        yield _gauge(
            "template_reconciler_rollout_halted",
            "1 while a resource that did not become Ready holds the others back.",
            [(labels, bool(rollout.halt and rollout.waiting)) for labels, rollout in rollouts],
        )

    def _of_packs_held_back(self) -> Iterator[Metric]:
        # A pack that is held back at the start has its label only once it is served.
        served = {pack.kind for pack in self._daemon.manager.packs}
        holds = [
            ({"controller": self._label(hold.running), "digest": hold.candidate.digest}, hold)
            for hold in self._daemon.hold_back.holds
            if hold.running.kind in served
        ]
        yield _gauge(
            "template_reconciler_pack_held_back",
            "1 for a revision of a pack that is not rolled out, as it does not fit what the cluster stores.",
            [(labels, 1) for labels, _ in holds],
        )
        yield _gauge(
            "template_reconciler_resource_blocks_pack",
            "1 for each stored resource that a held-back revision would break.",
            [
                (labels | {"namespace": id_.namespace, "name": id_.name}, 1)
                for labels, hold in holds
                for id_ in hold.resources
            ],
        )

    def _of_resources(self) -> Iterator[Metric]:
        outcomes = [
            ({"controller": self._label(controller.pack), "namespace": namespace, "name": name}, outcome)
            for controller in self._daemon.manager.controllers.values()
            for (namespace, name), outcome in controller.outcomes.items()
        ]
        for word, state in (("Ready", State.READY), ("Stalled", State.STALLED)):
            yield _gauge(
                f"template_reconciler_resource_{word.lower()}",
                f"1 while the resource is {word}.",
                [(labels, outcome.headline.state is state) for labels, outcome in outcomes],
            )
        for name in sorted({name for _, outcome in outcomes for name in outcome.gauges}):
            yield _gauge(
                f"template_reconciler_{name}",
                "From the resource's driver.",
                [(labels, outcome.gauges[name]) for labels, outcome in outcomes if name in outcome.gauges],
            )
