"""The provisioner, without a cluster."""

import stat
from unittest.mock import patch

from testbed import volumes


def test_a_claim_that_is_served_again_keeps_the_mode_that_the_kubelet_gave_its_volume(tmp_path):
    claim = {
        "metadata": {"namespace": "default", "name": "data", "uid": "1"},
        "spec": {"storageClassName": "standard", "accessModes": ["ReadWriteOnce"]},
        "status": {"phase": "Pending"},
    }
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "node-1"}
    claim["spec"]["resources"] = {"requests": {"storage": "1Gi"}}
    folder, modes = tmp_path / "volumes" / "1", []

    def follow(path, handle):
        for _ in range(2 * path.endswith("claims")):
            handle(claim)
            modes.append(stat.S_IMODE(folder.stat().st_mode))
            folder.chmod(0o775)

    with patch.object(volumes, "Api") as api:
        api.return_value.follow = follow
        volumes.Provisioner(tmp_path).run()
    assert modes == [0o755, 0o775]
