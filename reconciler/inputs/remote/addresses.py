"""The addresses `git+URL//folder@ref` and `oci://HOST/NAME:TAG@DIGEST`.

No error repeats an address, as a faulty one may hold a password.
"""

import ipaddress
import re
from dataclasses import dataclass, replace

DIGEST = r"sha256:[0-9a-f]{64}"
_MAX_LENGTH = 1000
_HOST_NAME = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])"
_PORT = r"(?::[0-9]{1,5})?"
_NAME_PART = r"[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*"
_OCI = re.compile(
    rf"oci://(?P<host>{_HOST_NAME}{_PORT})/(?P<name>{_NAME_PART}(?:/{_NAME_PART})*)"
    rf"(?::(?P<tag>\w[\w.+-]{{0,127}}))?(?:@(?P<digest>{DIGEST}))?",
    re.ASCII,
)
_USER = r"\w[\w.-]*@"
_GIT = re.compile(
    rf"git\+(?P<server>(?:https?://|ssh://(?:{_USER})?)(?P<host>{_HOST_NAME}){_PORT}/"
    rf"|{_USER}{_HOST_NAME}:|file:///)"
    r"(?P<path>[^@:?#\s]+?)(?://(?P<folder>[^@]*))?(?:@(?P<ref>\w[^\s:*?~^\[\\]*))?"
)
_GIT_FORM = "git+https://HOST/REPOSITORY//FOLDER@REF"
_OCI_FORM = "oci://HOST/NAME:TAG"
_VERSION_IN_PREFIX = "must have no version: give the start of an address, such as oci://HOST/TEAM"


@dataclass(frozen=True)
class GitAddress:
    url: str
    # Empty for the repository's root.
    folder: str
    # Empty for its default branch.
    ref: str

    @property
    def pin(self) -> str | None:
        return self.ref if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", self.ref) else None

    @property
    def place(self) -> str:
        """The address without its version."""
        return f"git+{self.url}" + f"//{self.folder}" * bool(self.folder)

    def at(self, commit: str) -> "GitAddress":
        return replace(self, ref=commit)

    def __str__(self) -> str:
        return self.place + f"@{self.ref}" * bool(self.ref)


@dataclass(frozen=True)
class OciAddress:
    # With its port.
    host: str
    name: str
    tag: str | None
    # The manifest's digest. With one, the tag is only for people to read.
    pin: str | None

    @property
    def place(self) -> str:
        """The address without its version."""
        return f"oci://{self.host}/{self.name}"

    def at(self, digest: str) -> "OciAddress":
        return replace(self, tag=None, pin=digest)

    def __str__(self) -> str:
        return self.place + f":{self.tag}" * bool(self.tag) + f"@{self.pin}" * bool(self.pin)


Address = GitAddress | OciAddress


def parse_address(text: str) -> Address:
    """Of a source to fetch from. Raises ValueError."""
    if not text.startswith("oci://"):
        return _parse_git(text)
    address = parse_oci(text)
    if not (address.tag or address.pin):
        raise ValueError(f"has no version: give {_OCI_FORM}, or oci://HOST/NAME@sha256:DIGEST")
    return address


def parse_oci(text: str) -> OciAddress:
    """The version may be missing. Raises ValueError."""
    if re.match(r"oci://[^/]*@", text):
        raise ValueError("must hold no credential, as it is logged: use docker login")
    if len(text) > _MAX_LENGTH or not (match := _OCI.fullmatch(text)):
        raise ValueError(
            f"must be {_OCI_FORM} or oci://HOST/NAME@sha256:DIGEST, with NAME in lower case and all 64 digits"
        )
    tag = match["tag"] and tag_for(match["tag"])
    return OciAddress(match["host"].lower(), match["name"], tag, match["digest"])


def tag_for(version: str) -> str:
    """A tag cannot have a plus in it. Helm spells it this way too."""
    return version.replace("+", "_")


def _parse_git(text: str) -> GitAddress:
    if len(text) > _MAX_LENGTH or not text.isprintable():
        raise ValueError(f"must be at most {_MAX_LENGTH} characters, with no control character")
    if re.match(r"(git\+)?(https?://|\w+://[^/@]*:)[^/@]*@", text):
        raise ValueError("must hold no credential, as it is logged: use a credential helper, or --git-secret")
    if not (match := _GIT.fullmatch(text)):
        raise ValueError(f"must be {_GIT_FORM}, the same with git+ssh:// or git+file://, or {_OCI_FORM}")
    if match["server"].startswith("http:") and not is_loopback(match["host"]):
        raise ValueError("plain HTTP is only for loopback: use git+https:// or git+ssh://")
    steps = [step for step in (match["folder"] or "").split("/") if step not in ("", ".")]
    # A server would resolve these, and so leave the prefix that --allow-source names.
    if re.search(r"(?i)(^|/)\.\.(/|;|$)|\\|%(2e|2f|5c|25)", "/".join([match["path"], *steps])):
        raise ValueError("must have no .. or backslash in its path, nor an escaped dot or slash")
    if re.fullmatch(r"[0-9a-fA-F]{40}", ref := match["ref"] or ""):
        ref = ref.lower()
    if "//" in ref:
        raise ValueError(f"must have its folder before its ref, as in {_GIT_FORM}")
    return GitAddress(match["server"] + match["path"].rstrip("/"), "/".join(steps), ref)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def parse_prefix(text: str) -> str:
    """The start of some addresses: at least a host, and no version. Raises ValueError."""
    # It is right if a step can be added to it.
    below = text.rstrip("/") + ("x" if text.endswith(":") else "/x")
    if re.match(r"oci://[^/]+/.*[:@]", below):
        raise ValueError(_VERSION_IN_PREFIX)
    address = parse_oci(below) if text.startswith("oci://") else _parse_git(below)
    if str(address) != address.place:
        raise ValueError(_VERSION_IN_PREFIX)
    return address.place.removesuffix("x").rstrip("/")


def is_under(address: Address, prefix: str) -> bool:
    """Only whole steps match, so `oci://example.com` does not allow `oci://example.com.net`."""
    return f"{address.place}/".startswith(prefix if prefix.endswith(":") else f"{prefix}/")
