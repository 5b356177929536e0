"""The requests that work on members: `restart`, `defragment` and `replace-member`."""

from reconciler.driver import RequestProgress
from reconciler.etcd import safety
from reconciler.etcd.names import claim_name, pod_names
from reconciler.etcd.quota import LOG_BYTES
from reconciler.etcd.requests.handler import MemberHandler, failed, succeeded
from reconciler.etcd.state import requested
from reconciler.etcd.state.records import Stage
from reconciler.etcd.status.stalls import failed_defragmentation
from reconciler.etcd.steps.joining import is_complete_and_healthy
from reconciler.manifests.objects import Manifest

_ONLY_MEMBER = "it is the only member, and has the only copy: raise spec.size, and ask again"


class Restart(MemberHandler):
    def why_refused(self) -> str | None:
        if any(volume.storage.is_ephemeral for volume in self.state.facts.volumes.values()):
            return "the storage is ephemeral, so a restart would lose a member's data: ask for replace-member"
        return super().why_refused()

    def why_not_yet(self) -> str | None:
        state, pods, volumes = self.state, self.state.facts.pods, self.state.facts.volumes
        if why := self.why_not_steady(may_be_unhealthy=self.targets):
            return why
        if state.has_outdated_pods:
            return "the members must first finish restarting for a change of the spec"
        for at in self.targets:
            if at not in pods or pods[at].is_going_away or not pods[at].uid:
                return f"{self.name_of(at)} must first have a pod: {self.trouble()}"
            if at not in volumes or volumes[at].is_lost_with_pod:
                return f"the data of {self.name_of(at)} would go with its pod, as its claim was deleted"
        return None

    def new_plan(self) -> Manifest:
        pods = self.state.facts.pods
        return {self.name_of(at): {"uid": pods[at].uid, "created": pods[at].created} for at in self.targets}

    def follow_up(self) -> RequestProgress:
        state, noted = self.state, requested.noted_members(self.state, self.name)
        if not noted:
            return self.scaled_away()
        done = [at for at in noted if self._has_a_new_pod(at, noted[at])]
        if len(done) == len(noted) and is_complete_and_healthy(state):
            return succeeded(f"restarted {pod_names(state.resource, done)}, and every member is healthy")
        return self.unfinished(f"{len(done)} of {len(noted)} pods are new")

    def _has_a_new_pod(self, ordinal: int, noted: Manifest) -> bool:
        """A new leader's cache may still have the pod before the noted one."""
        pod, uid, created = self.state.facts.pods.get(ordinal), noted.get("uid"), noted.get("created")
        return bool(pod and uid and pod.uid not in ("", uid) and pod.created >= str(created))


class Defragment(MemberHandler):
    def why_refused(self) -> str | None:
        return super().why_refused() or self._why_stopped() or self._why_no_room()

    def _why_stopped(self) -> str | None:
        if "CORRUPT" in self.state.alarms:
            return "etcd has raised CORRUPT: ask again once that alarm is cleared"
        return next((message for _, message in failed_defragmentation(self.state)), None)

    def _why_no_room(self) -> str | None:
        """etcd writes the new file beside the old one, and may crash if the volume fills up."""
        answers, volumes = self.state.answers, self.state.facts.volumes
        for at in sorted(answers.keys() & volumes.keys() & set(self.targets)):
            needed = answers[at].bytes_on_disk + answers[at].bytes_in_use + LOG_BYTES
            if 0 < volumes[at].capacity < needed:
                return (
                    f"{claim_name(self.state.resource, at)} may have no room for a second file: "
                    f"raise spec.storageSpec.volumeSizeRequest to {-(-needed // (1 << 20))}Mi or more"
                )
        return None

    def why_not_yet(self) -> str | None:
        return self.why_not_steady(may_be_unhealthy=[]) or self._why_not_measured(self.targets)

    def _why_not_measured(self, ordinals: list[int]) -> str | None:
        state = self.state
        for at in sorted(state.answers.keys() & set(ordinals)):
            if state.answers[at].defragment_seconds is None:
                return f"the metrics of {self.name_of(at)} cannot be read: let the reconciler reach port 2381"
            if at not in state.records:
                return f"{claim_name(state.resource, at)} has no record yet"
        return None

    def new_plan(self) -> Manifest:
        answers, volumes = self.state.answers, self.state.facts.volumes
        return {
            self.name_of(at): {
                "seconds": str(answers[at].defragment_seconds),
                "bytes": answers[at].bytes_on_disk,
                "times": [volumes[at].defragmentation.time],
            }
            for at in self.targets
        }

    def follow_up(self) -> RequestProgress:
        state = self.state
        stored = requested.noted_members(state, self.name)
        if not stored:
            return self.scaled_away()
        noted = {at: self._brought_up_to_date(at, entry) for at, entry in stored.items()}
        left = [at for at in noted if not noted[at].get("done")]
        if not left and is_complete_and_healthy(state):
            sizes = (
                f"{self.name_of(at)} from {entry.get('bytes', 0):,} to {entry['bytesAfter']:,} bytes"
                for at, entry in noted.items()
            )
            return succeeded(f"defragmented {', '.join(sizes)}")
        if why := self._why_stopped() or next(
            filter(None, (self._why_given_up(at, noted[at]) for at in left)), ""
        ):
            return failed(why)
        so_far = [f"{len(noted) - len(left)} of {len(noted)} members are defragmented"]
        return self.unfinished(
            "; ".join(filter(None, [*so_far, self._why_not_measured(left)])),
            {self.name_of(at): entry for at, entry in noted.items()},
        )

    def _brought_up_to_date(self, ordinal: int, entry: Manifest) -> Manifest:
        """Success is noted, as the member forgets it when it restarts."""
        if entry.get("done"):
            return entry
        if requested.was_defragmented(self.state, ordinal, entry):
            return entry | {"done": True, "bytesAfter": self.state.answers[ordinal].bytes_on_disk}
        volume, times = self.state.facts.volumes.get(ordinal), entry.get("times", [])
        if volume is None or volume.defragmentation.time in times:
            return entry
        return entry | {"times": [*times, volume.defragmentation.time]}

    def _why_given_up(self, ordinal: int, entry: Manifest) -> str | None:
        volume, tries = self.state.facts.volumes.get(ordinal), len(entry.get("times", ())) - 1
        if tries < requested.MAX_DEFRAGMENT_TRIES or volume is None or volume.defragmentation.attempt:
            return None
        if requested.was_defragmented(self.state, ordinal, entry) is None:
            return None
        return f"{self.name_of(ordinal)} has finished no defragmentation in {tries} tries: see its log"


class ReplaceMember(MemberHandler):
    def why_refused(self) -> str | None:
        if why := super().why_refused():
            return why
        if len(self.targets) > 1 or "member" not in self.request.parameters:
            return "name the member to replace, as member=NAME"
        if self.state.size == 1:
            return _ONLY_MEMBER
        return None

    def why_not_yet(self) -> str | None:
        """The others must be healthy, or no learner could take the place of the removed member."""
        (ordinal,) = self.targets
        if why := self.why_not_steady(may_be_unhealthy=[ordinal]):
            return why
        ruling = safety.judge(self.state, safety.Risk.REMOVE_MEMBER, ordinal)
        if not ruling.is_safe:
            remedy = "To give its data up, delete its claim"
            return f"it is not safe to remove {self.name_of(ordinal)}, as {ruling.reason}. {remedy}"
        return None

    def new_plan(self) -> Manifest:
        return {self.name_of(at): {"id": self.state.listed[at].id} for at in self.targets}

    def follow_up(self) -> RequestProgress:
        state, noted = self.state, requested.noted_members(self.state, self.name)
        if not noted:
            return self.scaled_away()
        ordinal = min(noted)
        old_id = noted[ordinal].get("id")
        name, member, record = self.name_of(ordinal), state.listed.get(ordinal), state.records.get(ordinal)
        if state.leader is None:
            return self.unfinished(f"replacing {name}")
        if member and member.id == old_id:
            if state.size == len(state.listed) == 1:
                return failed(_ONLY_MEMBER)
            return self.unfinished(f"{name} has yet to be removed")
        has_its_claim = member and record and (record.stage, record.member_id) == (Stage.STARTED, member.id)
        if old_id and member and has_its_claim and is_complete_and_healthy(state):
            return succeeded(f"replaced {name}: it was the member {old_id}, and is now {member.id}")
        return self.unfinished(f"{name} was removed, and joins again with a new volume")
