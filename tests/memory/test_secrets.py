import base64
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.memory.secrets import find_secrets, holds_secret, redact


def _part(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


BODY = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1Jg5Ps0YaUe2Wi7Ox4Tn9Bv3M"
SECRETS = {
    "sk-proj-" + BODY: "API Key",
    "sk-ant-api03-" + BODY: "API Key",
    "AIza" + BODY[:35]: "API Key",
    "ghp_" + BODY[:36]: "GitHub Token",
    "AKIA" + BODY[:16].upper(): "AWS Access Key",
    "xoxb-1234567890-9876543210-" + BODY[:24]: "Slack Token",
    "7012345678:AA" + BODY[:33]: "Telegram Bot Token",
    ".".join([_part('{"alg":"HS256"}'), _part('{"sub":"me"}'), BODY]): "JSON Web Token",
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}==\n-----END RSA PRIVATE KEY-----": (
        "Private Key"
    ),
    f"-----BEGIN OPENSSH PRIVATE KEY-----\n{BODY}\n{BODY}": "Private Key",
}


@pytest.mark.parametrize(("secret", "kind"), SECRETS.items(), ids=SECRETS.values())
def test_a_secret_is_redacted_whole_with_no_connection_made(secret, kind, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    assert kind in find_secrets(f"We used {secret}. It worked.")
    assert redact(f"We used {secret}. It worked.") == f"We used [redacted {kind}]. It worked."


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://anna:tr0ub4dor@db.internal/app", "tr0ub4dor"),
        ("The Wi-Fi password is Maple7Syrup!x, on the fridge", "Maple7Syrup!x"),
        ('DB_PASSWORD="c0rrect-horse"', "c0rrect-horse"),
        ("Пароль: zima2026dom", "zima2026dom"),
        (f"Authorization: Bearer {BODY}", BODY),
        (f"api.telegram.org/bot7012345678:AA{BODY[:33]}", BODY[:33]),
    ],
)
def test_a_password_is_told_by_its_place(text, secret):
    assert secret not in redact(text)
    assert find_secrets(redact(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "Commit 9fceb02d0ae598e95dc970b74767f19372d61af8, run 550e8400-e29b-41d4-a716-446655440000",
        "The password is stored in the vault. Token: expired. The secret is 24-hour proofing.",
        "See task-2026-03-15-move-the-database-to-postgres and sk-learn-pipeline-for-the-demo",
        "api_key = $OPENAI_KEY_2, max_tokens: 128000, at 2026-03-15T14:30:00Z",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert (find_secrets(text), redact(text)) == ([], text)


@given(st.integers(0, 4_000), st.sampled_from(sorted(SECRETS)), st.text(max_size=20))
def test_a_secret_is_found_wherever_it_stands(offset, secret, tail):
    clean = redact(f"{('word ' * 800)[:offset]} {secret} {tail}")
    assert secret[-12:] not in clean
    assert redact(clean) == clean


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("The keypad at the studio, since they changed it again, is 48213", True),
        ("We put the deeds in the safe behind the mirror and set it to 551907", True),
        ("I bought a padlock in 2024", False),
        ("The safe cost £1200", False),
        ("To be on the safe side I ordered 5000 screws", False),
    ],
)
def test_a_code_is_told_though_words_stand_between_it_and_its_lock(text, is_secret):
    assert holds_secret(text) is is_secret
