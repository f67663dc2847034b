"""A real Radicale on loopback, used the way another of the owner's devices would."""

import sys
from contextlib import contextmanager
from itertools import count

import httpx
from helpers import answers, eventually, free_port, running

PASSWORD = "plum-tree-4417"
_USERS = 60
_BOOK = (
    '<mkcol xmlns="DAV:" xmlns:a="urn:ietf:params:xml:ns:carddav"><set><prop><resourcetype>'
    "<collection/><a:addressbook/></resourcetype></prop></set></mkcol>"
)


def calendar(*events):
    body = "".join(f"BEGIN:VEVENT\n{each.strip()}\nEND:VEVENT\n" for each in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:-//Tests//EN\n{body}END:VCALENDAR\n"


class DavUser:
    """A user with the calendar `home` and the address book `people`."""

    def __init__(self, url, name):
        self.url, self.name = url, name
        self.client = httpx.Client(base_url=f"{url}/{name}", auth=(name, PASSWORD))
        self.client.request("MKCALENDAR", "home/").raise_for_status()
        self.client.request("MKCOL", "people/", content=_BOOK).raise_for_status()

    def settings(self, section="calendar"):
        given = {"url": self.url, "user": self.name, "password": PASSWORD}
        return {f"{section}__{key}": value for key, value in given.items()}

    def put(self, name, *events):
        self.client.put(f"home/{name}.ics", content=calendar(*events)).raise_for_status()

    def put_card(self, name, lines):
        card = f"BEGIN:VCARD\nVERSION:3.0\nUID:{name}\n{lines}\nEND:VCARD\n"
        self.client.put(f"people/{name}.vcf", content=card).raise_for_status()

    def stored(self):
        return self.client.get("home/").text.replace("\r\n ", "").replace("\r\n", "\n")


@contextmanager
def radicale(folder):
    """Gives a function that makes a new user."""
    users, numbers, port = folder / "users", count(), free_port()
    users.write_text("".join(f"ada{n}@example.org:{PASSWORD}\n" for n in range(_USERS)))
    options = {
        "server-hosts": f"127.0.0.1:{port}",
        "storage-filesystem-folder": folder / "collections",
        "auth-type": "htpasswd",
        "auth-htpasswd-filename": users,
        "auth-htpasswd-encryption": "plain",
        "auth-delay": 0,
    }
    command = [sys.executable, "-m", "radicale", "--config", ""]
    with running([*command, *(f"--{name}={value}" for name, value in options.items())], folder):
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: answers(f"{url}/.web/"))
        yield lambda: DavUser(url, f"ada{next(numbers)}@example.org")
