import subprocess
import sys

import pytest

FIRST_MOMENTS = """
import itertools, sys, threading
from everthread.agent.job_handlers import _extraction_graph
from everthread.config.settings import Settings
from everthread.memory.background_model import LazyModels

importers = []

class Watch:
    def find_spec(name, *_):
        if name.startswith(("langchain", "langgraph", "openai")):
            importers.append(threading.current_thread().name)

sys.meta_path.insert(0, Watch)
models = LazyModels(Settings(model={"name": "any", "base_url": "http://127.0.0.1/v1"}), None)
threads = [threading.Thread(target=each) for each in (_extraction_graph, models.load)]
for each in threads:
    each.start()
for each in threads:
    each.join()
print(len(list(itertools.groupby(importers))))
"""


@pytest.mark.slow
def test_a_job_and_a_turn_that_start_together_load_langchain_one_after_the_other():
    done = subprocess.run([sys.executable, "-c", FIRST_MOMENTS], capture_output=True, text=True)
    assert done.stderr == ""
    assert int(done.stdout) in (1, 2)
