import shutil
import sys
from pathlib import Path

from helpers import ROOT, answers, eventually, free_port, running
from langgraph_sdk import get_sync_client


def test_langgraph_dev_runs_turns_on_a_scratch_home(model, home, tmp_path, monkeypatch):
    monkeypatch.delenv("EVERTHREAD_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    monkeypatch.setenv("LANGGRAPH_CLI_NO_ANALYTICS", "1")
    shutil.copy(ROOT / "langgraph.json", tmp_path)
    port = free_port()
    command = [
        Path(sys.executable).with_name("langgraph"),
        "dev",
        "--no-browser",
        "--no-reload",
        "--port",
        port,
    ]
    with running(command, tmp_path):
        eventually(lambda: answers(f"http://127.0.0.1:{port}/ok"), 180)
        client = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)
        for text in ("My locker code is 4417", "What is my locker code?"):
            thread = client.threads.create()["thread_id"]
            state = client.runs.wait(thread, "everthread", input={"messages": [("user", text)]})
            assert state["messages"][-1]["content"] == "Noted."
        assistant = client.assistants.search()[0]["assistant_id"]
        nodes = [node["id"] for node in client.assistants.get_graph(assistant, xray=True)["nodes"]]
    assert "Owner: My locker code is 4417" in model.prompt
    assert {"turn:recall:semantic", "turn:compress", "turn:act:model"} <= set(nodes)
    assert not list(home.rglob("record.db"))
