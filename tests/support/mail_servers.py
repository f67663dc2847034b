"""Dovecot and aiosmtpd on loopback, with scratch folders."""

import getpass
import grp
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from base64 import b64decode
from contextlib import contextmanager
from email import message_from_bytes, policy
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from helpers import eventually, free_port, missing
from imapclient import IMAPClient

PASSWORD = "sesame-öffne-dich-4711"

_CONFIG = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
{ssl}
disable_plaintext_auth = no
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
default_login_user = {login}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail/%n
}}
namespace inbox {{
  inbox = yes
  mailbox Gesendet {{
    auto = create
    special_use = \\Sent
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """Every user has the one password, and a Sent folder that only its mark tells."""

    def __init__(self, certificates=None):
        program = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            missing("needs Dovecot: apt-get install dovecot-imapd")
        # Not under pytest's folder, which Dovecot's own users cannot enter.
        self.root, self.port = Path(tempfile.mkdtemp(prefix="dovecot-")), free_port()
        self.tls_port = free_port() if certificates else 0
        self._users = (f"max{number}@example.com" for number in itertools.count())
        login, user = ("dovenull", "dovecot") if os.getuid() == 0 else (getpass.getuser(),) * 2
        self._owner = pwd.getpwnam(user)
        self.root.chmod(0o755)
        (self.root / "mail").mkdir()
        os.chown(self.root / "mail", self._owner.pw_uid, self._owner.pw_gid)
        ssl = "ssl = no"
        if certificates:
            ssl = f"ssl_cert = <{certificates}/public.pem\nssl_key = <{certificates}/private.pem"
        group = grp.getgrgid(self._owner.pw_gid).gr_name
        config = _CONFIG.format(
            **vars(self), ssl=ssl, login=login, user=user, group=group, password=PASSWORD
        )
        (self.root / "dovecot.conf").write_text(config, encoding="utf-8")
        self._process = subprocess.Popen([program, "-F", "-c", self.root / "dovecot.conf"])
        eventually(self._listens, 20)

    def new_user(self):
        return next(self._users)

    @contextmanager
    def session(self, user):
        with IMAPClient("127.0.0.1", self.port, ssl=False) as client:
            client.plain_login(user, PASSWORD)
            yield client

    def deliver(self, user, *messages, folder="INBOX"):
        with self.session(user) as client:
            for each in messages:
                sent = None if isinstance(each, bytes) else each["Date"].datetime
                client.append(folder, bytes(each), msg_time=sent)

    def fill(self, user, messages):
        """Write many mails straight into the inbox, before its first session."""
        home = self.root / "mail" / user.partition("@")[0]
        for name in ("cur", "new", "tmp"):
            (home / name).mkdir(parents=True)
        for number, data in enumerate(messages):
            (home / "cur" / f"{10**9 + number}.M0.test:2,").write_bytes(data)
        for path in (home, *home.rglob("*")):
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def renumber(self, user):
        """Give the inbox another UIDVALIDITY, as a move to a new server does."""
        home = self.root / "mail" / user.partition("@")[0]
        for path in [*home.glob("dovecot.*index*"), home / "dovecot-uidlist"]:
            path.unlink()

    def held(self, user, folder):
        """Each mail of the folder, with its lasting flags."""
        with self.session(user) as client:
            client.select_folder(folder, readonly=True)
            found = client.fetch(client.search(), ["FLAGS", "BODY.PEEK[]"]).values()
        return [(parsed(x[b"BODY[]"]), set(x[b"FLAGS"]) - {b"\\Recent"}) for x in found]

    def stop(self):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.root, ignore_errors=True)

    def _listens(self):
        assert self._process.poll() is None, "Dovecot did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Smtp:
    """Keeps what it accepts. `on_data` may end a delivery in another way."""

    def __init__(self, **options):
        self.port, self.received, self.on_data = free_port(), [], None
        options = {"auth_require_tls": False, **options}
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="test", authenticator=_admit, **options
        )
        self._controller.start()

    async def auth_XOAUTH2(self, server, arguments):
        token = f"auth=Bearer {PASSWORD}\1\1".encode()
        return AuthResult(success=b64decode(arguments[1]).endswith(token), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Authentication required"
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append((envelope.rcpt_tos, parsed(envelope.content)))
        if self.on_data:
            self.on_data(server)
        return "250 OK"

    def stop(self):
        self._controller.stop()


def parsed(data):
    return message_from_bytes(data, policy=policy.default)


def _admit(server, session, envelope, mechanism, given):
    return AuthResult(success=given.password == PASSWORD.encode(), handled=False)
