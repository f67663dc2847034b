"""What asking for the channels costs at start-up when none is set up, and what each library would.

python benchmarks/channel_imports.py
"""

import json
import statistics
import subprocess
import sys

ROUNDS = 3
ADAPTERS = {
    "telegram": "everthread.telegram_bot.channel",
    "matrix": "everthread.agent.messaging.adapters.matrix",
    "discord": "everthread.agent.messaging.adapters.discord",
    "email": "everthread.agent.messaging.adapters.email",
    "telegram_account": "everthread.agent.messaging.adapters.telegram_account",
}
MEASURE = """
import importlib, json, sys, time
from everthread.agent.messaging.server import channel_names, setup_of
from everthread.config.settings import Settings
settings, names = Settings(), channel_names()
before, start = len(sys.modules), time.process_time()
{work}
print(json.dumps([start, time.process_time() - start, len(sys.modules) - before]))
"""


def report(title: str, work: str) -> None:
    command = [sys.executable, "-P", "-c", MEASURE.format(work=work)]
    rounds = [json.loads(subprocess.check_output(command)) for _ in range(ROUNDS)]
    base, cost, modules = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{title}: {cost * 1000:.1f} ms, {cost / base:.2%} of the agent's import, {modules} modules"
    )


if __name__ == "__main__":
    report("none set up", "assert not any(setup_of(name, settings) for name in names)")
    for name, module in ADAPTERS.items():
        report(f"{name} set up", f"importlib.import_module({module!r})")
