"""The requests whose work Jobs do: `backup` and `recover`."""

from reconciler.driver import RequestProgress
from reconciler.etcd import diagnosis
from reconciler.etcd.disasters import backups, recovery, recovery_requests
from reconciler.etcd.names import pod_names
from reconciler.etcd.requests.handler import Handler, failed, refused, succeeded
from reconciler.etcd.state.cluster import ClusterPhase, RecoveryPhase
from reconciler.etcd.state.jobs import TaskKind
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, timestamp

_NO_DESTINATION = "there is nowhere to store a backup: set spec.backup, and ask again"
_JOBS_UNKNOWN = "the reconciler cannot list Jobs: see its log, and its permissions"
_OUTCOME_UNKNOWN = "so it is not known whether a backup was stored: ask again"


class Backup(Handler):
    def why_refused(self) -> str | None:
        return super().why_refused() if "backup" in self.state.spec else _NO_DESTINATION

    def why_not_yet(self) -> str | None:
        facts = self.state.facts
        if not facts.are_runs_known:
            return _JOBS_UNKNOWN
        if not any(pod.is_ready for pod in facts.pods.values()):
            return f"no member is ready to give a snapshot: {self.trouble()}"
        if self.state.behind:
            return (
                f"{pod_names(self.state.resource, self.state.behind)} could give a snapshot that lacks writes"
            )
        # With `keep: 1`, two backups that end together could delete each other's snapshot.
        for run in facts.runs:
            if run.kind is TaskKind.BACKUP and run.is_running:
                problem = diagnosis.job_problem(self.state, run)
                return (
                    f"the backup Job {run.name} must end first, or be deleted{': ' * bool(problem)}{problem}"
                )
        return None

    def new_plan(self) -> Manifest:
        return {"startTime": timestamp(self.state.facts.now)}

    def follow_up(self) -> RequestProgress:
        state, job = self.state, self.plan.get("job")
        run = state.facts.run_of(backups.requested_task(state).id)
        if run.result:
            return succeeded(f"stored the backup {run.result}")
        if run.failure:
            return failed(f"the backup failed: {run.failure}")
        if run.has_lost_its_result and run.is_old(state.facts.now):
            return failed(f"the pod of the Job {run.name} is gone with its result, {_OUTCOME_UNKNOWN}")
        if "backup" not in state.spec:
            return failed(_NO_DESTINATION)
        if not state.facts.are_runs_known:
            return self.unfinished(_JOBS_UNKNOWN)
        if not run.name:
            if job:
                return failed(f"the Job {job} was deleted, or the spec changed it, {_OUTCOME_UNKNOWN}")
            return self.unfinished("creating the backup's Job")
        so_far = diagnosis.job_problem(state, run) or f"the Job {run.name} is taking the backup"
        return self.unfinished(so_far, self.plan | {"job": run.name})


class Recover(Handler):
    """`recovery_requests` begins the recovery, as for the annotation. It goes on if the request ends."""

    def why_refused(self) -> str | None:
        state = self.state
        if state.phase is ClusterPhase.RECOVERING:
            return "a recovery is already under way: see status.recovery"
        return recovery_requests.why_no_recovery(state)

    def new_plan(self) -> Manifest:
        return recovery_requests.plan(self.state)

    def follow_up(self) -> RequestProgress:
        state, phase = self.state, self.state.recovery_phase
        if recovery_requests.is_requested(state):
            # Like the annotation, a request must not lie in wait for a later disaster.
            if marks.is_set(state.resource.manifest, names.PAUSED):
                return refused("the resource was paused before the recovery began: ask again")
            return refused(why) if (why := self.why_refused()) else self.running("it has begun")
        if not state.recovery:
            return failed("status.recovery is gone: ask again if the resource stalls")
        if phase is RecoveryPhase.CANCELLED:
            why = "quorum returned, or a survivor's claim was deleted"
            return failed(f"the recovery was cancelled before it stopped any member, as {why}")
        is_made = phase in (RecoveryPhase.GROWING, RecoveryPhase.TIDYING, RecoveryPhase.DONE)
        if is_made and (why := self._why_it_will_not_serve()):
            return failed(f"a new cluster was made, but {why}")
        if phase is RecoveryPhase.DONE and state.are_voters_healthy:
            revision = state.recovery.get("revision")
            source = f"{state.recovery.get('source')}" + f", at revision {revision}" * (revision is not None)
            return succeeded(f"made a new cluster from {source}{self.plan.get('caveat', '')}")
        plan = self.plan | {"hasBegun": True}
        if phase is RecoveryPhase.REBUILDING:
            plan["caveat"] = recovery.caveat(state)
        _, reason, message = self.verdict
        doing = message if reason == "Recovering" else self.trouble()
        return self.running(": ".join(filter(None, [state.recovery.get("phase"), doing])), plan)

    def _why_it_will_not_serve(self) -> str | None:
        """After a second loss the request must end, so that another can be made."""
        if self.state.is_hibernating:
            return "it has not been seen to serve, as spec.size is 0"
        return None if recovery_requests.candidates(self.state) is None else self.verdict[2]
