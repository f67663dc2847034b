"""A first sync against a bare fetch-and-parse, and a sync with nothing new. It needs Dovecot.

python benchmarks/mail_sync.py [MAILS]

Times are this process's CPU. The bare run is imaplib and `email`, as their documentation has it:
it takes each mail's sender, subject, date and text. Vectors and names follow a sync in the
background, and are not counted.
"""

import email
import email.policy
import imaplib
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from everthread.agent import Agent
from everthread.config.editing import update_settings
from everthread.config.paths import Home

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from mail_servers import PASSWORD, Dovecot

SMALL = 200


def mails(count: int) -> Iterator[bytes]:
    """Threads of four, in which each mail has about 120 words and quotes the one before."""
    chance, last = random.Random(0), []
    words = ["".join(chance.choices("aeioubcdfgklmnprst", k=6)) for _ in range(5_000)]
    for number in range(count):
        first, lines = (
            number - number % 4,
            [" ".join(chance.choices(words, k=10)) for _ in range(12)],
        )
        head = [
            f"From: Person {number % 300} <p{number % 300}@example.com>",
            "To: max@example.com",
            f"Date: {time.strftime('%d %b %Y %H:%M', time.gmtime(10**9 + number * 600))} +0000",
            f"Message-ID: <{number}@example.com>",
            f"Subject: {'' if number == first else 'Re: '}Matter {first}",
            "Content-Type: text/plain; charset=utf-8",
        ]
        quoted = []
        if number != first:
            head.append(f"References: <{first}@example.com> <{number - 1}@example.com>")
            quoted = ["", "On 1 May 2001, Someone wrote:", *(f"> {each}" for each in last)]
        yield "\r\n".join([*head, "", *lines, *quoted]).encode()
        last = lines


def bare(server: Dovecot, user: str, count: int) -> float:
    began = time.process_time()
    with imaplib.IMAP4("127.0.0.1", server.port) as client:
        client.authenticate("PLAIN", lambda _: f"\0{user}\0{PASSWORD}".encode())
        client.select(readonly=True)
        for start in range(1, count + 1, 250):
            _, rows = client.fetch(f"{start}:{min(start + 249, count)}", "(BODY.PEEK[])")
            for row in (each for each in rows if isinstance(each, tuple)):
                message = email.message_from_bytes(row[1], policy=email.policy.default)
                assert message["From"] and message["Subject"] and message["Date"]
                assert message.get_body().get_content()
    return time.process_time() - began


def measure(server: Dovecot, count: int) -> None:
    server.fill(user := server.new_user(), mails(count))
    baseline = bare(server, user, count)
    with tempfile.TemporaryDirectory() as home:
        account = {"address": user, "password": PASSWORD}
        account["imap_url"] = f"imap://127.0.0.1:{server.port}"
        update_settings(Home(Path(home)), {"mail": account})
        with Agent.open(home, background=False) as agent:
            sizes, done = [], threading.Event()

            def watch() -> None:
                while not done.wait(0.1):
                    sizes.append(psutil.Process().memory_info().rss / 1e6)

            threading.Thread(target=watch).start()
            began = time.process_time()
            imported = agent.mail.sync().imported
            first = time.process_time() - began
            done.set()
            assert imported == count
            idle = []
            for _ in range(30):
                began = time.process_time()
                agent.mail.sync()
                idle.append(time.process_time() - began)
    early = max(sizes[: len(sizes) // 5 + 1], default=0)
    print(
        f"{count:,} mails: first sync {first:.2f} s, {first / baseline:.2f} times the bare "
        f"{baseline:.2f} s; memory {early:.0f} MB after a fifth, {max(sizes, default=0):.0f} MB at "
        f"most; nothing new {statistics.median(idle) * 1e3:.1f} ms"
    )


if __name__ == "__main__":
    dovecot = Dovecot()
    try:
        for size in (SMALL, int(sys.argv[1]) if sys.argv[1:] else 20_000):
            measure(dovecot, size)
    finally:
        dovecot.stop()
