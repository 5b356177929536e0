"""The requests that end a join: `retire-old-members` and `undo-join`.

Each is copied to the claims as the join's course, which is then kept to even if the request ends.
"""

from reconciler.driver import RequestProgress, State
from reconciler.etcd.join import progress
from reconciler.etcd.names import pod_names
from reconciler.etcd.requests.handler import Handler, failed, succeeded
from reconciler.etcd.state.cluster import ClusterPhase
from reconciler.etcd.state.join_record import JoinPhase
from reconciler.etcd.steps.moving_in import can_go_back
from reconciler.manifests.objects import Manifest

_NO_JOIN = "no join is under way, so there are no old members"
_UNDONE = "the join is undone, or being undone"
_NO_WAY_BACK = "the old members would have no quorum without ours: mend them, and ask again"
_PAST_UNDOING = (
    "the old members are already being removed, which cannot be undone: request retire-old-members"
)


class _JoinHandler(Handler):
    def under_way(self, so_far: str) -> RequestProgress:
        readiness, _, message = self.verdict
        return self.running(so_far if readiness in (State.WORKING, State.READY) else f"{so_far}; {message}")


class RetireOldMembers(_JoinHandler):
    def why_refused(self) -> str | None:
        # If it waited, it would keep undo-join out, and strike before the clients have moved.
        if progress.phase(self.state) in (JoinPhase.CHECKING, JoinPhase.JOINING):
            return "all our members must serve, and one must lead: ask again once status.join.phase is Joined"
        if self.state.join is None:
            return _NO_JOIN
        return _UNDONE if self.state.join.is_undoing else None

    def why_not_yet(self) -> str | None:
        state = self.state
        if not (progress.have_all_joined(state) and progress.is_led_by_ours(state)):
            return f"all our members must be healthy voters, and one must lead: {self.verdict[2]}"
        if len(state.old.listed.keys() - state.old.healthy) > 1:
            return f"no more than one old member may be down: {self.verdict[2]}"
        return None

    def new_plan(self) -> Manifest:
        return {"members": sorted(member.id for member in self.state.old.listed.values())}

    def follow_up(self) -> RequestProgress:
        state, named = self.state, self.plan.get("members", ())
        if state.join is None:
            if state.phase is not ClusterPhase.FORMED or state.membership.foreign_members:
                return failed(f"the claims no longer record a join: {self.verdict[2]}")
            if state.leader is not None:
                return succeeded("removed every old member: their pods can be stopped")
        elif state.join.is_undoing:
            return failed(_UNDONE)
        left = [at for at, member in state.old.listed.items() if member.id in named]
        if state.leader is not None and state.old.listed and not left:
            return failed(f"{state.old.names} joined after this request: ask again to remove that too")
        so_far = f"{len(named) - len(left)} of {len(named)} old members are removed" * bool(state.members)
        return self.under_way(so_far or "removing the old members")


class UndoJoin(_JoinHandler):
    def why_refused(self) -> str | None:
        if why := self._why_impossible():
            return why
        is_undoing = self.state.join and self.state.join.is_undoing
        return None if is_undoing or can_go_back(self.state) else _NO_WAY_BACK

    def _why_impossible(self) -> str | None:
        if self.state.phase is ClusterPhase.CHECKING_JOIN:
            return "nothing has changed in the old cluster: delete this resource"
        if self.state.join is None:
            return _NO_JOIN
        return _PAST_UNDOING if self.state.join.course is JoinPhase.RETIRING else None

    def new_plan(self) -> Manifest:
        return {"clusterID": self.state.old_cluster_id}

    def follow_up(self) -> RequestProgress:
        state = self.state
        if why := self._why_impossible():
            return failed(why)
        if progress.phase(state) is JoinPhase.UNDONE and not state.listed:
            return succeeded("our members have left the old cluster: delete this resource and its claims")
        left = f"{pod_names(state.resource, state.listed)} must still leave" * bool(state.listed)
        return self.under_way(left or "undoing the join")
