import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

TINY = """
from benchmarks.everything import __main__, homes
homes.SIZES["large"] = homes.SIZES["small"] = homes.Size(40, 5, 24, 10, 2, 1, 1, 3)
__main__.main()
"""


@pytest.mark.slow
def test_the_timing_benchmark_builds_its_homes_and_runs_on_them(tmp_path):
    for folder in ("tune", "check"):
        shutil.copytree(ROOT / "benchmarks" / "recall" / "owner", tmp_path / folder)
    options = ["--parts", "Python", "--effort", "fast", "--only", "why|tool"]
    command = [sys.executable, "-c", TINY, tmp_path, tmp_path / "homes", *options]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert ended.returncode == 0, ended.stderr
    timed = [line.split(" | ")[0] for line in ended.stdout.splitlines()[2:]]
    assert timed == ["| Python: why", "| Python: turn with a tool"]
