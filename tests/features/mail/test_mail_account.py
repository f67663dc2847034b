import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest
from certificates import self_signed
from mail_servers import PASSWORD, Dovecot, Smtp
from mails import mail
from serving import serving

from everthread.config.errors import EverthreadError, InputError
from everthread.config.mail import MailSettings
from everthread.tools.mail.login import MailLogin


@pytest.mark.slow
def test_the_terminal_saves_an_account_only_if_it_works(cli, dovecot, servers, home):
    dovecot.deliver(user := dovecot.new_user(), mail(0, "Hello"))
    values = [f"{key}={value}" for key, value in {"address": user, **servers}.items()]

    refused = cli("accounts", "connect", "mail", *values, "password=-", stdin="wrong\n")
    assert refused.code == 1 and "refuses the password" in refused.err
    assert not cli("accounts", "--json").json["mail"]["set_up"]

    saved = cli("accounts", "connect", "mail", *values, "password=-", stdin=f"{PASSWORD}\n")
    assert "1 mail in INBOX, 0 mails in Gesendet, and can send" in saved.out
    assert "1 message imported" in cli("mail", "sync").out
    (row,) = (x for x in json.loads(cli("doctor", "--json").out) if x["name"] == "mail")
    assert row["status"] == "ok"

    assert cli("accounts", "disconnect", "mail").code == 0
    assert "dich-4711" not in (home / "config.toml").read_text("utf-8")


def test_a_saved_password_goes_to_no_other_server(open_agent, dovecot, servers, home):
    agent = open_agent()
    agent.accounts.connect("mail", {"address": dovecot.new_user(), "password": PASSWORD, **servers})
    assert "Saved" in agent.accounts.connect("mail", {"name": "Max", "password": ""}).summary
    other = f"imap://localhost:{dovecot.port}"

    with pytest.raises(EverthreadError, match="has no password"):
        agent.accounts.connect("mail", {"imap_url": other, "password": ""})
    agent.config.set("mail.imap_url", other)
    assert "dich-4711" not in (home / "config.toml").read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "imap", "smtp"),
    [
        ({"address": "a@GMail.com"}, "imap.gmail.com:993 tls", "smtp.gmail.com:465 tls"),
        (
            {"address": "a@own.example", "provider": "icloud"},
            "imap.mail.me.com:993 tls",
            "smtp.mail.me.com:587 starttls",
        ),
    ],
)
def test_a_large_providers_servers_follow_from_the_address(given, imap, smtp):
    found = map(MailLogin(MailSettings(**given)).server, ["imap", "smtp"])
    assert [f"{each} {each.security}" for each in found] == [imap, smtp]


def test_no_password_leaves_this_machine_unencrypted(user, open_agent, monkeypatch):
    monkeypatch.setattr("everthread.tools.mail.login.is_loopback", lambda host: False)
    with pytest.raises(EverthreadError, match="offers no STARTTLS, so the password was not sent"):
        open_agent().accounts.test("mail")


@pytest.mark.slow
def test_tls_and_starttls_need_a_certificate_that_is_trusted(open_agent, tmp_path, monkeypatch):
    monkeypatch.setattr("everthread.tools.mail.login.is_loopback", lambda host: False)
    trusted, context = self_signed(tmp_path, "localhost")
    imap, tls, upgraded = Dovecot(tmp_path), Smtp(ssl_context=context), Smtp(tls_context=context)
    try:
        for imap_url, smtp_url in [
            (f"imaps://localhost:{imap.tls_port}", f"smtps://localhost:{tls.port}"),
            (f"imap://localhost:{imap.port}", f"smtp://localhost:{upgraded.port}"),
        ]:
            typed = {"address": "a@example.com", "password": PASSWORD}
            typed |= {"imap_url": imap_url, "smtp_url": smtp_url}
            accounts = open_agent().accounts
            with pytest.raises(EverthreadError, match="CERTIFICATE_VERIFY_FAILED"):
                accounts.connect("mail", typed)
            with monkeypatch.context() as patched:
                patched.setenv("SSL_CERT_FILE", str(trusted))
                assert "can send" in accounts.connect("mail", typed).summary
    finally:
        for each in (imap, tls, upgraded):
            each.stop()


class Tokens(BaseHTTPRequestHandler):
    """A token endpoint of RFC 6749 with PKCE. Dovecot takes the token as it would the password."""

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = self.server.asked
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
            is_right = form["code"] == "c0de"
            is_right &= proof == (asked["code_challenge"], asked["redirect_uri"])
        else:
            is_right = form["refresh_token"] == self.server.refresh
        answer = {"access_token": PASSWORD, "expires_in": 3600, "refresh_token": "lasting"}
        self.send_response(200 if is_right and form["client_id"] == "app" else 400)
        self.end_headers()
        self.wfile.write(json.dumps(answer if is_right else {"error": "invalid_grant"}).encode())

    def log_message(self, *_):
        pass


def test_an_oauth_sign_in_stands_in_for_the_password(open_agent, dovecot, servers):
    with HTTPServer(("127.0.0.1", 0), Tokens) as tokens:
        threading.Thread(target=tokens.serve_forever, args=[0.01], daemon=True).start()
        url, tokens.refresh = f"http://127.0.0.1:{tokens.server_port}", "lasting"
        accounts = open_agent(mail__authorize_url=url, mail__token_url=url).accounts
        typed = {"address": dovecot.new_user(), "client_id": "app", **servers}
        page = accounts.connect("mail", typed).sign_in_url
        tokens.asked = dict(parse_qsl(page.partition("?")[2]))

        with pytest.raises(InputError, match="not the address at which this sign-in ended"):
            accounts.finish_sign_in("mail", "http://localhost/?code=c0de&state=other")
        ended = f"http://localhost/?code=c0de&state={tokens.asked['state']}"
        assert "can send" in accounts.finish_sign_in("mail", ended).summary
        assert "can send" in accounts.test("mail")

        tokens.refresh = "revoked"
        with pytest.raises(EverthreadError, match=r"refuses the sign-in.*invalid_grant"):
            accounts.test("mail")
        tokens.shutdown()


@pytest.mark.slow
def test_the_dashboard_connects_an_account_that_is_in_use_at_once(open_agent, dovecot, servers):
    dovecot.deliver(user := dovecot.new_user(), mail(0, "Hello"))
    agent = open_agent()
    typed = agent.accounts.get("mail").values | {"address": user, "password": PASSWORD, **servers}
    form = {"id": "mail", **{f"field:{key}": value for key, value in typed.items()}}

    with serving(agent) as served:
        assert "1 mail in INBOX" in served.client.post("/ui/accounts/connect", data=form).text
        page = served.client.get("/ui/view/settings/accounts").text

    assert user in page and "dich-4711" not in page
    assert agent.mail.sync().imported == 1
