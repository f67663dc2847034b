import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.config.errors import InputError
from everthread.tools.sandbox import workspace as searching
from everthread.tools.sandbox.tools import FileTools
from everthread.tools.sandbox.workspace import TEXT_BYTES, Workspace, copy_folder


@pytest.fixture
def root(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("decoy")
    root = tmp_path / "workspace"
    (root / "sub").mkdir(parents=True)
    (root / "sub/note").write_text("inside")
    (root / "out").symlink_to(tmp_path / "private")
    (root / "key").symlink_to("../private/key")
    (root / "dangling").symlink_to(tmp_path / "private/new")
    (root / "loop").symlink_to("loop")
    (root / "in").symlink_to("sub")
    os.mkfifo(root / "pipe")
    return root


@pytest.fixture
def tools(root, tmp_path):
    return FileTools(Workspace(root), tmp_path / "sent", lambda path: "")


STEPS = ["..", ".", "", "out", "key", "dangling", "loop", "in", "sub", "pipe", "private", "\0"]


@given(st.sampled_from(["", "/", "/workspace/"]), st.lists(st.sampled_from(STEPS), max_size=5))
def test_no_path_reads_writes_or_deletes_outside(root, tmp_path, start, steps):
    workspace, path = Workspace(root), start + "/".join(steps)
    for act in (workspace.read, lambda path: workspace.write(path, "changed"), workspace.delete):
        try:
            assert act(path) != "decoy"
        except InputError as error:
            assert str(tmp_path) not in str(error)
    assert {each.name for each in tmp_path.iterdir()} == {"private", "workspace"}
    assert {p.name: p.read_text() for p in (tmp_path / "private").iterdir()} == {"key": "decoy"}


@pytest.mark.parametrize("path", ["../private/key", "key", "out/key", "dangling", "/etc/decoy"])
def test_a_way_out_is_named_as_one(root, path):
    with pytest.raises(InputError, match="leads out of /workspace"):
        Workspace(root).write(path, "x")


def test_a_link_swapped_in_after_the_check_is_not_followed(root, monkeypatch):
    checked = Workspace._parts

    def then_swap(self, path):
        parts = checked(self, path)
        (root / "sub").rename(root / "was")
        (root / "sub").symlink_to("../private")
        return parts

    monkeypatch.setattr(Workspace, "_parts", then_swap)
    with pytest.raises(InputError):
        Workspace(root).read("sub/key")


def test_links_within_work_and_a_pipe_does_not_block(root):
    assert Workspace(root).read("/workspace/in/note") == "inside"
    with pytest.raises(InputError, match="not a file"):
        Workspace(root).read("pipe")


def test_searches_list_only_real_files(tools):
    assert tools.file_glob(None) == "sub/note (6 bytes)"
    assert tools.file_grep(None, "decoy|ins") == "sub/note:1: inside"
    assert tools.file_glob(None, "out/*") == tools.file_glob(None, "../**") == "[Nothing matches.]"


@pytest.mark.parametrize(
    ("glob", "count"),
    [("*.py", 2), ("a/*.py", 1), ("a/**/*.py", 2), ("*.{py,md}", 3), ("[xy].*", 2)],
)
def test_globs(tools, glob, count):
    for path in ("a/x.py", "a/b/y.py", "z.md", ".git/h.py"):
        tools.file_write(None, path, "")
    assert tools.file_glob(None, glob).count("bytes") == count


def test_no_pattern_holds_up_the_host(tools, monkeypatch):
    monkeypatch.setattr(searching, "SEARCH_SECONDS", 0.2)
    tools.file_write(None, "slow", "a" * 60 + "!")
    for pattern, why in [("^(a|aa)+$", "too long"), ("(a{999}){999}", "complex"), ("(", "valid")]:
        with pytest.raises(InputError, match=why):
            tools.file_grep(None, pattern)


def test_an_edit_is_a_diff_and_keeps_line_ends_and_mode(tools, root):
    (root / "run").write_bytes("один\r\ntwo\r\ntwo!\r\n".encode())
    (root / "run").chmod(0o755)
    for old, why in [("two", "2 times"), ("three", "does not hold"), ("", "does not hold")]:
        with pytest.raises(InputError, match=why):
            tools.file_edit(None, "run", old, "x")
    diff = tools.file_edit(None, "run", "один\ntwo", "один\n2")
    assert diff == "```diff\n--- a/run\n+++ b/run\n@@ -1,3 +1,3 @@\n один\n-two\n+2\n two!\n```"
    assert (root / "run").read_bytes() == "один\r\n2\r\ntwo!\r\n".encode()
    assert os.access(root / "run", os.X_OK)


def test_a_long_file_is_read_in_parts_and_others_are_refused(tools, root):
    tools.file_write(None, "long", "".join(f"{number:099}\n" for number in range(1, 601)))
    assert tools.file_read(None, "long").endswith("500\n[Lines 1-500 of 600.]")
    assert tools.file_read(None, "long", 600) == f"{600:099}\n"
    for data, why in [("é".encode("utf-16"), "not UTF-8"), (b"x" * (TEXT_BYTES + 1), "larger")]:
        (root / "other").write_bytes(data)
        with pytest.raises(InputError, match=why):
            tools.file_read(None, "other")


def test_a_copy_follows_no_link_and_waits_on_no_pipe(root, tmp_path):
    copying = threading.Thread(target=copy_folder, args=(root, tmp_path / "copy"), daemon=True)
    copying.start()
    copying.join(60)
    assert (tmp_path / "copy/sub/note").read_text() == "inside"
    assert [(tmp_path / "copy" / name).is_symlink() for name in ("key", "out")] == [True, True]
    assert not (tmp_path / "copy/pipe").exists()
