import asyncio
import base64
import json
import os
import re
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web

from reconciler.kube.credentials import Credentials
from reconciler.kube.transport import open_transport
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.problems import InputError
from testbed import control_plane
from tests.support.changes import b64
from tests.support.packs import cli, write_files
from tests.support.pki import Authority


def write_config(file, name, port):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"{name}-ns"}}],
        "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": {"token": f"{name}-token"}}],
    }
    file.write_text(json.dumps(config))
    return str(file)


@pytest.mark.parametrize(("context", "name", "port"), [(None, "first", 1), ("second", "second", 2)])
async def test_the_first_kubeconfig_chooses_the_context_unless_one_is_named(
    tmp_path, monkeypatch, context, name, port
):
    files = [write_config(tmp_path / "a", "first", 1), write_config(tmp_path / "b", "second", 2)]
    monkeypatch.setenv("KUBECONFIG", ":".join(files))
    credentials = Credentials(context=context)
    access = await credentials.access()
    assert (access.server, access.authorization) == (f"http://127.0.0.1:{port}", f"Bearer {name}-token")
    assert credentials.namespace == f"{name}-ns"


def test_no_kubeconfig_is_a_clear_error():
    result = cli("run")
    assert (result.exit_code, result.stderr) == (
        2,
        "error: no kubeconfig at /nonexistent: set KUBECONFIG or pass --kubeconfig\n",
    )


def test_a_misspelt_context_gets_a_suggestion(tmp_path):
    result = cli(
        "run", "--kubeconfig", write_config(tmp_path / "a", "production", 1), "--context", "prodution"
    )
    assert result.exit_code == 2
    assert 'did you mean "production"?' in result.stderr


def kubeconfig(folder, user, server="https://cluster.invalid", **cluster):
    config = control_plane.kubeconfig(server, None, user)
    config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
    (folder / "kubeconfig").write_text(json.dumps(config, indent=1))
    return folder / "kubeconfig"


@asynccontextmanager
async def recording_server(tls=None):
    """Yields its URL and the requests that it got. It refuses the token "revoked"."""
    requests = []

    async def serve(request):
        certificate = request.transport.get_extra_info("peercert")
        requests.append(SimpleNamespace(headers=request.headers, certificate=certificate))
        if request.headers.get("Authorization") == "Bearer revoked":
            return web.Response(status=401)
        socket = web.WebSocketResponse(protocols=["test"])
        if not socket.can_prepare(request):
            return web.Response(text="{}\n")
        await socket.prepare(request)
        await socket.close()
        return socket

    runner = web.ServerRunner(web.Server(serve))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}", requests
    finally:
        await runner.cleanup()


IMPERSONATION = {
    "as": "jane",
    "as-uid": "42",
    "as-groups": ["readers", "writers"],
    "as-user-extra": {"example.com/scopes": ["view", "edit"]},
}


async def test_the_server_sees_the_same_impersonated_user_as_from_kubectl(kube, tmp_path):
    user = {"token": kube.token} | IMPERSONATION
    file = kubeconfig(tmp_path, user, kube.server, certificate_authority=kube.authority)
    expected = json.loads(kube.kubectl("--kubeconfig", file, "auth", "whoami", "-ojson"))["status"]
    async with open_transport(Credentials(file)) as transport:
        review = await transport.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    assert review["status"] == expected
    assert expected["userInfo"]["username"] == "jane"


async def test_watches_and_port_forwards_impersonate_too(tmp_path):
    async with (
        recording_server() as (url, requests),
        open_transport(Credentials(kubeconfig(tmp_path, IMPERSONATION, url))) as transport,
    ):
        assert [event async for event in transport.stream("/watch", {}, 60)] == [{}]
        await (await transport.websocket("/portforward", {}, "test")).close()
    assert [request.headers.getall("Impersonate-Group") for request in requests] == [
        ["readers", "writers"]
    ] * 2


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"as-groups": ["readers"]}, "users[0].user.as: is required with as-uid"),
        ({"as": "jane", "as-groups": "readers"}, "users[0].user.as-groups: must be"),
        ({"as": "jane\nOther: header"}, "users[0].user.as: must match"),
        ({"token": "two\nlines"}, "token has a line break"),
        ({"token": ["one"]}, "users[0].user.token: must be a string"),
        ({"client-certificate-data": "cut"}, "users[0].user.client-certificate-data: is not base64"),
        ({"tokenFile": "missing"}, "missing: cannot be read"),
        ({"exec": {"command": "login"}}, "users[0].user.exec.apiVersion: is required"),
    ],
)
async def test_a_malformed_user_is_an_error_that_names_the_field(tmp_path, user, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        await Credentials(kubeconfig(tmp_path, user)).access()


ID_TOKEN = f"e30.{b64(json.dumps({'exp': 2**33}))}.signature"


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"tokenFile": "token"}, "Bearer from-a-file"),
        ({"tokenFile": "token", "token": "written"}, "Bearer written"),
        ({"username": "jane", "password": "pass:word"}, f"Basic {b64('jane:pass:word')}"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": ID_TOKEN}}}, f"Bearer {ID_TOKEN}"),
        ({"auth-provider": {"name": "unknown"}, "token": "written"}, "Bearer written"),
        ({}, None),
    ],
)
async def test_each_kind_of_user_is_authorized(tmp_path, user, authorization):
    (tmp_path / "token").write_text("from-a-file\n")
    assert (await Credentials(kubeconfig(tmp_path, user)).access()).authorization == authorization


EXEC_VERSION = "client.authentication.k8s.io/v1"


def answer(**status):
    return json.dumps({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status})


def plugin(folder, script='echo >> "$0.runs"; cat "$0.answer"', **options):
    (folder / "login").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "login").chmod(0o755)
    config = {"apiVersion": EXEC_VERSION, "command": "./login", "interactiveMode": "IfAvailable", "env": None}
    return {"exec": config | options}


@pytest.mark.parametrize(
    ("mode", "token"), [("IfAvailable", "typed"), ("Always", "typed"), ("Never", "none")]
)
def test_a_plugin_prompts_on_stderr_and_reads_the_terminal(tmp_path, mode, token):
    script = (
        'echo "Code for $KUBERNETES_EXEC_INFO" >&2; read code; echo "$ANSWER" | sed "s/CODE/${code:-none}/"'
    )
    variables = [{"name": "ANSWER", "value": answer(token="CODE")}]
    user = plugin(tmp_path, script, interactiveMode=mode, env=variables, provideClusterInfo=True)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "ours"}}]
    program = (
        "import asyncio, pathlib, sys; from reconciler.kube.credentials import Credentials;"
        "print(asyncio.run(Credentials(pathlib.Path(sys.argv[1])).access()).authorization)"
    )
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"typed\n")
    command = [sys.executable, "-c", program, kubeconfig(tmp_path, user, extensions=extensions)]
    result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    assert result.stdout == f"Bearer {token}\n", result.stderr
    assert json.loads(result.stderr.removeprefix("Code for "))["spec"] == {
        "interactive": mode != "Never",
        "cluster": {"server": "https://cluster.invalid", "config": {"audience": "ours"}},
    }


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ("echo canary; exit 3", {}, "failed with status 3"),
        (
            "",
            {"command": "no-such-plugin", "installHint": "Ask\nthe admin."},
            "is not installed: Ask the admin.",
        ),
        ("", {"interactiveMode": "Always"}, "needs a terminal"),
        ("echo canary", {}, "printed no ExecCredential"),
        (f"echo '{answer()}'", {}, "gave no usable token"),
        (f"echo '{answer(clientKeyData='canary')}'", {}, "gave no usable token"),
        (f"echo '{answer(token='canary')}'", {"apiVersion": f"{EXEC_VERSION}beta1"}, "another apiVersion"),
        (f"echo '{answer(token='canary', expirationTimestamp='soon')}'", {}, "not RFC 3339"),
    ],
)
async def test_no_request_goes_out_when_a_plugin_fails(tmp_path, script, options, expected):
    async with recording_server() as (url, requests):
        file = kubeconfig(tmp_path, plugin(tmp_path, script, **options), url)
        result = await asyncio.to_thread(cli, "run", "--once", "--timeout=1s", "--kubeconfig", file)
    assert (result.exit_code, requests) == (2, [])
    assert f"{file}:" in result.stderr
    assert expected in result.stderr
    assert "canary" not in result.output


async def test_a_plugin_runs_again_only_after_expiry_or_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr("reconciler.kube.credentials._LEAST_SECONDS_BETWEEN_RELOADS", 0)
    issue = (tmp_path / "login.answer").write_text
    issue(answer(token="expired", expirationTimestamp="2001-01-01T00:00:00Z"))
    async with (
        recording_server() as (url, requests),
        open_transport(Credentials(kubeconfig(tmp_path, plugin(tmp_path), url))) as transport,
    ):
        issue("broken")
        with pytest.raises(ApiError, match="printed no ExecCredential"):
            await transport.request("GET", "/")
        issue(answer(token="revoked"))
        with pytest.raises(ApiError, match="401"):
            await transport.request("GET", "/")
        issue(answer(token="lasting"))
        monkeypatch.setattr("reconciler.kube.credentials._RELOAD_SECONDS", 0)
        for _ in range(2):
            await transport.request("GET", "/")
    assert [request.headers["Authorization"][7:] for request in requests] == ["revoked", "lasting", "lasting"]
    assert (tmp_path / "login.runs").read_text() == "\n" * 4


@pytest.mark.parametrize("origin", ["plugin", "files", "data"])
async def test_a_client_certificate_is_presented(tmp_path, origin):
    issued = Authority(tmp_path / "pki").issue(["cluster.invalid"], subject="/CN=jane")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "pki/ca.crt")
    tls.load_cert_chain(tmp_path / "pki/tls.crt", tmp_path / "pki/tls.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    status = {"clientCertificateData": issued["tls.crt"], "clientKeyData": issued["tls.key"], "token": "both"}
    (tmp_path / "login.answer").write_text(answer(**status))
    files = {"client-certificate": "pki/tls.crt", "client-key": "pki/tls.key", "token": "both"}
    trust = {"certificate_authority": "pki/ca.crt", "tls_server_name": "cluster.invalid"}
    if origin == "data":
        files = {"client-certificate-data": b64(issued["tls.crt"]), "client-key-data": b64(issued["tls.key"])}
        files["token"], trust["certificate_authority"] = "both", "ignored"
        trust["certificate_authority_data"] = b64("# Zürich\n" + issued["ca.crt"])
    async with recording_server(tls) as (url, requests):
        file = kubeconfig(tmp_path, plugin(tmp_path) if origin == "plugin" else files, url, **trust)
        async with open_transport(Credentials(file)) as transport:
            await transport.request("GET", "/")
    assert requests[0].certificate["subject"] == ((("commonName", "jane"),),)
    assert requests[0].headers["Authorization"] == "Bearer both"


@pytest.fixture(autouse=True)
def _no_inherited_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        ("api.example.test", "", True),
        ("api.example.test", "other.test, EXAMPLE.test", False),
        ("api.example.test", "ample.test,10.0.0.0/8", True),
        ("api.example.test", "*.example.test", False),
        ("example.test", ".example.test", True),
        ("example.test", "example.test:443", False),
        ("example.test:6443", "example.test:443", True),
        ("example.test", "*", False),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.128/25,2.7,2001:db8::/32", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("localhost:6443", "", False),
        ("127.0.0.2", "", False),
        ("[::1]", "", False),
    ],
)
async def test_the_proxy_variables_are_read_as_by_kubectl(
    tmp_path, monkeypatch, server, no_proxy, is_proxied
):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    access = await Credentials(kubeconfig(tmp_path, {"token": "a"}, f"https://{server}")).access()
    assert access.proxy == ("http://proxy.invalid:3128" if is_proxied else None)


async def test_requests_go_to_the_proxy_and_its_password_is_never_repeated(tmp_path, monkeypatch):
    heads = []

    async def refuse(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:canary@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        async with open_transport(Credentials(kubeconfig(tmp_path, {"token": "a"}))) as transport:
            with pytest.raises(ApiError, match=r"^the proxy answered 407: [^@]*$"):
                await transport.request("GET", "/")
    assert heads[0].startswith("CONNECT cluster.invalid:443 ")
    assert base64.b64encode(b"me:canary").decode() in heads[0]
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:canary@proxy.invalid")
    with pytest.raises(InputError, match=r"^HTTPS_PROXY [^@]* add cluster.invalid to NO_PROXY$"):
        await Credentials(tmp_path / "kubeconfig").access()


async def test_proxy_url_wins_and_a_service_account_uses_no_proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://for-git.invalid")
    file = kubeconfig(tmp_path, {"token": "a"}, proxy_url="http://own.invalid")
    assert (await Credentials(file).access()).proxy == "http://own.invalid"
    write_files(tmp_path, Authority(tmp_path / "pki").issue() | {"token": "a"})
    monkeypatch.setattr("reconciler.kube.credentials.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "cluster.invalid")
    assert (await Credentials().access()).proxy is None
