import json
import os
import shutil
import subprocess
import sys

import faults
import pytest
from helpers import ROOT, missing


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it forks")
def test_no_acknowledged_message_is_lost_or_doubled_by_random_kills(model, tmp_path):
    killed, promised = faults.run(tmp_path, model, kills=12, seed=1)
    assert killed.total() == 12 and len(+killed) >= 6 and sum(promised.values()) > 12


@pytest.mark.slow
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(model, tmp_path, monkeypatch):
    if not shutil.which("bwrap"):
        missing("needs bubblewrap, to make a small disk")
    monkeypatch.setenv("EVERTHREAD_RECALL__EFFORT", "fast")
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "30000000", "--tmpfs", tmp_path]
    script = [sys.executable, "-P", ROOT / "tests/support/full_disk.py", tmp_path]
    ended = subprocess.run([*small_disk, *script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    outcome = json.loads(ended.stdout)
    assert outcome["errors"] and all("disk is full" in each for each in outcome["errors"])
    assert (outcome["said"], outcome["faults"]) == (outcome["stored"], [])
