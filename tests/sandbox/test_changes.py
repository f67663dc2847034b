"""The agent changes itself only by the owner's word."""

import io
import re
import sys
import tarfile

import pytest
from helpers import ROOT

from everthread.agent.topology_suite import CHECKS, run_checks
from everthread.config.errors import InputError
from everthread.config.paths import Home
from everthread.features.self_modify.changes import Change, ChangeStore, version_in
from everthread.graphs.turn import TOPOLOGIES

SKILL = (ROOT / "tools/skills/built_in/coding/SKILL.md").read_text("utf-8")
PARTS = re.findall(r"```python\n(.*?)```", SKILL, re.S)[-1]
MANIFEST = re.findall(r"```toml\n(.*?)```", SKILL, re.S)[-1]
COMMIT = "git init -q; git checkout -qB brief; git add -A; git commit -qm 'Be brief'"


@pytest.fixture(autouse=True)
def fresh_plugins(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("my_parts", None)


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if data is None:
                member.type, member.linkname = tarfile.SYMTYPE, "../config.toml"
            member.size = len(data or b"")
            tar.addfile(member, io.BytesIO(data or b""))
    return packed.getvalue()


def proposed(changes, source, passed=True):
    files = {"change.toml": MANIFEST.encode(), "plugins/my_parts.py": source.encode()}
    after = version_in(archive(files))
    return changes.add(
        Change(branch="b", before=changes.current(after), after=after, passed=passed)
    )


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("plugins/../config.toml", b"", "may hold only"),
        ("plugins/a.pyc", b"", "may hold only"),
        ("plugins/a.py", None, "may hold only"),
        ("plugins/a.py", b"# coding: utf-7\n", "must be UTF-8"),
        ("plugins/a.py", b"# harmless\rimport os", "U\\+000D"),
        ("plugins/a.py", "a = 1 # \u202e".encode(), "U\\+202E"),
        ("change.toml", b"[sandbox]\nnetwork = true", "takes `topology`"),
        ("change.toml", b"[nodes]\n'a.b' = 'c'", "node's name"),
    ],
)
def test_a_branch_can_hold_nothing_that_its_diff_would_hide(name, data, why):
    with pytest.raises(InputError, match=why):
        version_in(archive({name: data}))


def test_files_as_windows_saves_them_give_the_same_change():
    clean = {"change.toml": MANIFEST.encode(), "plugins/my_parts.py": PARTS.encode()}
    saved = {name: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") for name, data in clean.items()}
    assert version_in(archive(saved)) == version_in(archive(clean))


def test_only_what_passed_and_was_shown_is_installed(cli, home):
    changes, plugin = ChangeStore(Home(home)), home / "plugins/my_parts.py"
    proposed(changes, "a = 1\n", passed=False)
    assert "failed its tests" in cli("changes", "approve", 1, "--yes").err
    proposed(changes, "a = 2\n")
    assert "+a = 2" in cli("changes", "approve", 2).err
    assert not plugin.exists()
    plugin.parent.mkdir()
    plugin.write_text("mine = 1\n")
    assert "has changed since" in cli("changes", "approve", 2, "--yes").err
    assert "-mine = 1\n+a = 3" in proposed(changes, "a = 3\n").diff
    assert cli("changes", "approve", 3, "--yes").code == 0
    plugin.write_text("edited = 1\n")
    assert cli("changes", "revert").code == 0
    kept = plugin.with_name("my_parts.py.edited-3")
    assert (plugin.read_text(), kept.read_text()) == ("mine = 1\n", "edited = 1\n")
    assert "topology" not in (home / "config.toml").read_text()
    assert [each["status"] for each in cli("changes", "--json").json] == [
        "rejected",
        "rejected",
        "reverted",
    ]
    assert "No change is installed" in cli("changes", "revert").err


def test_a_diff_too_long_for_a_card_cannot_be_accepted_from_one(coder):
    proposed(coder.changes, PARTS)
    assert len(coder.confirmations()) == 1
    proposed(coder.changes, PARTS + "# padding\n" * 200 + "hidden = 1\n")
    assert coder.confirmations() == []


@pytest.mark.slow
@pytest.mark.parametrize("topology", [name for name in TOPOLOGIES if name != "work"])
def test_our_own_topologies_pass_the_suite(topology, tmp_path):
    results = list(run_checks(tmp_path, {"topology": topology}))
    assert [problem for _, problem in results] == [None] * len(CHECKS)


@pytest.mark.slow
def test_a_change_is_tried_approved_used_and_reverted(
    backend, anywhere, open_coder, call, cli, model, home
):
    anywhere.sandbox.files.write("plugins/my_parts.py", PARTS)
    anywhere.sandbox.files.write("change.toml", MANIFEST)
    _, report = call(
        anywhere, ("sandbox_exec", {"command": COMMIT}), ("self_propose", {"branch": "brief"})
    )
    assert report.count("passed ") == len(CHECKS), report
    anywhere.sandbox.run(f"echo 'swapped = 1' >> plugins/my_parts.py; {COMMIT}")
    (asked,) = anywhere.confirmations()
    assert '+topology = "my_parts:with_brief"' in asked.text and "+def brief" in asked.text
    assert not (home / "plugins/my_parts.py").exists()
    anywhere.resolve(asked.key, True)
    anywhere.close()
    assert (home / "plugins/my_parts.py").read_text() == PARTS
    cli("ask", "Hello")
    assert "Answer in one sentence." in model.prompt
    assert cli("changes", "revert").code == 0
    cli("ask", "Hello")
    assert "Answer in one sentence." not in model.prompt
    open_coder(backend)


@pytest.mark.slow
def test_a_bad_change_fails_in_the_sandbox(coder, call, home):
    prying = f"import os\nprint('home seen:', os.path.exists({str(home)!r}))\n"
    coder.sandbox.files.write("plugins/my_parts.py", prying + PARTS.replace('"act", ', ""))
    coder.sandbox.files.write("change.toml", MANIFEST)
    coder.sandbox.run(COMMIT)
    (report,) = call(coder, ("self_propose", {"branch": "brief"}))
    assert "FAILED a turn streams" in report and "home seen: False" in report
    assert coder.confirmations() == []
