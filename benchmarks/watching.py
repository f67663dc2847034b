"""What an idle day of watching costs: a page and two senders, with proactive messages on.

python benchmarks/watching.py
"""

import os
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

MINUTES = 24 * 60


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    from scripted import ScriptedModel
    from websites import Site

    from everthread.agent import Agent

    model = ScriptedModel()
    with tempfile.TemporaryDirectory() as home, Site() as site:
        os.environ.update(
            EVERTHREAD_MODEL__NAME="scripted",
            EVERTHREAD_MODEL__BASE_URL=model.url,
            EVERTHREAD_SEARCH__PRIVATE_NETWORKS='["127.0.0.1"]',
            EVERTHREAD_PROACTIVE__ENABLED="true",
        )
        site.pages["/shop"] = "<h1>Kettle</h1><p>Sold out</p>"
        with Agent.open(home, background=False) as agent:
            agent.schedules.watch("Is it in stock?", page=f"{site.url}/shop")
            for sender in ("landlord@example.org", "Vera"):
                agent.schedules.watch("Tell me what they say.", sender=sender)
            start, began = datetime.now(UTC), time.process_time()
            for minute in range(1, MINUTES + 1):
                agent.schedules.run_due(start + timedelta(minutes=minute))
            seconds = time.process_time() - began
            agent.work()
            idle, sent = len(model.requests), len(agent.threads.replies_after(0))
            print(f"idle day: {idle} model calls, {sent} messages, {len(site.visits) - 1} fetches")
            print(f"{seconds:.1f} s of CPU, {seconds / (MINUTES * 60):.3%} of a core")
            site.pages["/shop"] = "<h1>Kettle</h1><p>In stock</p>"
            agent.schedules.run_due(start + timedelta(minutes=MINUTES + 61))
            print(f"after the page changed: {len(model.requests) - idle} model call")


if __name__ == "__main__":
    main()
