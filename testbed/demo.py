"""`make demo`: etcd comes back, with its data, after its StatefulSet is deleted."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from testbed import etcd_releases, tools
from testbed.cluster import Cluster

Environment = dict[str, str]

EXAMPLE = Path(__file__).parent.parent / "examples/etcd.yaml"
_WAIT_SECONDS = 300


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="demo-") as folder, _cluster(Path(folder)) as environment:
        # The throwaway cluster has a kubeconfig of its own, and kubectl's cache goes with it.
        environment["KUBECACHEDIR"] = f"{folder}/kubectl-cache"
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        _show("reconciler crd | kubectl apply -f -", environment)
        _until("kubectl get etcdclusters", environment)
        click.secho("\n$ reconciler run &", bold=True)
        loop = subprocess.Popen(["reconciler", "run"], env=environment)
        try:
            _story(environment)
        finally:
            loop.terminate()
            loop.wait()
    click.secho("\nThe StatefulSet came back, and the key with it. The cluster has been removed.", fg="green")


def _story(environment: Environment) -> None:
    wait = f"kubectl wait --for=condition=Ready etcdcluster/demo --timeout={_WAIT_SECONDS}s"
    # The throwaway cluster cannot pull the example's version.
    version = "" if tools.why_unavailable() else etcd_releases.default_version()
    example = shlex.quote(os.path.relpath(EXAMPLE))
    replaced = f"sed 's/version: .*/version: v{version}/' {example} | kubectl apply -f -"
    _show(replaced if version else f"kubectl apply -f {example}", environment)
    _show(wait, environment)
    _show("kubectl exec demo-0 -- etcdctl put greeting hello", environment)
    _show("kubectl delete statefulset demo --cascade=foreground", environment)
    _until("kubectl wait --for=condition=Ready pod/demo-0 pod/demo-1 pod/demo-2 --timeout=1s", environment)
    _show(wait, environment)
    _show("kubectl get etcdcluster,statefulset,pods", environment)
    if _show("kubectl exec demo-2 -- etcdctl get greeting", environment).split() != ["greeting", "hello"]:
        raise click.ClickException("the key is gone")


def _show(command: str, environment: Environment) -> str:
    click.secho(f"\n$ {command}", bold=True)
    result = subprocess.run(command, shell=True, env=environment, text=True, stdout=subprocess.PIPE)
    click.echo(result.stdout, nl=False)
    if result.returncode:
        raise click.ClickException(f"{command} failed")
    return result.stdout


def _until(command: str, environment: Environment) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while subprocess.run(command, shell=True, env=environment, capture_output=True).returncode:
        if time.monotonic() > deadline:
            raise click.ClickException(f"{command} still fails after {_WAIT_SECONDS} s")
        time.sleep(0.5)


@contextmanager
def _cluster(folder: Path) -> Iterator[Environment]:
    reason = tools.why_unavailable()
    if reason is None:
        click.echo("Starting a throwaway Kubernetes cluster in private namespaces")
        cluster = Cluster(folder / "cluster")
        try:
            cluster.up()
            yield cluster.environment()
        finally:
            cluster.down()
    elif shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode:
        yield from _kind_cluster(folder)
    else:
        raise click.ClickException(f"{reason}; or start Docker, and the demo will use kind")


def _kind_cluster(folder: Path) -> Iterator[Environment]:
    environment = os.environ | {"KUBECONFIG": str(folder / "kubeconfig")}
    packages = {"kind": "kubernetes-kind", "kubectl": tools.KUBECTL}
    if missing := [package for program, package in packages.items() if not shutil.which(program)]:
        environment["PATH"] += f"{os.pathsep}{tools.install_conda('kind', missing)}"
    name = f"--name=template-reconciler-demo-{os.getpid()}"
    try:
        _show(f"kind create cluster {name} --wait=5m", environment)
        yield environment
    finally:
        _show(f"kind delete cluster {name}", environment)
