import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import COMMAND, ROOT, eventually
from model_hub import NAME, ModelHub
from socks_proxy import SocksProxy

from everthread.config.errors import ModelError
from everthread.models.download import cached_folder, downloads, model_folder


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ModelHub() as server:
        template = f"{server.url}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        yield server


def test_a_download_counts_only_the_files_that_it_needs_and_draws_nothing_itself(hub, capfd):
    with ThreadPoolExecutor() as pool:
        folders = [pool.submit(model_folder, NAME) for _ in range(2)]
        try:
            eventually(lambda: (progress := downloads.progress()) and progress.done > 10**7)
            assert re.fullmatch(r"\d\d of 42 MB", downloads.progress().amount)
        finally:
            hub.go_on.set()
    assert {each.result() for each in folders} == {cached_folder(NAME)}
    assert downloads.progress() is None and "%|" not in capfd.readouterr().err


def test_a_model_that_is_not_there_is_one_line_and_leaves_no_bar(hub):
    with pytest.raises(ModelError, match="acme/absent could not be downloaded"):
        model_folder("acme/absent")
    assert downloads.progress() is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
@pytest.mark.parametrize(
    "arguments",
    [
        ["remember", "The key is with Marta"],
        pytest.param(["ask", "Hi"], marks=pytest.mark.slow),
        pytest.param(["import", str(ROOT / "cli/example.jsonl")], marks=pytest.mark.slow),
    ],
)
def test_the_terminal_shows_one_bar_for_a_download_through_a_socks_proxy(
    hub, tmp_path, monkeypatch, configure, arguments
):
    import pexpect

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("127.0.0.1", "hub.test"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("EVERTHREAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("EVERTHREAD_LOCAL_MODEL__NAME", NAME)
    configure(recall__embedder=NAME, recall__effort="fast")
    with (
        SocksProxy(monkeypatch) as proxy,
        pexpect.spawn(COMMAND[0], [*COMMAND[1:], *arguments], encoding="utf-8") as terminal,
    ):
        terminal.expect(r"Downloading tiny .*[12]\d of 42 MB", timeout=120)
        assert "%|" not in terminal.before + terminal.after
    assert set(proxy.asked) == {"hub.test"}


@pytest.mark.slow
def test_the_dashboard_shows_the_bar_on_any_tab_until_the_download_ends(hub, agent):
    from playwright.sync_api import expect
    from serving import browsing, open_view, serving

    with serving(agent) as served, browsing(served) as page, ThreadPoolExecutor() as pool:
        pool.submit(model_folder, NAME)
        try:
            bar = page.get_by_role("progressbar", name="Downloading tiny")
            expect(page.get_by_text(re.compile(r"[12]\d of 42 MB"))).to_be_visible()
            open_view(page, "memory/search")
            expect(bar).to_be_in_viewport()
        finally:
            hub.go_on.set()
        expect(bar).to_have_count(0)
