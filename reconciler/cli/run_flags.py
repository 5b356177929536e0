"""The flags of `reconciler run`."""

import re
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path, PurePosixPath

import click
from click.core import ParameterSource

from reconciler.cli import options
from reconciler.cli.pack_sources import Source
from reconciler.daemon.process import Duties
from reconciler.daemon.sources.git_remote import Repository
from reconciler.daemon.sources.remote_packs import RemotePacks
from reconciler.inputs.remote.addresses import Address, GitAddress
from reconciler.inputs.remote.git_access import check_url, server_of
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Timing
from reconciler.loop.manager import Options
from reconciler.loop.revisions import Installation
from reconciler.loop.rollout import Limits
from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import digest
from reconciler.packs.settings import load_settings

_RESYNCS_BETWEEN_LISTS = 15
# Each of these flags needs at least one of the flags listed for it.
_NEEDS = {
    **dict.fromkeys(("ref", "path", "interval", "git_secret"), ("git",)),
    "prune": ("resources", "git"),
    "lease_duration": ("leader_elect",),
    "update_timeout": ("max_updating",),
    "webhook_port": ("webhook_service",),
}


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError("give [HOST]:PORT, such as :8080 or 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def _ref(text: str) -> str:
    if not re.fullmatch(r"\w[^\s:*?~^\[\\]*", text):
        raise ValueError("give a branch, a tag or the whole ID of a commit")
    return text


def _inner_path(text: str) -> str:
    if ".." in PurePosixPath(text).parts or text == "-":
        raise ValueError("give a folder inside the repository")
    return str(PurePosixPath(text.lstrip("/")))


def _duration(flag: str, default: str | None, text: str) -> click.Option:
    return click.Option([flag], type=options.duration, default=default, show_default=bool(default), help=text)


def _switch(flag: str, text: str) -> click.Option:
    return click.Option([flag], is_flag=True, help=text)


PARAMETERS: list[click.Parameter] = [
    options.WarnsIfRepeated(
        ["-l", "--selector"],
        type=options.selector,
        default="",
        help="Serve only the resources that match this label selector.",
    ),
    _duration("--resync", "5m", "How often each resource is checked against the cache."),
    _duration(
        "--relist",
        None,
        f"How often the cache is filled anew.  [default: {_RESYNCS_BETWEEN_LISTS} times the resync]",
    ),
    _switch("--once", "Stop when nothing is left to apply."),
    _duration("--timeout", "5m", "The longest that --once may take."),
    click.Option(
        ["--dial"],
        type=click.Choice(["direct", "port-forward"]),
        help="How drivers and HTTP probes reach pods.  [default: direct in a pod, otherwise port-forward]",
    ),
    _switch("--leader-elect", "Write only while holding a Lease, so that several replicas can run."),
    _duration("--lease-duration", "15s", "How long a standby waits for a leader that has gone silent."),
    options.WarnsIfRepeated(
        ["--installation"],
        type=options.qualified_name,
        metavar="[NAMESPACE/]NAME",
        help="Names the Lease and the stored revisions.  "
        "[default: in the pod's namespace, named for --namespace and --selector]",
    ),
    click.Option(
        ["--max-updating"],
        type=click.IntRange(min=1),
        metavar="N",
        help="Take a changed pack to this many resources at a time.  [default: all at once]",
    ),
    _duration("--update-timeout", "15m", "Halt a rollout when a resource is not Ready after this long."),
    _switch("--install-crds", "Create and update the packs' CRDs."),
    click.Option(
        ["--resources"],
        type=options.FOLDER,
        multiple=True,
        help="Keep the resources in this folder applied. Repeatable.",
    ),
    click.Option(
        ["--git"],
        metavar="URL",
        multiple=True,
        help="Take packs and resources from this repository. Repeatable; then give --ref, "
        "--path and --git-secret once for all, or once for each.",
    ),
    click.Option(
        ["--ref"],
        type=_ref,
        multiple=True,
        default=["HEAD"],
        metavar="REF",
        help="Its branch, tag or commit.  [default: its default branch]",
    ),
    click.Option(
        ["--path"],
        type=_inner_path,
        multiple=True,
        default=["."],
        metavar="DIR",
        help="The folder in it.  [default: its root]",
    ),
    _duration("--interval", "1m", "How often it is fetched, and a tag or branch of --packs."),
    click.Option(
        ["--git-secret"],
        multiple=True,
        type=options.FOLDER,
        help="A mounted Secret: password, or identity and known_hosts; username and ca.crt are optional.",
    ),
    _switch("--prune", "Delete the resources that have left --resources or --git."),
    click.Option(
        ["--listen"], type=_address, metavar="[HOST]:PORT", help="Serve /metrics, /healthz and /readyz."
    ),
    click.Option(
        ["--webhook-service"],
        type=options.service_name,
        metavar="NAME",
        help="Refuse at kubectl apply what would stall. The API server calls this Service to ask.",
    ),
    click.Option(
        ["--webhook-port"],
        type=click.IntRange(1, 65535),
        default=9443,
        show_default=True,
        metavar="PORT",
        help="Where the webhook listens. The Service maps its port 443 to this one.",
    ),
    click.Option(
        ["--log-format"],
        type=click.Choice(["text", "json"]),
        help="[default: json in a pod without a terminal, otherwise text]",
    ),
]


@dataclass(frozen=True)
class Flags:
    pack_sources: tuple[Source, ...]
    values_files: tuple[Path, ...]
    kubeconfig: Path | None
    context: str | None
    namespaces: tuple[str, ...]
    allowed_hosts: tuple[str, ...]
    selector: str
    resync: float
    relist: float | None
    once: bool
    timeout: float
    dial: str | None
    leader_elect: bool
    lease_duration: float
    installation: tuple[str, str] | None
    max_updating: int | None
    update_timeout: float
    install_crds: bool
    resources: tuple[Path, ...]
    git: tuple[str, ...]
    ref: tuple[str, ...]
    path: tuple[str, ...]
    interval: float
    git_secret: tuple[Path, ...]
    prune: bool
    listen: tuple[str, int] | None
    webhook_service: str | None
    webhook_port: int
    log_format: str | None

    @property
    def pack_folders(self) -> list[Path]:
        return [source for source in self.pack_sources if isinstance(source, Path)]

    @property
    def _addresses(self) -> list[Address]:
        return [source for source in dict.fromkeys(self.pack_sources) if not isinstance(source, Path)]

    @property
    def _git_addresses(self) -> list[GitAddress]:
        return [source for source in self.pack_sources if isinstance(source, GitAddress)]

    def check(self, context: click.Context) -> None:
        def spelt(name: str) -> str:
            return "--" + name.replace("_", "-")

        used_by_packs = {
            "interval": bool(self._addresses),
            "git_secret": bool(self._git_addresses),
        }
        for name, needed in _NEEDS.items():
            is_given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
            if is_given and not used_by_packs.get(name) and not any(getattr(self, other) for other in needed):
                remote = ", or a remote source in --packs" * (name in used_by_packs)
                raise click.UsageError(f"{spelt(name)} needs {' or '.join(map(spelt, needed))}{remote}")
        if self.git_secret and not self.git:
            self._check_secrets_of_packs()
        for name in ("ref", "path", "git_secret") if self.git else ():
            if (count := len(getattr(self, name))) > 1 and count != len(self.git):
                raise click.UsageError(
                    f"{spelt(name)} is given {count} times for {len(self.git)} --git: "
                    "give it once for all, or once for each"
                )
        if self.git and self.resources:
            raise click.UsageError("give either --resources or --git; --path chooses a repository's folder")
        if self.once and self.webhook_service:
            raise click.UsageError("--webhook-service needs a process that keeps running: remove --once")
        if self.lease_duration < 1:
            raise click.UsageError("--lease-duration must be at least 1s")

    def _check_secrets_of_packs(self) -> None:
        """git sends a password unasked, so a private server's would reach the host of a public pack."""
        count, addresses = len(self.git_secret), self._git_addresses
        servers = sorted({server_of(address.url) for address in addresses} - {"file://"})
        if count == 1 and len(servers) > 1:
            mistake = f"one --git-secret would go to {' and '.join(servers)}"
        elif count not in (1, len(addresses)):
            mistake = f"--git-secret is given {count} times for {len(addresses)} git+ addresses"
        else:
            return
        raise click.UsageError(
            f"{mistake}: give it once for each git+ address, with an empty folder for one that needs none"
        )

    def resource_folders(self) -> list[Path]:
        return list({folder.absolute(): folder for folder in self.resources}.values())

    def repositories(self) -> list[Repository]:
        try:
            urls = list(map(check_url, self.git))
        except ValueError as error:
            raise click.UsageError(f"--git {error}") from None
        rows = zip(urls, cycle(self.ref), cycle(self.path), cycle(self.git_secret or [None]))
        unique = {
            (url.rstrip("/"), ref, path): Repository(url, ref, path, self.interval, secret)
            for url, ref, path, secret in rows
        }
        return list(unique.values())

    def remote_packs(self) -> list[RemotePacks]:
        return [RemotePacks(address, self.interval, self._secret_for(address)) for address in self._addresses]

    def _secret_for(self, address: Address) -> Path | None:
        """The secret of a --git must not go to another server."""
        if not (isinstance(address, GitAddress) and self.git_secret):
            return None
        if not self.git:
            return dict(zip(self._git_addresses, cycle(self.git_secret)))[address]
        neighbours = [item for item in self.repositories() if server_of(item.url) == server_of(address.url)]
        same = [item for item in neighbours if item.url.rstrip("/") == address.url]
        return next((item.secret for item in same + neighbours), None)

    def duties(self) -> Duties:
        lease_seconds = self.lease_duration if self.leader_elect else None
        return Duties(lease_seconds, self.install_crds, self.prune, self.once)

    def options(self, credentials: Credentials) -> Options:
        scope = [sorted(set(self.namespaces)), self.selector]
        namespace, name = self.installation or ("", FIELD_MANAGER + f"-{digest(scope)[:8]}" * any(scope))
        return Options(
            resync=self.resync,
            timing=Timing(relist=self.relist or self.resync * _RESYNCS_BETWEEN_LISTS),
            namespaces=self.namespaces,
            selector=self.selector,
            dial_directly=self.dial == "direct" if self.dial else credentials.in_cluster,
            settings=load_settings(*self.values_files),
            installation=Installation(namespace or credentials.own_namespace, name),
            limits=Limits(self.max_updating, self.update_timeout) if self.max_updating else None,
            allowed_hosts=frozenset(self.allowed_hosts),
        )
