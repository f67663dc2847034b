"""run.py's choices. uv is real, and finds PyTorch's index behind a proxy on loopback."""

import io
import runpy
import socketserver
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler
from importlib.metadata import version

import pytest
from certificates import self_signed
from helpers import ROOT

WHEEL = f"torch-{version('torch').partition('+')[0]}+cpu-py3-none-any.whl"


class TorchIndex(BaseHTTPRequestHandler):
    """A proxy that leads nowhere else. Once it has a certificate, it answers as the index."""

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        if not self.server.context:
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        with self.server.context.wrap_socket(self.connection, server_side=True) as secure:
            return TorchIndex(secure, self.client_address, self.server)

    def do_HEAD(self):
        self.server.asked.append(self.path)
        body = f'<a href="/whl/{WHEEL}">{WHEEL}</a>'.encode()
        if self.path.endswith(".whl"):
            number = WHEEL.split("-")[1]
            with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
                about = f"Metadata-Version: 2.1\nName: torch\nVersion: {number}\n"
                wheel.writestr(f"torch-{number}.dist-info/METADATA", about)
            body = data.getvalue()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def index(monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), TorchIndex) as server:
        server.daemon_threads, server.context, server.asked = True, None, []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_address[1]}")
        for name in ("NO_PROXY", "no_proxy", "UV_TORCH_BACKEND", "SSL_CERT_DIR"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        yield server
        server.shutdown()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """run.py's names, on a Linux with no GPU. `steps` records what it would install with."""
    names = runpy.run_path(str(ROOT / "run.py"))["main"].__globals__
    steps = []
    names |= {"VENV": tmp_path / "venv", "steps": steps}
    names["run_step"] = lambda command, *_: steps.append(" ".join(map(str, command)))
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    return names


def last_step(run):
    run["install_packages"](sys.executable, ".")
    return run["steps"][-1]


def test_without_a_gpu_it_takes_the_cpu_build(run, index, tmp_path, monkeypatch):
    certificate, index.context = self_signed(tmp_path, "download.pytorch.org")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert "--torch-backend cpu" in last_step(run)
    assert index.asked[0] == "/whl/cpu/torch/"


def test_without_pytorchs_index_it_takes_the_default_build_and_says_so(run, index, capsys):
    assert "--torch-backend" not in last_step(run)
    assert "cannot be reached" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "asks"), [(0, False), (9, True)])
def test_only_a_gpu_that_answers_gets_the_large_build(run, index, tmp_path, capsys, status, asks):
    (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nexit {status}")
    program.chmod(0o755)
    assert "--torch-backend" not in last_step(run)
    assert ("PyTorch's own index" in capsys.readouterr().err) is asks


# As uv names it, as Python reports it, and what the owner is told.
MACHINES = [
    ("x86_64-apple-darwin", "Darwin x86_64 15.1", "Intel Mac"),
    ("aarch64-apple-darwin", "Darwin arm64 13.6", "needs macOS 14"),
    ("aarch64-apple-darwin", "Darwin arm64 14.0", None),
    ("aarch64-pc-windows-msvc", "Windows ARM64 win-arm64", "Use an x64 Python"),
    ("x86_64-pc-windows-msvc", "Windows AMD64 win-amd64", None),
    ("x86_64-unknown-linux-musl", "Linux x86_64 musl", "Alpine"),
    ("x86_64-manylinux_2_17", "Linux x86_64 2.17", "glibc 2.28"),
    ("aarch64-manylinux_2_28", "Linux aarch64 2.28", None),
]
# These have no wheel, but are all Python, so they need no compiler.
PURE_SOURCES = ("atomicwrites", "authres", "dkimpy", "http-ece", "odfpy", "pyaes", "quotequail")


@pytest.mark.parametrize(("reported", "told"), [each[1:] for each in MACHINES])
def test_a_machine_that_cannot_install_is_told_before_the_attempt(run, monkeypatch, reported, told):
    system, machine, release = reported.split()
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("platform.mac_ver", lambda: (release, (), machine))
    monkeypatch.setattr(
        "platform.libc_ver", lambda: ("glibc", release) if "." in release else ("", "")
    )
    monkeypatch.setattr("sysconfig.get_platform", lambda: release)
    if not told:
        assert run["platform_problem"]() is None
        return
    with pytest.raises(SystemExit, match=told):
        run["main"]([])
    assert run["steps"] == [] and not run["VENV"].exists()


@pytest.mark.slow
@pytest.mark.parametrize(("target", "reported", "told"), MACHINES)
def test_the_resolver_agrees_on_which_machines_can_install(monkeypatch, target, reported, told):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", reported.split()[2] if "apple" in target else "")
    command = [sys.executable, "-m", "uv", "pip", "compile", "--python-platform", target]
    command += ["--only-binary", ":all:", "--constraint", "constraints.txt", "pyproject.toml"]
    command += (f"--no-binary={name}" for name in PURE_SOURCES)
    resolved = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ("No solution found" in resolved.stderr) is bool(told), resolved.stderr
    assert bool(resolved.returncode) is bool(told), resolved.stderr
