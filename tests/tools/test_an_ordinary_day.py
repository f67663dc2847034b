import shutil

from helpers import missing
from toolkit import attended, call
from websites import Site

from everthread.agent import ToolReturned

SUBJECTS = ["sourdough", "kayaks", "mortgages", "tomatoes", "Lisbon"]


def ten_turns(subject, url):
    """What the owner says, and what a capable model does about it."""
    script = f"{subject}.py"
    return [
        (f"Good morning! I have been thinking about {subject}.",),
        (
            f"Find me a good guide to {subject}",
            call("web_search", query=f"{subject} guide"),
            call("web_fetch", url=f"{url}/guide"),
            f"The guide to {subject} says to start small and be patient. More at {url}/more",
        ),
        ("Open that other link", call("web_fetch", url=f"{url}/more")),
        (
            f"Remember that I want to learn about {subject} this year",
            call("memory_remember", text=f"The owner wants to learn about {subject} this year."),
        ),
        (
            f"Check {url}/guide again, and remind me at 9 to read about {subject}",
            call("web_fetch", url=f"{url}/guide"),
            call("schedule_add", text=f"Read about {subject}", at="09:00"),
        ),
        (
            f"Write a script that counts the letters in {subject}, and run it",
            call("file_write", path=script, text=f"print(len({subject!r}))"),
            call("sandbox_exec", command=f"python3 {script}"),
        ),
        (
            "Make it print twice as many",
            call("file_read", path=script),
            call("file_edit", path=script, old="len(", new="2 * len("),
            call("sandbox_exec", command=f"python3 {script}"),
        ),
        (f"What did I say about {subject}?", call("memory_recall", query=subject)),
        (
            "Ping me in an hour so that I stretch",
            call("schedule_add", text="Time to get up and stretch", at="in 1h"),
        ),
        (
            "Less formal, please",
            call("personality_update", name="common", new_text=f"Be casual about {subject}."),
        ),
    ]


def test_fifty_ordinary_turns_ask_at_most_twice(model, open_agent):
    if not shutil.which("bwrap"):
        missing("needs bubblewrap")
    with Site() as site:
        found = [{"title": "Guide", "url": f"{site.url}/guide", "content": "How to begin"}]
        site.pages["/search"] = {"results": found}
        site.pages["/guide"] = f"<p>Start small and be patient. More at {site.url}/more</p>"
        site.pages["/more"] = "<p>Keep going.</p>"
        agent = open_agent(recall__effort="fast", sandbox__backend="bubblewrap", **site.settings)
        asked, failed = [], []
        for text, *answers in (turn for each in SUBJECTS for turn in ten_turns(each, site.url)):
            model.will(*answers)
            events = list(agent.stream(attended(text)))
            while waiting := agent.approvals.pending():
                asked.append((text, waiting[0].tool))
                events += agent.approvals.stream(waiting[0].id, "once")
            failed += [e.result for e in events if isinstance(e, ToolReturned) and e.failed]
    assert (len(agent.runs.all(100)), failed) == (50, [])
    assert len(asked) <= 2, asked
    assert {fact.origin for fact in agent.memory.known()} == {"owner"}
