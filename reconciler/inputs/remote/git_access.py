"""Builds git's environment and credentials. No credential is ever on a command line."""

import base64
import os
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import read_file

_SETTINGS = {
    "core.hooksPath": os.devnull,
    # A chart's files are taken byte for byte, so a commit must give the same ones on every machine.
    "core.autocrlf": "false",
    "core.eol": "lf",
    # Each fetch is shallow, so what it replaces can go at once.
    "gc.pruneExpire": "now",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
    "core.logAllRefUpdates": "false",
}


def check_url(url: str) -> str:
    """Raises ValueError, whose message does not repeat the URL."""
    parts = urlsplit(url)
    if parts.password or (parts.username and parts.scheme in ("http", "https")):
        raise ValueError("must hold no credential, as it is logged: put that in --git-secret")
    if not url or url.startswith("-"):
        raise ValueError("must be a URL or a folder")
    return str(Path(url).absolute()) if Path(url).is_dir() else url


def server_of(url: str) -> str:
    """With its scheme, user and port. It also takes ssh's short form, `git@HOST:PATH`."""
    scheme, separator, rest = url.partition("://")
    return f"{scheme}://{rest.partition('/')[0]}" if separator else f"ssh://{url.partition(':')[0]}"


def environment(url: str, secret: Path | None, scratch: Path, redactor: Redactor) -> dict[str, str]:
    """`secret` is a mounted Secret. It is read for each fetch, so it can be rotated."""
    variables = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "LC_ALL": "C"}
    settings = dict(_SETTINGS)
    if secret and (secret / "ca.crt").exists():
        variables["GIT_SSL_CAINFO"] = str(secret.absolute() / "ca.crt")
    if secret and (secret / "password").exists():
        # A redirect could lead the header to another host.
        settings |= {"http.extraHeader": _header(url, secret, redactor), "http.followRedirects": "false"}
    if secret and (secret / "identity").exists():
        variables["GIT_SSH_COMMAND"] = _ssh_command(secret, scratch)
    # Ours follow the user's own, which is how CI jobs often pass a token.
    given = variables.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    for index, (key, value) in enumerate(settings.items(), start=first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables | {"GIT_CONFIG_COUNT": str(first + len(settings))}


# These would point git at another repository, or make it print its headers.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_TRACE", "GIT_CURL_VERBOSE")


def _read(file: Path) -> bytes:
    return read_file(file, str(file)).strip()


def _header(url: str, secret: Path, redactor: Redactor) -> str:
    if urlsplit(url).scheme == "http":
        raise InputError(Problem("is not sent over plain HTTP: use https", file=str(secret / "password")))
    user = _read(secret / "username") if (secret / "username").exists() else b"git"
    token = _read(secret / "password")
    encoded = base64.b64encode(user + b":" + token).decode()
    redactor.learn_texts([token.decode(errors="replace"), encoded])
    return f"Authorization: Basic {encoded}"


def _ssh_command(secret: Path, scratch: Path) -> str:
    hosts = secret.absolute() / "known_hosts"
    if not hosts.exists():
        raise InputError(Problem("is needed with identity: add the output of ssh-keyscan", file=str(hosts)))
    # ssh refuses a key that others may read, or that lacks its last line end.
    key = scratch / "identity"
    key.touch(0o600)
    key.write_bytes(_read(secret / "identity").replace(b"\r\n", b"\n") + b"\n")
    options = [
        "BatchMode=yes",
        "IdentitiesOnly=yes",
        "StrictHostKeyChecking=yes",
        f'UserKnownHostsFile="{hosts}"',
    ]
    return shlex.join(["ssh", "-F", os.devnull, "-i", str(key), *(f"-o{option}" for option in options)])
