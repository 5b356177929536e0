"""Fetches from a real git server over HTTPS, and from a real sshd, both on loopback."""

import asyncio
import base64
import getpass
import os
import shutil
import ssl
import subprocess

import pytest
from aiohttp import web

from reconciler.cli.run import command as run
from reconciler.cli.run_flags import Flags
from reconciler.daemon.sources.git_remote import Checkout, Repository
from tests.support.network import free_port
from tests.support.packs import cli, write_files
from tests.support.repo import Repo
from tests.support.waiting import eventually

TOKEN = "canary-token-8f3a"


@pytest.fixture
def remote(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    remote = Repo(tmp_path / "remote")
    remote.head = remote.commit({"file": "1"})
    return remote


async def fetch(url, tmp_path, secret=None, ref="HEAD"):
    (tmp_path / "scratch").mkdir(exist_ok=True)
    folder = secret and write_files(tmp_path / "secret", secret)
    checkout = Checkout(Repository(url, ref, ".", 1, folder), tmp_path / "scratch")
    await checkout.update()
    return checkout


@pytest.fixture
async def https(remote, tmp_path):
    async def serve(request):
        given = request.headers.get("Authorization", "")
        if given != "Basic " + base64.b64encode(f"git:{TOKEN}".encode()).decode():
            # git prints what a server says, and a careless one repeats what it was sent.
            return web.Response(status=403, text=f"refused {given} {base64.b64decode(given[6:]).decode()}")
        variables = {
            "GIT_PROJECT_ROOT": str(tmp_path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        backend = await asyncio.create_subprocess_exec(
            "git", "http-backend", env=os.environ | variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        head, _, body = (await backend.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        return web.Response(
            body=body, headers=dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        )

    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out crt -subj /CN=git"
    request += " -addext subjectAltName=IP:127.0.0.1"
    await asyncio.to_thread(
        subprocess.run, ["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    runner = web.ServerRunner(web.Server(serve))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    yield f"https://127.0.0.1:{runner.addresses[0][1]}/remote"
    await runner.cleanup()


async def test_a_token_is_sent_over_verified_https_only_and_never_repeated(remote, https, tmp_path):
    assert "certificate" in str((await fetch(https, tmp_path, {"password": TOKEN})).problem)
    authority = {"ca.crt": (tmp_path / "crt").read_text()}
    refused = str((await fetch(https, tmp_path, authority | {"password": "wrong-" + TOKEN})).problem)
    assert "refused Basic (hidden) git:(hidden)" in refused
    assert (await fetch(https, tmp_path, authority | {"password": TOKEN + "\n"})).commit == remote.head
    assert "use https" in str((await fetch(https.replace("https", "http"), tmp_path, authority)).problem)


@pytest.mark.usefixtures("pack_cache")
async def test_a_private_pack_is_fetched_with_the_secret_of_its_flag(remote, https, tmp_path):
    remote.write_pack()
    remote.commit()
    secret = write_files(tmp_path / "secret", {"ca.crt": (tmp_path / "crt").read_text(), "password": TOKEN})
    context = run.make_context("run", [f"--packs=git+{https}//pack", f"--git-secret={secret}"])
    (source,) = Flags(**context.params).remote_packs()
    await source.follow(asyncio.Event(), once=True)
    assert ([pack.kind.name for pack in source.state.packs], source.state.problems) == (["Sample"], ())


@pytest.fixture
def sshd(clients, tmp_path):
    for key in ("host", "user", "other"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    port = free_port()
    options = f"ListenAddress=127.0.0.1:{port} HostKey={tmp_path}/host AuthorizedKeysFile={tmp_path}/user.pub"
    flags = [f"-o{option}" for option in f"{options} StrictModes=no PidFile=none".split()]
    command = [shutil.which("sshd"), "-D", "-e", "-f", os.devnull, *flags]
    if os.geteuid() == 0:
        # As root it wants an account and a folder of its own, which only it gets to see.
        (tmp_path / "passwd").write_text("root::0:0::/root:/bin/sh\nsshd:*:999:999::/:/bin/false\n")
        script = 'mount --bind "$0" /etc/passwd && mount -t tmpfs none /var && mkdir /var/empty && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, tmp_path / "passwd", *command]
    with (tmp_path / "sshd.log").open("w") as log:
        server = subprocess.Popen(command, stderr=log)
    eventually(lambda: "listening" in (tmp_path / "sshd.log").read_text())
    yield port
    server.terminate()
    server.wait()


async def test_an_ssh_key_works_only_with_the_known_host(remote, sshd, tmp_path):
    url = f"ssh://{getpass.getuser()}@127.0.0.1:{sshd}{remote.folder}"
    identity = {"identity": (tmp_path / "user").read_text().strip()}

    def known(key):
        return identity | {"known_hosts": f"[127.0.0.1]:{sshd} {(tmp_path / key).read_text()}"}

    assert "ssh-keyscan" in str((await fetch(url, tmp_path, identity)).problem)
    assert (await fetch(url, tmp_path, known("other.pub"))).commit is None
    assert (await fetch(url, tmp_path, known("host.pub"))).commit == remote.head


async def test_branches_tags_commits_and_rewritten_history(remote, tmp_path):
    remote.git("tag", "--annotate", "--message=one", "v1")
    newer = remote.commit({"file": None, "other": "2"})
    for ref, commit in (("v1", remote.head), (remote.head, remote.head), ("main", newer)):
        checkout = await fetch(str(remote.folder), tmp_path, ref=ref)
        assert checkout.commit == commit
    assert [file.name for file in checkout.root.iterdir()] == ["other"]
    remote.git("reset", "--hard", remote.head)
    await checkout.update()
    assert [file.name for file in checkout.root.iterdir()] == ["file"]
    assert "couldn't find remote ref" in str((await fetch(str(remote.folder), tmp_path, ref="no")).problem)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([f"--git=https://{TOKEN}@git.test/a"], "put that in --git-secret"),
        ([f"--git=ssh://me:{TOKEN}@git.test/a"], "put that in --git-secret"),
        (["--git=--upload-pack=x"], "must be a URL"),
        (["--git=a", "--ref=--upload-pack=x"], "give a branch"),
        (["--git=a", "--path=../b"], "inside the repository"),
        (["--prune"], "--prune needs --resources or --git"),
        (["--ref=main"], "--ref needs --git"),
        (["--selector=a=b;c"], "as for kubectl"),
    ],
)
def test_bad_flags_are_refused_without_repeating_a_credential(flags, expected):
    result = cli("run", *flags)
    assert result.exit_code == 2
    assert expected in result.stderr
    assert TOKEN not in result.output
