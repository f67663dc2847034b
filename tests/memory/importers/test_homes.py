import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import chat_exports
import pytest
import zstandard
from chat_exports import OPENCLAW_STORE, openclaw_events
from exports import UNIX, write, zipped
from helpers import files_holding

from everthread.config.errors import InputError
from everthread.tools.skills.skills import Skills

KEY = "sk-very-private"
SKILL = "---\nname: hive-log\ndescription: Log an inspection\n---\nAsk which hive."
CONTEXT = 'Conversation info: ⟦openclaw:ctx⟧\n```json\n{"sender": {"name": "Bo"}}\n```\n\n'


def openclaw_home():
    main = openclaw_events(
        "s1",
        f"{CONTEXT}[Fri 2024-03-15 14:30 UTC] I keep two hives",
        {"role": "toolResult", "content": "Output"},
        {"role": "assistant", "content": [{"type": "text", "text": "[[reply_to_current]] Noted"}]},
        "[OpenClaw heartbeat poll]",
        {"role": "assistant", "content": "HEARTBEAT_OK"},
    )
    cold = openclaw_events("s3", "Long ago")
    rows = [{"kind": "event", "row": {"event_json": json.dumps(each)}} for each in cold]
    store = chat_exports.openclaw_store(
        {
            "agent:main:main": main,
            "agent:main:telegram:group:5": openclaw_events("s2", f"{CONTEXT}I am a surgeon"),
            "agent:main:old": cold[:1],
        },
        auth_profile_store=[{"store_json": KEY}],
        session_transcript_cold_archives=[
            {"session_id": "s3", "archive_name": "a.jsonl.zst", "archive_blob": None}
        ],
    )
    return {
        OPENCLAW_STORE: store,
        "agents/main/sessions/cold/a.jsonl.zst": zstandard.compress(
            chat_exports.lines(*rows).encode()
        ),
        "agents/main/sessions/s1.jsonl": chat_exports.lines(*main),
        "agents/main/agent/auth-profiles.json": {"key": KEY},
        "openclaw.json": {"token": KEY},
        "credentials/telegram.txt": KEY,
        "workspace/SOUL.md": "Be dry and exact.",
        "workspace/MEMORY.md": "- Max is allergic to walnuts.",
        "workspace/secrets.md": KEY,
        "workspace/skills/hive-log/SKILL.md": SKILL,
        "workspace/skills/hive-log/scripts/log.py": "print()",
        "workspace/skills/hive-log/token.json": KEY,
        "workspace/skills/hive-log/.env": KEY,
    }


def hermes_home():
    store = chat_exports.hermes_store(
        {"content": "I keep two hives", "active": 0, "compacted": 1},
        {"content": "Taken back", "active": 0},
        {"content": "[CONTEXT COMPACTION — REFERENCE ONLY] Bees", "timestamp": UNIX + 99},
        {"content": "I keep two hives", "timestamp": UNIX + 99},
        {"content": '\0json:[{"type": "text", "text": "Noted"}]', "role": "assistant"},
        {"content": "[Bo] I am a surgeon", "session_id": "s2"},
        {"content": "Long ago", "session_id": "s3"},
        sessions=[{"id": "s2", "chat_type": "group"}, {"id": "s3"}],
    )
    bundled = hashlib.md5(f"SKILL.md{SKILL}".encode(), usedforsecurity=False).hexdigest()
    return {
        "state.db": store,
        "sessions/request_dump_1.json": {"messages": [{"role": "user", "content": KEY}]},
        **dict.fromkeys([".env", "auth.json", "config.yaml"], KEY),
        "SOUL.md": "Be dry and exact.",
        "memories/USER.md": "Max is allergic to walnuts.\n§\nMax keeps bees.",
        "skills/.bundled_manifest": f"arxiv:{bundled}",
        "skills/research/arxiv/SKILL.md": SKILL,
        "skills/farm/hive-log/SKILL.md": SKILL,
        "skills/farm/hive-log/scripts/log.py": "print()",
    }


HOMES = {"openclaw": openclaw_home, "hermes": hermes_home}


@pytest.mark.parametrize("program", HOMES)
def test_one_command_brings_a_whole_home_and_opens_none_of_its_keys(
    memory, stored, tmp_path, monkeypatch, program
):
    root, opened, really_open = tmp_path / f".{program}", [], Path.open
    files = [write(root / name, content) for name, content in HOMES[program]().items()]
    secret = {x for x in files if KEY.encode() in x.read_bytes() and x.suffix != ".sqlite"}
    before = set(root.rglob("*"))
    monkeypatch.setattr(
        Path, "open", lambda x, *a, **k: opened.append(x) or really_open(x, *a, **k)
    )
    reports = memory.import_files([root], wait=False)
    assert root / "workspace/MEMORY.md" in opened or root / "memories/USER.md" in opened
    assert secret.isdisjoint(opened) and set(root.rglob("*")) == before
    assert files_holding(memory.home.root, KEY) == []
    assert sorted(stored().values()) == [
        [("Bo", "other", "I am a surgeon")],
        [("user", "owner", "I keep two hives"), ("assistant", "agent", "Noted")],
        [("user", "owner", "Long ago")],
    ]
    assert "walnuts" in memory.recall("allergic", limit=1)[0].text
    assert memory.personalities.get(program).body == "Be dry and exact."
    skills = Skills(memory.home.skills).all()
    assert skills["hive-log"].file("scripts/log.py") == "print()" and "arxiv" not in skills
    assert "settings, keys and other files of the home" in str(reports[0])
    memory.personalities.save(program, "Be kind.")
    assert not any(each.imported for each in memory.import_files([root], wait=False))
    assert memory.personalities.get(program).body == "Be kind."


def test_a_home_in_an_archive_instructs_the_agent_only_with_trust(memory, stored, tmp_path):
    path = zipped(tmp_path / "home.zip", {f".hermes/{k}": v for k, v in hermes_home().items()})
    report = memory.import_files([path], wait=False)[-1]
    assert len(stored()) == 3 and "--trust" in str(report) and "hive-log" in str(report)
    assert "hive-log" not in Skills(memory.home.skills).all()
    assert "hermes" not in memory.personalities.all()
    memory.import_files([path], trust=True, wait=False)
    assert "hive-log" in Skills(memory.home.skills).all()


def test_what_a_running_program_has_only_logged_is_read(bring, tmp_path):
    path = write(tmp_path / ".hermes" / "state.db", chat_exports.hermes_store({"content": "One"}))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("INSERT INTO messages (session_id, role, content) VALUES ('s1', 'user', 'Two')")
        assert bring(path.parent).imported == 2


def test_a_damaged_store_is_named_and_the_memory_still_goes_in(bring, tmp_path):
    write(tmp_path / "h" / "state.db", chat_exports.hermes_store({"content": "One"})[:5000])
    write(tmp_path / "h" / "memories" / "USER.md", "Max keeps bees.")
    report = bring(tmp_path / "h")
    assert report.imported == 1 and "Left out state.db: cannot be read" in str(report)


def test_a_transcript_that_unpacks_past_the_limit_is_refused(bring, tmp_path):
    packed = zstandard.compress(chat_exports.lines({"note": "x" * 10**6}).encode() * 12)
    write(tmp_path / "o" / "agents/main/sessions/s.jsonl.zst", packed)
    with pytest.raises(InputError, match="300 times its size"):
        bring(tmp_path / "o")
