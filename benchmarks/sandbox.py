"""A warm command and a page, each against its bare baseline, interleaved in one run.

python benchmarks/sandbox.py BACKEND [IMAGE]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

from everthread.agent import Agent
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.tools.sandbox.bubblewrap import Bubblewrap
from everthread.tools.sandbox.container import Container
from everthread.ui.access import owner_token
from everthread.ui.listening import listen
from everthread.ui.server import WebServer

ROUNDS = 60
PAGE = "print(f\"<h1>Hello, {request.query['name']}</h1>\")"


def page_getter(agent: Agent, port: int) -> Callable[[], None]:
    line = HTTPConnection("127.0.0.1", port)

    def get(path: str, wanted: int, header: str, **headers: str) -> str:
        line.request("GET", path, headers=headers)
        answer = line.getresponse()
        body = answer.read()
        assert answer.status == wanted, body
        return answer.getheader(header, "")

    door = urlsplit(get("/apps/", 303, "location", Authorization=f"Bearer {owner_token(agent)}"))
    cookie = get(f"{door.path}?{door.query}", 303, "set-cookie", Host=door.netloc).split(";")[0]

    def get_page() -> None:
        get("/hello.py?name=Anna", 200, "", Host=door.netloc, Cookie=cookie)

    return get_page


def measure(agent: Agent, port: int) -> dict[str, float]:
    sandbox, backend = agent.sandbox, agent.sandbox.runtime.backend
    assert isinstance(backend, Bubblewrap | Container)
    bare = [*backend.bare(), *[agent.settings.sandbox.image] * isinstance(backend, Container)]
    sandbox.files.write("web/hello.py", PAGE)
    box = sandbox.wait(sandbox.runtime.process())
    cases: dict[str, Callable[[], object]] = {
        "bare start": lambda: subprocess.run([*bare, "true"], check=True, stdin=subprocess.DEVNULL),
        "warm command": lambda: sandbox.run("true"),
        "Python start": lambda: sandbox.wait(box.run(["python3", "-c", ""], seconds=60, limit=99)),
        "page": page_getter(agent, port),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) * 1000 for name, each in times.items()}


def main(backend: str, image: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        update_settings(Home(Path(scratch)), {"sandbox.backend": backend, "sandbox.image": image})
        with Agent.open(scratch, background=False) as agent, listen("127.0.0.1", 0) as listener:
            server = WebServer(agent)
            serving = Thread(target=server.run, args=([listener],), daemon=True)
            serving.start()
            try:
                medians = measure(agent, listener.getsockname()[1])
            finally:
                server.should_exit = True
                serving.join()
                agent.sandbox.wait(agent.sandbox.runtime.reset())
    for name, baseline in (("warm command", "bare start"), ("page", "Python start")):
        ours, theirs = medians[name], medians[baseline]
        print(f"{name} {ours:.1f} ms, {baseline} {theirs:.1f} ms: {ours / theirs:.2f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
