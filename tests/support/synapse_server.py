"""A real Matrix homeserver on loopback, which talks to no other."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from helpers import answers, eventually, free_port, missing, running

NAME = "localhost"
_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


@contextmanager
def synapse_running(folder):
    """Gives its address. Anyone may register."""
    if not (program := shutil.which("synapse_homeserver")):
        missing("needs Synapse: install matrix-synapse in its own environment, and put it on PATH")
    port = free_port()
    listener = {"port": port, "type": "http", "bind_addresses": ["127.0.0.1"]}
    config = {
        "server_name": NAME,
        "report_stats": False,
        "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "signing_key_path": str(folder / "signing.key"),
        "media_store_path": str(folder / "media"),
        "macaroon_secret_key": "loopback",
        "federation_domain_whitelist": [],
        "trusted_key_servers": [],
        "presence": {"enabled": False},
        "push": {"enabled": False},
        "user_directory": {"enabled": False},
        "stats": {"enabled": False},
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": _UNLIMITED,
        "rc_registration": _UNLIMITED,
        "rc_room_creation": _UNLIMITED,
        "rc_login": dict.fromkeys(["address", "account", "failed_attempts"], _UNLIMITED),
        "rc_joins": {"local": _UNLIMITED},
        "rc_invites": dict.fromkeys(["per_room", "per_user", "per_issuer"], _UNLIMITED),
        "log_config": str(folder / "log.yaml"),
    }
    (folder / "log.yaml").write_text(json.dumps({"version": 1, "root": {"level": "WARNING"}}))
    (path := folder / "homeserver.yaml").write_text(json.dumps(config))
    subprocess.run([program, "-c", path, "--generate-keys"], check=True, capture_output=True)
    with running([program, "-c", path], folder) as process:
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: process.poll() is not None or answers(f"{url}/health"), 180)
        assert process.poll() is None, (folder / "server.log").read_text()
        yield url
