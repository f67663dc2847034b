"""How long each view of the dashboard takes to open, on the large home against the small one.

`python -m benchmarks.views HOMES`, with the homes that `benchmarks.everything` builds.
"""

import argparse
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from serving import chromium

from everthread.agent import Agent

from .dashboard import serve, started
from .everything.homes import BEST_KNOWN, SIZES
from .recall.report import table

# From following the link to the frame that shows the view; and the part that the server took.
_OPEN = """async (href) => {
    const { go } = await import('/ui/static/location.js');
    const view = document.querySelector('#et-view');
    const frame = () => new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    await frame();
    performance.clearResourceTimings();
    const began = performance.now();
    go(href);
    await new Promise((resume) => new MutationObserver((_, observer) => {
        if (view.dataset.shows) resume(observer.disconnect());
    }).observe(view, { attributes: true }));
    await frame();
    if (view.querySelector('.et-empty[role=alert]')) throw new Error(view.textContent);
    const asked = performance.getEntriesByType('resource').find((e) => e.name.includes('/view/'));
    return [performance.now() - began, asked.responseStart - asked.requestStart];
}"""
_PAGES = "links => links.map((each) => each.dataset.page)"


def prepared(kept: Path, copy: Path) -> dict[str, dict[str, object]]:
    """Copy the home, and give the arguments of the views that need any."""
    shutil.copytree(kept, copy, symlinks=True)
    with Agent.open(copy, background=False) as agent:
        agent.work()
        return {
            "memory/people/one": {"id": f"e{agent.memory.entities.get(BEST_KNOWN).id}"},
            "memory/episodes/one": {"id": agent.shelf.episodes()[0].id},
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default="", help="a part of the view's address")
    options = parser.parse_args()
    with ExitStack() as stack:
        copies, tabs = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        browser = stack.enter_context(chromium())
        for size in SIZES:
            arguments = prepared(options.homes / size, copies / size)
            link, _ = stack.enter_context(started(serve(copies / size)))
            tabs.append((tab := browser.new_page(), arguments))
            tab.goto(link)
            tab.wait_for_selector(".et-rail [aria-current]", timeout=300_000)
        print(table(["view", "small, ms", "large, ms", "ratio", "of that, the server"], []))
        for page in tabs[0][0].eval_on_selector_all(".et-views a", _PAGES):
            if options.only not in page:
                continue
            opening = [
                (tab, "/?" + urlencode({"page": page, **own.get(page, {})})) for tab, own in tabs
            ]
            rounds = [
                [tab.evaluate(_OPEN, href) for tab, href in opening]
                for _ in range(options.rounds + 1)
            ]
            small, large = (
                [median(column) for column in zip(*times, strict=True)]
                for times in zip(*rounds[1:], strict=True)
            )
            figures = f"{small[0]:.0f} | {large[0]:.0f} | {large[0] / small[0]:.2f}"
            print(f"| {page} | {figures} | {small[1]:.0f} and {large[1]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
