import subprocess
import sys

import pytest
from helpers import ROOT


@pytest.mark.slow
def test_the_cost_benchmark_finds_a_days_prompts_mostly_in_the_cache():
    talk = ROOT / "benchmarks" / "recall" / "owner"
    command = [sys.executable, "-m", "benchmarks.turns.cost", talk, "--earlier", "1", "--days", "1"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert ended.returncode == 0, ended.stderr
    rows = [line.strip("| ").split(" | ") for line in ended.stdout.splitlines()[2:]]
    cached = {row[0]: int(row[3].removesuffix("%")) for row in rows}
    assert cached["baseline"] == 0
    assert min(cached["anthropic"], cached["openai"]) > 50
