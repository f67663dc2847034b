"""`python -m benchmarks.agents CHAT`: Everthread, Hermes Agent and OpenClaw on one loopback model.

It installs the peers without running any of their code. Then all three run with an empty
environment and a scratch home, in a network namespace that has only loopback. It needs Linux,
npm, and a Node that OpenClaw accepts (24.16 or later).
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from isolation import NEEDS, empty_environment, isolating_command

from everthread.config.paths import cache_folder
from everthread.config.sections import RecallSettings
from everthread.models.encoders import Embedder, Reranker

from ..recall.environment import python_with
from ..recall.measure import ROOT
from .agents import AGENTS

_OPENCLAW = "openclaw@2026.9.6"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("chat", type=Path, help="NAME.jsonl, beside its NAME.questions.jsonl")
    parser.add_argument("--node", default="node", help="the Node that runs OpenClaw")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--cold", type=int, default=3, help="cold messages to time for each")
    return parser.parse_args()


def install_openclaw(node: str) -> list[str]:
    """The command that starts it. It runs its own install scripts when it is first started."""
    if not (found := shutil.which(node)):
        raise SystemExit(f"There is no {node}. Name Node 24.16 or later with --node.")
    folder = cache_folder() / "benchmarks" / _OPENCLAW
    if not (folder / "package-lock.json").exists():
        print(f"Installing {_OPENCLAW} into {folder}.", file=sys.stderr)
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", folder, *options, _OPENCLAW], check=True)
    return [str(Path(found).absolute()), str(folder / "node_modules/openclaw/openclaw.mjs")]


def install_hermes() -> list[str]:
    python = python_with(Path(__file__).with_name("hermes.txt"), "--only-binary", ":all:")
    return [str(python.with_name("hermes"))]


def prepare_everthread() -> list[str]:
    """Its models cannot be downloaded from inside the namespace."""
    settings = RecallSettings()
    Embedder.of(settings).embed_query("")
    Reranker(settings.reranker).load()
    return [sys.executable, "-P", "-c", "from everthread.cli.main import main; main()"]


def main(options: argparse.Namespace) -> int:
    if not (isolating := isolating_command()):
        raise SystemExit(f"This benchmark {NEEDS}.")
    installers = {
        "everthread": prepare_everthread,
        "hermes": install_hermes,
        "openclaw": lambda: install_openclaw(options.node),
    }
    task = {
        "chat": str(options.chat.resolve()),
        "programs": {name: installers[name]() for name in options.agents},
        "cold": options.cold,
    }
    ours = {"EVERTHREAD_CACHE": str(cache_folder()), "PYTHONPATH": os.getenv("PYTHONPATH", "")}
    with tempfile.TemporaryDirectory() as scratch:
        command = [*isolating, sys.executable, "-m", f"{__package__}.measure", json.dumps(task)]
        environment = empty_environment(Path(scratch)) | ours
        return subprocess.run(command, env=environment, cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(arguments()))
