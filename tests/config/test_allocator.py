import subprocess
import sys

import pytest

HEAPS = """
import ctypes, sys, threading
from everthread.cli.main import main
sys.argv[1:] = ["--help"]
try:
    main()
finally:
    together = threading.Barrier(4)
    threads = [threading.Thread(target=lambda: (bytes(9000), together.wait())) for _ in "abcd"]
    [each.start() for each in threads], [each.join() for each in threads]
    ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only glibc has a heap for each thread.")
def test_the_commands_threads_share_one_heap():
    done = subprocess.run([sys.executable, "-c", HEAPS], capture_output=True, text=True, check=True)
    assert done.stderr.count("Arena ") == 1
