"""Gives the running request to its handler."""

from collections.abc import Mapping

from reconciler.driver import RequestProgress
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.requests import disasters, members, moving_in
from reconciler.etcd.requests.handler import Handler, refused
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.requested import RequestName

_HANDLERS: Mapping[str, type[Handler]] = {
    RequestName.BACKUP: disasters.Backup,
    RequestName.RESTART: members.Restart,
    RequestName.DEFRAGMENT: members.Defragment,
    RequestName.REPLACE_MEMBER: members.ReplaceMember,
    RequestName.RECOVER: disasters.Recover,
    RequestName.RETIRE_OLD_MEMBERS: moving_in.RetireOldMembers,
    RequestName.UNDO_JOIN: moving_in.UndoJoin,
}


def answer(state: ClusterState, verdict: Verdict) -> RequestProgress | None:
    if (request := state.resource.request) is None:
        return None
    if request.name not in _HANDLERS:
        return refused(f"this version of the etcd driver knows only {', '.join(_HANDLERS)}")
    if state.join and request.name not in (RequestName.RETIRE_OLD_MEMBERS, RequestName.UNDO_JOIN):
        return refused("the join must end first: request retire-old-members, or undo-join")
    return _HANDLERS[request.name](state, request, verdict).answer()
