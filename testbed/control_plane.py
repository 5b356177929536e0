"""The API server, its store and the controller manager. Runs inside the namespaces."""

import secrets
import subprocess
from pathlib import Path

from testbed.network import CONTROL_PLANE_IP, SERVICE_NETWORK
from testbed.shell import sh, start_daemon, wait_for, write_json

API_PORT = 6443


def kubeconfig(server: str, authority: Path | None, user: dict[str, str]) -> dict[str, object]:
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "clusters": [{"name": "testbed", "cluster": cluster}],
        "users": [{"name": "testbed", "user": user}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
    }


def start(home: Path, outside_port: int, nodes: int) -> "subprocess.Popen[bytes]":
    """Returns the API server."""
    _write_credentials(home, outside_port)
    rules = [{"level": "None", "users": ["system:apiserver", "components"]}, {"level": "Metadata"}]
    write_json(
        "audit-policy.json",
        {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": rules,
        },
    )
    start_daemon("""
        etcd --data-dir etcd --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:12380
        --listen-client-urls http://127.0.0.1:12379 --advertise-client-urls http://127.0.0.1:12379
    """)
    api_server = start_api_server()
    wait_for("kubectl get --raw /readyz")
    # Tests of several nodes wait for one to be missed. A lone node must not be, however busy the machine.
    start_daemon(f"""
        kube-controller-manager --kubeconfig kubeconfig-components --leader-elect=false --secure-port 0
        --service-account-private-key-file tls.key --root-ca-file tls.crt
        --kube-api-qps 200 --kube-api-burst 400
        --node-monitor-period 2s --node-monitor-grace-period {"15s" if nodes > 1 else "5m"}
    """)
    return api_server


def start_api_server() -> "subprocess.Popen[bytes]":
    return start_daemon(f"""
        kube-apiserver --etcd-servers http://127.0.0.1:12379
        --advertise-address {CONTROL_PLANE_IP} --secure-port {API_PORT}
        --service-cluster-ip-range {SERVICE_NETWORK}
        --tls-cert-file tls.crt --tls-private-key-file tls.key
        --token-auth-file tokens.csv --authorization-mode RBAC
        --service-account-issuer https://testbed
        --service-account-key-file tls.crt --service-account-signing-key-file tls.key
        --enable-admission-plugins OwnerReferencesPermissionEnforcement
        --kubelet-preferred-address-types InternalIP --enable-priority-and-fairness=false
        --max-requests-inflight 0 --max-mutating-requests-inflight 0
        --audit-policy-file audit-policy.json --audit-log-path logs/audit.jsonl --audit-log-maxsize 10000
    """)


def _write_credentials(home: Path, outside_port: int) -> None:
    names = f"IP:127.0.0.1,IP:{CONTROL_PLANE_IP},IP:10.96.0.1,DNS:kubernetes.default.svc"
    sh(f"""
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
            -keyout tls.key -out tls.crt -subj /CN=testbed \
            -addext keyUsage=digitalSignature,keyCertSign \
            -addext subjectAltName={names} 2>&1
    """)
    # Kubernetes' own components have a user of their own, which the audit log leaves out.
    tokens = {user: secrets.token_hex(16) for user in ("admin", "components")}
    Path("tokens.csv").write_text(
        "".join(f"{t},{user},{user},system:masters\n" for user, t in tokens.items())
    )
    for file, address, user in [
        ("kubeconfig", f"127.0.0.1:{outside_port}", "admin"),
        ("kubeconfig-inside", f"127.0.0.1:{API_PORT}", "admin"),
        ("kubeconfig-components", f"127.0.0.1:{API_PORT}", "components"),
        ("kubeconfig-nodes", f"{CONTROL_PLANE_IP}:{API_PORT}", "components"),
    ]:
        write_json(file, kubeconfig(f"https://{address}", home / "tls.crt", {"token": tokens[user]}))
