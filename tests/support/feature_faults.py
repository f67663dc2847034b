"""What `faults` kills in a home with mail, a calendar, a watch, a member and a companion.

Each activity has a `step`, which a victim repeats until it is killed, and a check of what the steps
have promised. A step's mark is a word that stands in nothing else.
"""

import hashlib
import json
import re
import time
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache

from helpers import files_holding, write_history
from mail_servers import PASSWORD, Dovecot, Smtp
from mails import VERA, mail
from radicale_server import radicale
from scripted import content_of
from toolkit import attended, call

from everthread.agent import Agent, Attachment, Incoming
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.features.companion.protocol import Capture
from everthread.record.schema import items

MARK = re.compile(r"mark\d+x\d+x")
MAILS_A_KILL = 20
_SEEN = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def answer(request):
    """Calls the tool that the message asks for, and otherwise repeats the message's marks."""
    if request["messages"][-1]["role"] == "tool":
        return "Done."
    messages = request["messages"]
    after_reply = max((n for n, x in enumerate(messages) if x["role"] != "user"), default=0) + 1
    said, _, context = "".join(map(content_of, messages[after_reply:])).partition("<context>")
    marks = " ".join(MARK.findall(said + context.partition('from="a new message">')[2]))
    if "Write to Vera" in said:
        return call("mail_send", to=VERA, subject=marks, body="Nine suits me.")
    if "Book the hall" in said:
        return call("calendar_add", title=marks, start="2031-03-17T11:00")
    return f"Noted: {marks}" if marks else "Noted."


def sync_mail(agent, mark, promise):
    promise("syncing", mark)
    agent.mail.sync()
    return "no more to do"


def approving(request):
    def step(agent, mark, promise):
        agent.ask(attended(f"{request} about {mark}"), mark)
        (asked,) = (each for each in agent.approvals.pending() if mark in each.arguments)
        promise("approving", mark)
        agent.approvals.answer(asked.id, "once")
        promise("done", mark)

    return step


def watch(agent, mark, promise):
    line = {"speaker": "Mr Okafor", "text": f"About {mark}", "time": datetime.now(UTC).isoformat()}
    agent.memory.import_file(write_history(agent.home.root.parent / f"{mark}.jsonl", line))
    promise("watched", mark)
    look(agent)


def look(agent):
    (only,) = agent.schedules.all()
    agent.schedules.run_due(only.next_run)


def share(agent, mark, promise):
    promise("sharing", mark)
    shared = agent.household.share_list(mark, "Milk and eggs")
    promise("shared", mark)
    if not mark.endswith("x0x"):
        promise("taking back", mark)
        agent.household.take_back(shared.id)
        promise("taken back", mark)


def capture_of(mark):
    text = "\n\n".join(f"Part {part} of {mark}. {'And so on. ' * 150}" for part in range(3))
    key = hashlib.sha256(mark.encode()).hexdigest()[:32]
    return Capture(id=key, time=_SEEN, app="Firefox", title="A page", text=text)


def capture(agent, mark, promise):
    promise("capturing", mark)
    assert agent.companions.receive(capture_of(mark))
    promise("captured", mark)


def file_of(mark):
    return Attachment(f"{mark}.txt", f"The lease, {mark}.\n{'It runs on. ' * 20}".encode())


def attach(agent, mark, promise):
    agent.submit(Incoming("Keep this", attachments=[file_of(mark)], key=mark), mark)
    promise("attached", mark)
    agent.work()


# Each with how long after its first promise it may be killed, in seconds of the victim's CPU time.
STEPS = {
    "mail sync": (sync_mail, 0.1),
    "mail sending": (approving("Write to Vera"), 0.2),
    "calendar": (approving("Book the hall"), 0.3),
    "watches": (watch, 0.6),
    "sharing": (share, 0.4),
    "captures": (capture, 0.1),
    "attachments": (attach, 0.6),
}


def act(home, activity, number, arm, promise):
    arm_once = cache(arm)

    def promise_and_arm(*what):
        promise(*what)
        arm_once()

    with Agent.open(home, background=False) as agent:
        for step in range(1_000):
            if STEPS[activity][0](agent, f"mark{number}x{step}x", promise_and_arm):
                break


def texts_in(agent, *conditions):
    with agent.memory.record.read() as db:
        rows = db.execute(items.select().where(items.c.text.is_not(None), *conditions))
        return [row.text for row in rows]


def marks_in(texts):
    """In how many of the texts each mark stands."""
    return Counter(mark for text in texts for mark in set(MARK.findall(text)))


def assert_once(found, certain, possible, what):
    """Each of `certain` is there once, and nothing else but `possible` ones, once at most."""
    wrong = {mark: found[mark] for mark in certain if found[mark] != 1}
    wrong |= {mark: count for mark, count in found.items() if count > (mark in possible)}
    assert not wrong, f"{what}: {json.dumps(wrong)}"


class House(ExitStack):
    """The home, and the real servers that it uses."""

    def __init__(self, folder, settings):
        super().__init__()
        self.home, self.delivered = folder / "house", set()
        self.imap, self.smtp = Dovecot(), Smtp()
        self.callback(self.imap.stop)
        self.callback(self.smtp.stop)
        (folder / "dav").mkdir()
        self.dav, self.user = self.enter_context(radicale(folder / "dav"))(), self.imap.new_user()
        self.callback(self.dav.client.close)
        accounts = {
            "mail.address": self.user,
            "mail.password": PASSWORD,
            "mail.imap_url": f"imap://127.0.0.1:{self.imap.port}",
            "mail.smtp_url": f"smtp://127.0.0.1:{self.smtp.port}",
            **{key.replace("__", "."): value for key, value in self.dav.settings().items()},
        }
        update_settings(Home(self.home), settings | accounts)
        with Agent.open(self.home, background=False) as agent:
            agent.members.add("Anna")
            agent.schedules.watch("Tell me", sender="Okafor", each_time=True)

    def prepare(self, activity, number):
        if activity == "watches":
            time.sleep(1.1)  # Until the last victim's lease of the watch has run out.
        elif activity == "mail sync":
            marks = [f"mark{number}x{each}x" for each in range(MAILS_A_KILL)]
            first = number * MAILS_A_KILL
            letters = (mail(first + n, each, subject=f"No. {n}") for n, each in enumerate(marks))
            self.imap.deliver(self.user, *letters)
            self.delivered.update(marks)

    def check(self, promised):
        """What holds straight after a kill."""
        sent = [str(message["Subject"]) for _, message in self.smtp.received]
        booked = re.findall(r"^SUMMARY:.*", self.dav.stored(), re.M)
        assert_once(marks_in([*sent, *booked]), promised["done"], promised["approving"], "done")
        for mark in promised["taken back"]:
            assert files_holding(self.home / "members", mark) == [], mark

    def recover(self, promised):
        """What holds once an agent has been opened again, and has caught up."""
        with Agent.open(self.home, background=False) as agent:
            agent.memory.jobs.retry_now()
            agent.work()
            for asked in agent.approvals.pending():
                agent.approvals.answer(asked.id, "deny")
            assert agent.runs.all(active=True) == []

            agent.mail.sync()
            letters = texts_in(agent, items.c.text.contains("[Mail from vera"))
            assert_once(marks_in(letters), self.delivered, self.delivered, "mail")

            came = marks_in(
                texts_in(agent, items.c.speaker == "Mr Okafor", items.c.role == "other")
            )
            for _ in range(3 + len(came) // 4):  # A look tells of only a few.
                look(agent)
            replies = agent.threads.replies_after(0, limit=10**6)
            told = (each.text for each in replies if each.thread == "main")
            assert promised["watched"] <= came.keys()
            assert_once(marks_in(told), came, came, "told by the watch")

            agent.household.deliver()
            anna = agent.members.agent("Anna")
            anna.household.receive()
            standing = marks_in(each.text for each in agent.household.all())
            kept = promised["shared"] - promised["taking back"]
            assert_once(standing, kept, promised["sharing"] - promised["taken back"], "shared")
            assert_once(marks_in(texts_in(anna)), standing, standing, "Anna's copies")

            for mark in promised["capturing"] - promised["captured"]:  # As a companion would.
                agent.companions.receive(capture_of(mark))
            seen = "".join(texts_in(agent, items.c.speaker == "Firefox"))
            parts = Counter(re.findall(rf"Part \d of {MARK.pattern}", seen))
            whole = {f"Part {n} of {mark}" for mark in promised["capturing"] for n in range(3)}
            assert_once(parts, whole, whole, "captures")

            files = {x.name: x.read_bytes() for x in self.home.glob("attachments/files/mark*")}
            stored = marks_in(texts_in(agent, items.c.text.contains("The lease, ")))
            assert_once(stored, promised["attached"], stored, "attachments")
            assert files == {file_of(mark).name: file_of(mark).data for mark in stored}
        self.check(promised)
