"""What each idle member adds to a server's memory, and how often the search models are loaded.

python benchmarks/household.py [MEMBERS]

It reads /proc, so it runs on Linux.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

SETTLING_SECONDS = 5


def resident_mb() -> float:
    time.sleep(SETTLING_SECONDS)
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


def measure(count: int) -> None:
    from serving import serving

    from everthread.agent import Agent
    from everthread.models import onnx_model

    with Agent.open() as owner, serving(owner) as served:

        def use(token: str) -> None:
            """Two turns, the second with recall, and a look at the dashboard."""
            headers = {"Authorization": f"Bearer {token}"}
            served.client.post("/ui/remember", data={"text": "I ride a bicycle"}, headers=headers)
            for text in ("My bicycle is blue", "What colour is my bicycle?"):
                body = {"model": "everthread", "messages": [{"role": "user", "content": text}]}
                answer = served.client.post("/v1/chat/completions", json=body, headers=headers)
                answer.raise_for_status()
            for path in ("/", "/ui/view/today", "/ui/view/memory/search?q=bicycle"):
                served.client.get(path, headers=headers).raise_for_status()

        use(served.token)
        alone, loaded = resident_mb(), onnx_model._open.cache_info().misses
        for number in range(count):
            use(owner.members.token(owner.members.add(f"member {number}").name))
        together = resident_mb()
        print(f"the owner alone: {alone:,.0f} MB, {loaded} search models loaded")
        loaded = onnx_model._open.cache_info().misses
        print(f"with {count} members: {together:,.0f} MB, {loaded} search models loaded")
        print(f"each idle member adds {(together - alone) / count:.1f} MB")


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    from scripted import ScriptedModel

    with tempfile.TemporaryDirectory() as home:
        os.environ |= {
            "EVERTHREAD_HOME": home,
            "EVERTHREAD_MODEL__NAME": "scripted",
            "EVERTHREAD_MODEL__BASE_URL": ScriptedModel(keep_requests=False).url,
        }
        measure(int(sys.argv[1]) if sys.argv[1:] else 10)


if __name__ == "__main__":
    main()
