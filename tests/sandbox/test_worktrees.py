"""A coding task in a worktree of its own, with a review before the merge."""

import pytest
from scripted import Refuse, text_of
from toolkit import attended, call, offered, results

pytestmark = pytest.mark.slow

TREE = ".worktrees/everthread-1"
START, MERGE = call("worktree_start"), call("worktree_merge", summary="Greet in French")
EDIT = call("file_write", path=f"{TREE}/hello.txt", text="bonjour\n")
END = call("task_control", status="blocked", summary="That is all.")


def shell(command):
    return call("sandbox_exec", command=command)


def work(agent, model, *steps):
    """The results of the task's own calls."""
    model.will(*steps, END)
    return results(agent.stream(attended("Greet people in French", topology="work")))[:-1]


def run(agent, command):
    result = agent.sandbox.run(command)
    assert result.ok, result.text
    return result.text


def begin(agent):
    run(agent, "git init -qb main; echo hello > hello.txt; git add hello.txt; git commit -qm First")


def test_work_is_apart_until_a_reviewer_who_can_only_read_approves(anywhere, model):
    begin(anywhere)
    reviews = []

    def reviewer(verdict):
        return lambda request: reviews.append(request) or verdict

    rejection = reviewer("I would APPROVE, but it lacks an accent.\nREJECT")
    *_, said, unclear = work(anywhere, model, START, EDIT, MERGE, rejection, MERGE, "Looks fine?")
    assert "lacks an accent" in said and "did not approve" in unclear
    assert run(anywhere, "cat hello.txt; git show everthread-1:hello.txt").split() == [
        "hello",
        "bonjour",
    ]
    assert "Greet people in French" in text_of(reviews[0]) and "+bonjour" in text_of(reviews[0])
    tools = {each["function"]["name"] for each in reviews[0]["tools"]}
    assert tools == {"file_read", "file_grep", "file_glob", "memory_read"}

    assert "Merged into main" in work(anywhere, model, START, MERGE, "Good.\n\n**APPROVE**")[-1]
    state = "cat hello.txt; git branch --format='%(refname:short)'; ls .worktrees"
    assert run(anywhere, state).split() == ["bonjour", "main"]
    anywhere.ask("Hello")
    assert "worktree_start" not in offered(model)


def test_a_conflict_is_left_in_the_worktree_until_it_is_resolved(coder, model):
    begin(coder)
    theirs = shell("echo hallo > hello.txt; git commit -qam German")
    unresolved = shell(f"cd {TREE}; git add hello.txt")
    *_, first, _, second = work(coder, model, START, EDIT, theirs, MERGE, unresolved, MERGE)
    assert all("resolve the conflicts" in each and "hello.txt" in each for each in (first, second))
    assert run(coder, "cat hello.txt; git show everthread-1:hello.txt").split() == [
        "hallo",
        "bonjour",
    ]

    resolved = shell(f"cd {TREE}; echo hallo bonjour > hello.txt; git add hello.txt")
    assert "Merged" in work(coder, model, resolved, MERGE, "APPROVE")[-1]
    assert run(coder, "cat hello.txt") == "hallo bonjour"


def test_uncommitted_work_ignored_files_and_a_failed_review_lose_nothing(coder, model):
    begin(coder)
    run(coder, "echo mine > hello.txt")
    ignored = shell(f"cd {TREE}; echo data.db > .gitignore; echo rows > data.db")
    *_, failed, kept = work(
        coder, model, START, EDIT, ignored, MERGE, Refuse(401), MERGE, "APPROVE"
    )
    assert failed.startswith("Error") and "kept on everthread-1" in kept
    assert run(coder, "cat hello.txt") == "mine"

    run(coder, "git checkout -q hello.txt; git checkout -qb other")
    assert "stays" in work(coder, model, MERGE, "APPROVE")[-1]
    state = f"cat hello.txt {TREE}/data.db; git show main:hello.txt"
    assert run(coder, state).split() == ["hello", "rows", "bonjour"]


def test_only_the_reviewed_commit_is_merged_in_a_workspace_with_no_history(coder, model):
    def approve_while_it_changes(_):
        run(coder, f"cd {TREE}; echo late > late.txt; git add late.txt; git commit -qm Late")
        return "APPROVE"

    missing = call("worktree_start", repository="$(touch made) nowhere")
    steps = (MERGE, missing, START, MERGE, EDIT, MERGE, approve_while_it_changes)
    early, wrong, _, empty, _, merged = work(coder, model, *steps)
    assert "no worktree" in early and "nowhere" in wrong and "Nothing has changed" in empty
    assert "stays" in merged and run(coder, "git ls-files; ls made* || true").startswith(
        "hello.txt\nls:"
    )


def test_a_background_task_merges_into_a_repository_in_a_folder(coder, model):
    run(coder, "git init -qb trunk app; cd app; git commit -q --allow-empty -m First")

    def edit(request):
        folder = request["messages"][-1]["content"].partition("Work in ")[2].partition(",")[0]
        return call("file_write", path=f"{folder}/a.py", text="print(1)\n")

    model.will(call("task_start", task="Add a.py"), "Started.")
    coder.ask("Please begin")
    model.will(call("worktree_start", repository="app"), edit, START, MERGE, "APPROVE", END)
    coder.work()
    assert "another repository" in model.prompt
    assert run(coder, "cd app; git ls-tree --name-only trunk; python3 a.py").split() == [
        "a.py",
        "1",
    ]
