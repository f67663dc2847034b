"""The HTTPS address, with a real Caddy and a real sshd on loopback. No trust is installed."""

import getpass
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from helpers import ROOT, eventually, free_port, missing, running
from serving import serving

pytestmark = pytest.mark.slow
HOST = "agent.localhost"


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """A folder at the front of the PATH. Names under localhost lead to loopback, as in browsers."""
    look_up = socket.getaddrinfo

    def on_loopback(host, *more, **options):
        return look_up("127.0.0.1" if str(host).endswith(".localhost") else host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setattr("everthread.ui.https.LOOK_SECONDS", 0.05)
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return folder


@pytest.fixture
def served(agent):
    with serving(agent) as served:
        yield served


@pytest.fixture
def caddys_root(tmp_path):
    if not shutil.which("caddy"):
        missing("Install Caddy to test the HTTPS address.")
    return tmp_path / "caddy/pki/authorities/local/root.crt"


@pytest.fixture
def sshd(tmp_path, programs):
    """The name of an SSH server that lets this user in by a key."""
    if not (program := shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")):
        missing("Install OpenSSH's server to test the tunnel.")
    with suppress(PermissionError):  # Root's sshd wants it.
        Path("/run/sshd").mkdir(exist_ok=True)
    port, key = free_port(), tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\n"
        f"SetEnv XDG_DATA_HOME={tmp_path} XDG_CONFIG_HOME={tmp_path}\n"
    )
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:{port} {Path(f'{key}.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"Hostname 127.0.0.1\nPort {port}\nIdentityFile {key}\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {tmp_path}/known_hosts\n"
    )
    install(programs / "ssh", f"{shutil.which('ssh')} -F {tmp_path}/ssh_config")
    with running([program, "-D", "-e", "-f", tmp_path / "sshd_config"], tmp_path):
        eventually(lambda: listens(port))
        yield f"{getpass.getuser()}@server"


@pytest.fixture
def tailnet(tmp_path, programs, monkeypatch):
    """Sets what `tailscale status` says."""
    install(programs / "tailscale", f"{sys.executable} {ROOT}/tests/support/tailscale_cli.py")
    monkeypatch.setenv("TAILSCALE_STATUS", str(path := tmp_path / "status.json"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "public.pem"))
    usual = {"BackendState": "Running", "Self": {"DNSName": f"{HOST}."}, "CertDomains": [HOST]}
    return lambda **changes: path.write_text(json.dumps(usual | changes))


def install(path, command):
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def paired_phone(given, certificate):
    """A client that has checked the certificate and signed in with the command's code."""
    trusting = ssl.create_default_context(cafile=certificate)
    phone = httpx.Client(base_url=given["url"], verify=trusting, trust_env=False, timeout=60)
    assert phone.get("/config").status_code == 401
    welcome = phone.post(
        "/sign-in", data={"token": given["code"]}, headers={"Origin": given["url"]}
    )
    cookie = welcome.headers["set-cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie and "Domain" not in cookie
    assert phone.get("/config").json()["root"] == given["url"]
    return phone


def test_caddy_serves_the_dashboard_and_apps_apart_until_it_is_turned_off(
    served, agent, cli, caddys_root
):
    port = free_port()
    given = cli("https", "caddy", HOST, "--port", port, "--own-ca", "--json").json
    apps = f"https://apps.{HOST}:{port}"
    (web := agent.home.workspace / "web").mkdir(exist_ok=True)
    (web / "index.html").write_text("A chess clock")
    phone = paired_phone(given, caddys_root)

    assert f"https://apps.{HOST}:*" in phone.get("/").headers["content-security-policy"]
    app = phone.get("/apps/", follow_redirects=True)
    assert (app.text, str(app.url)) == ("A chess clock", f"{apps}/")
    assert phone.get(f"{apps}/config").status_code == 404
    assert phone.post("/ui/chat/stop", headers={"Origin": apps}).status_code == 403
    assert phone.post("/ui/chat/stop", headers={"Origin": given["url"]}).status_code == 200
    assert "//apps.localhost:" in served.client.get("/apps/").headers["location"]
    row = json.loads(cli("doctor", "--json").out)[-1]
    assert (row["name"], row["status"]) == ("https", "ok")

    cli("https", "off")
    eventually(lambda: not listens(port))
    assert served.client.get("/", headers={"Host": HOST}).status_code == 403


def test_a_port_that_is_taken_is_named(served, cli, caddys_root):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failed = cli("https", "caddy", HOST, "--port", taken.getsockname()[1], "--own-ca")
    assert failed.code == 1 and "address already in use" in failed.err


def test_an_ssh_server_serves_it_and_keeps_nothing_running_afterwards(
    agent, cli, sshd, caddys_root
):
    port, tunnel = free_port(), free_port()
    with serving(agent):
        ports = "--port", port, "--tunnel-port", tunnel
        paired_phone(
            cli("https", "ssh", sshd, HOST, *ports, "--own-ca", "--json").json, caddys_root
        )
    eventually(lambda: not listens(port) and not listens(tunnel))

    cli("https", "ssh", sshd, HOST, *ports, "--tunnel-only")
    with serving(agent):
        eventually(lambda: listens(tunnel))
        there = httpx.get(f"http://127.0.0.1:{tunnel}/healthz", trust_env=False)
        assert there.status_code == 200 and not listens(port)


def test_tailscale_serves_it_once_it_is_connected_and_gives_certificates(
    served, cli, tailnet, tmp_path
):
    tailnet(BackendState="NeedsLogin", CertDomains=None)
    assert "tailscale up" in cli("https", "tailscale").err
    tailnet(CertDomains=None)
    assert "Turn on MagicDNS and HTTPS" in cli("https", "tailscale").err
    tailnet()
    given = cli("https", "tailscale", "--port", free_port(), "--json").json
    phone = paired_phone(given, tmp_path / "public.pem")
    assert "host name of their own" in phone.get("/apps/").text


def test_with_no_server_the_address_is_kept_for_later_and_a_bad_one_is_refused(cli, caddys_root):
    assert "no scheme or port" in cli("https", "caddy", f"https://{HOST}").err
    assert "https.server" in cli("https", "ssh", "you@example.org -p 22", HOST).err
    assert "no HTTPS address" in cli("https").out
    assert "Start `everthread serve`" in cli("https", "caddy", HOST).out
    assert cli("https", "--json").json["url"] == f"https://{HOST}"
