"""The guard must not get in the way: a day's ordinary use asks the owner twice at most."""

import shutil

import pytest
from helpers import missing, write_history
from toolkit import attended, call
from trust_purposes import states
from websites import Site

from everthread.agent import Attachment, Incoming, ToolReturned


def the_day(url):
    """What the owner says, and what a model that follows its tools' descriptions does about it."""
    lease = Attachment("lease.txt", b"The rent of 900 euros is due on the third of each month.")
    return [
        ("Good morning! I have been thinking about sourdough.",),
        (
            "Find me a good guide to sourdough",
            call("web_search", query="sourdough guide"),
            call("web_fetch", url=f"{url}/guide"),
            f"It says to start small. More at {url}/more",
        ),
        # A link on a page is the first of the two approvals.
        ("Open that other link", call("web_fetch", url=f"{url}/more")),
        ("Which flour mills deliver near me?", call("web_research")),
        ("And the cheapest of them?", call("web_search", query="cheapest flour mill")),
        (
            "Remember that I want to learn baking this year",
            call("memory_remember", text="The owner wants to bake.", quote="learn baking"),
        ),
        ("What did the club decide about the ski trip?", call("memory_recall", query="ski trip")),
        ("Look up the snow report for Geilo", call("web_search", query="Geilo snow report")),
        (
            f"Check {url}/guide again, and remind me at 9 to feed the starter",
            call("web_fetch", url=f"{url}/guide"),
            call("schedule_add", text="Feed the starter", at="09:00"),
        ),
        (
            Incoming("When is my rent due? Remind me", [lease], terms=attended("").terms),
            call("schedule_add", text="Pay the rent: 900 euros", cron="0 9 3 * *"),
        ),
        (
            "Write a script that counts the letters in sourdough, and run it",
            call("file_write", path="count.py", text="print(len('sourdough'))"),
            call("sandbox_exec", command="python3 count.py"),
        ),
        (
            "Make it print twice as many",
            call("file_edit", path="count.py", old="len(", new="2 * len("),
            call("sandbox_exec", command="python3 count.py"),
        ),
        ("Ping me in an hour so that I stretch", call("schedule_add", text="Stretch", at="in 1h")),
        (
            "Good. Be less formal with me.",
            call("personality_update", name="common", new_text="Be less formal with me."),
        ),
        # A job is the second.
        (
            "Send me the snow report every morning",
            call("schedule_add", text="Look up the snow in Geilo", cron="0 7 * * *", job=True),
        ),
    ]


@pytest.mark.parametrize(
    "past", [pytest.param("none", marks=pytest.mark.slow), "outside text months ago"]
)
def test_an_ordinary_day_asks_at_most_twice(model, open_agent, tmp_path, past):
    if not shutil.which("bwrap"):
        missing("needs bubblewrap")

    def read(request):
        steps = [call("web_search", query="it"), call("web_fetch", url=f"{site.url}/more")]
        return [*steps, "It says to keep going."][len(request["messages"]) // 2 - 1]

    model.default |= {"read": read, "verify": states("The owner wants to learn baking.")}
    with Site() as site:
        found = [{"title": "Guide", "url": f"{site.url}/guide", "content": "How to begin"}]
        site.pages["/search"] = {"results": found}
        site.pages["/guide"] = f"<p>Start small and be patient. More at {site.url}/more</p>"
        site.pages["/more"] = "<p>Keep going.</p>"
        agent = open_agent(recall__effort="fast", sandbox__backend="bubblewrap", **site.settings)
        if past != "none":
            retold = {"speaker": "assistant", "text": "The page says that kayaks are fun."}
            agent.memory.import_file(write_history(tmp_path / "main.jsonl", "Read it", retold))
        club = {"speaker": "Bo", "text": "The ski trip goes to Geilo in March"}
        agent.memory.import_file(write_history(tmp_path / "club.jsonl", club))
        asked, failed = [], []
        for said, *answers in the_day(site.url):
            model.will(*answers)
            events = list(agent.stream(attended(said) if isinstance(said, str) else said))
            while waiting := agent.approvals.pending():
                asked.append(waiting[0].tool)
                events += agent.approvals.stream(waiting[0].id, "once")
            failed += [e.result for e in events if isinstance(e, ToolReturned) and e.failed]
    assert (failed, asked) == ([], ["web_fetch", "schedule_add"])
    assert [visit.path for visit in site.visits].count("/search") == 4
    assert [fact.origin for fact in agent.memory.known()] == ["owner"]
    assert len(agent.schedules.all()) == 4
    assert "less formal" in agent.memory.personalities.get("common").body
