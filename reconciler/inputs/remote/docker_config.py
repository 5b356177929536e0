"""Finds a registry's credentials and CAs where Docker keeps them.

oras has its own reader, which ignores DOCKER_CONFIG and identity tokens, and waits for a helper for ever.
"""

import base64
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oras.defaults import registry as hub

from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import read_file

_HELPER_SECONDS = 60
# The user name with which a helper marks its secret as an identity token.
IDENTITY_TOKEN = "<token>"
# Docker Hub's API, its logins and its images' names are on three hosts.
_HUB_API = hub.default_v2_registry["host"]
_HUB_HOSTS = (hub.index_name, hub.index_hostname, _HUB_API)


@dataclass(frozen=True, repr=False)
class Login:
    username: str
    secret: str


def api_host(host: str) -> str:
    return str(_HUB_API) if host in _HUB_HOSTS else host


def config_file() -> Path:
    # Path.home() raises for a user without a home.
    folder = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")  # noqa: PTH111
    return Path(folder, "config.json")


def ca_files(host: str) -> list[Path]:
    folders = (config_file().parent, Path("/etc/docker"))
    return [file for folder in folders for file in sorted((folder / "certs.d" / host).glob("*.crt"))]


def login_for(host: str) -> Login | None:
    """Reads the file each time, so that a mounted Secret can be rotated. No error quotes it."""
    if not os.path.exists(file := config_file()):  # noqa: PTH110
        return None
    try:
        config = json.loads(read_file(file, str(file)))
        helper = _entry(config.get("credHelpers"), host) or config.get("credsStore")
        return (_ask_helper(helper, host) if helper else None) or _stored(_entry(config.get("auths"), host))
    except (ValueError, TypeError, AttributeError):
        message = "is not a valid Docker configuration: correct it, or write it anew with docker login"
        raise InputError(Problem(message, file=str(file))) from None


def _entry(by_server: dict[str, Any] | None, host: str) -> Any:
    """A key may be a URL, such as `https://HOST/v1/`."""
    for server, entry in sorted((by_server or {}).items(), key=lambda item: item[0] != host):
        if api_host(re.sub("^https?://", "", server).partition("/")[0].lower()) == api_host(host):
            return entry
    return None


def _stored(entry: dict[str, str] | None) -> Login | None:
    entry = entry or {}
    if token := entry.get("identitytoken"):
        return Login(IDENTITY_TOKEN, token)
    if encoded := entry.get("auth"):
        return Login(*base64.b64decode(encoded).decode().split(":", 1))
    return Login(entry.get("username", ""), entry["password"]) if entry.get("password") else None


def _ask_helper(name: str, host: str) -> Login | None:
    program, server = f"docker-credential-{name}", hub.index_server if host in _HUB_HOSTS else host
    try:
        result = subprocess.run(
            [program, "get"], input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS
        )
        if result.returncode and b"credentials not found" in result.stdout + result.stderr:
            return None
        result.check_returncode()
        answer = json.loads(result.stdout)
        return Login(answer["Username"], answer["Secret"]) if answer["Secret"] else None
    except OSError as error:
        why = f"cannot be run ({error.strerror}): install it"
    except subprocess.TimeoutExpired:
        why = f"took over {_HELPER_SECONDS} s: log in first"
    except (subprocess.CalledProcessError, ValueError, TypeError, KeyError):
        # Its output may hold the secret.
        why = f"gave no login: to see why, run echo {server} | {program} get"
    raise InputError(Problem(f"its helper {program} {why}", file=str(config_file())))
