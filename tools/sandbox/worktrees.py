"""A task's own git worktree, and the review that its work passes before it is merged.

No step forces anything, so whatever stops a merge leaves the branch and the files as they are.
"""

import asyncio
import re
from functools import partial
from pathlib import Path

from ...config.errors import InputError
from ..tool import Risk, Tool, ToolContext
from .backend import WORKSPACE
from .repository import PLAIN_DIFF, Repository
from .tools import FAMILY

FOLDER = f"{WORKSPACE}/.worktrees"

_REVIEW = Path(__file__).with_name("review.md").read_text(encoding="utf-8")
_REVIEWER_TOOLS = ("file_read", "file_grep", "file_glob", "memory_read")
_DIFF_CHARS, _TASK_CHARS = 16_000, 4_000
_APPROVAL = re.compile(r"\W*(verdict\W+)?approved?\W*", re.IGNORECASE)

# Each script is given the branch's name first. Its upstream is the branch that it is merged into.
_COMMON = f"""
branch=$1; tree={FOLDER}/$1
fail() {{ echo "$*" >&2; exit 1; }}
git_folder() {{ (cd "$(git rev-parse --git-common-dir)" && pwd -P); }}
"""
_START = f"""
cd -- "$2"
if [ -e "$tree/.git" ]; then
    [ "$(git_folder)" = "$(cd "$tree" && git_folder)" ] \\
        || fail "$tree is a worktree of another repository. Merge that first."
else
    base=$(git symbolic-ref -q --short HEAD) || fail "$2 is not on a branch of a git repository."
    if ! git rev-parse -q --verify HEAD >/dev/null; then
        git update-ref HEAD "$(git commit-tree -m 'Begin' "$(git mktree </dev/null)")"
    fi
    mkdir -p {FOLDER} && echo '*' > {FOLDER}/.gitignore
    git rev-parse -q --verify "refs/heads/$branch" >/dev/null || git branch -q "$branch"
    git branch -q --set-upstream-to "$base" "$branch"
    # In case its folder was deleted. `prune` would also drop those that the sandbox cannot see.
    git worktree add -q --force "$tree" "$branch"
fi
cd "$tree"
git rev-parse --abbrev-ref "$branch@{{upstream}}"
"""
_ENTER = """
[ -e "$tree/.git" ] || fail "This task has no worktree. Call worktree_start first."
cd "$tree"
[ "$(git symbolic-ref -q HEAD)" = "refs/heads/$branch" ] || fail "Check out $branch in $tree first."
base=$(git rev-parse --symbolic-full-name '@{upstream}')
"""
# The base is merged in here, so that a conflict is the task's and the review sees the outcome.
_PREPARE = f"""
require_resolved() {{
    files=$(git diff --name-only --diff-filter=U)
    if [ -z "$files" ] && git rev-parse -q --verify MERGE_HEAD >/dev/null; then
        files=$(git diff --name-only -G'^<<<<<<< ' HEAD)
    fi
    [ -z "$files" ] || fail "Nothing is merged, since $base has changed too. In $tree, resolve" \\
        "the conflicts, git add the files, and call this again: $files"
}}
require_resolved
git add --all
if ! git diff --cached --quiet || git rev-parse -q --verify MERGE_HEAD >/dev/null; then
    git commit -q -m "$2" >&2
fi
git merge -q --no-edit --no-overwrite-ignore "$base" >/dev/null || {{ require_resolved; exit 1; }}
git diff {PLAIN_DIFF} --stat --patch "$base" HEAD -- > "$tree.diff"
[ -s "$tree.diff" ] || fail "Nothing has changed in $tree, so there is nothing to merge."
git rev-parse HEAD
cat "$tree.diff"
"""
_MERGE = """
git merge-base --is-ancestor "$base" "$2" || fail "Nothing is merged, since $base moved during" \\
    "the review. Call this again."
checkout=$(git for-each-ref --format='%(worktreepath)' "$base")
if [ -n "$checkout" ]; then
    git -C "$checkout" merge -q --ff-only --no-autostash --no-overwrite-ignore "$2" \\
        || fail "It passed the review, but is not merged. It is kept on $branch; tell the owner."
else
    git fetch -q . "$2:$base"
fi
echo "Merged into ${base#refs/heads/} as $(git rev-parse --short "$2")."
rm -f "$tree.diff"
left=$(git ls-files --others -x __pycache__ -x .pytest_cache; git status --porcelain)
if [ -z "$left" ] && [ "$(git rev-parse HEAD)" = "$2" ]; then
    common=$(git_folder); cd /
    git -C "$common" worktree remove "$tree" && git -C "$common" branch -q -d "$branch" || true
else
    echo "$tree stays, since it holds files or commits that were not merged."
fi
"""


class WorktreeTools:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._merging = asyncio.Lock()

    def tools(self, risk: Risk) -> list[Tool]:
        tool = partial(Tool.of, risk=risk, family=FAMILY, repeatable=True, offered_to="work")
        both = (self.worktree_start, self.worktree_merge)
        return [tool(each, category="git worktrees") for each in both]

    async def worktree_start(self, context: ToolContext, repository: str = ".") -> str:
        """Get a git worktree of your own, to change code in."""
        base = (await self._run(context, _START, repository)).strip()
        return (
            f"Work in {_folder_of(context)}, a branch of {base} without its uncommitted changes. "
            "When it is tested, call worktree_merge."
        )

    async def worktree_merge(self, context: ToolContext, summary: str) -> str:
        """Commit your worktree, have it reviewed, and merge it if it passes."""
        if not summary.strip():
            raise InputError("Say what the change does.")
        # One at a time, or tasks that end together would outdate each other's reviews.
        async with self._merging:
            prepared = await self._run(context, _ENTER + _PREPARE, summary)
            commit, _, diff = prepared.partition("\n")
            report = await self._review(context, summary, diff)
            if not _APPROVAL.fullmatch(report.strip().rpartition("\n")[2]):
                raise InputError(
                    "The reviewer did not approve, so nothing is merged. Your work is committed in "
                    f"{_folder_of(context)}. Put it right and call this again, or tell the owner."
                    f"\n{report}"
                )
            merged = await self._run(context, _ENTER + _MERGE, commit)
        return f"{merged}The reviewer wrote:\n{report}"

    async def _review(self, context: ToolContext, summary: str, diff: str) -> str:
        if len(diff) > _DIFF_CHARS:
            diff = f"{diff[:_DIFF_CHARS]}\n[Read the rest in that file.]"
        task = await asyncio.to_thread(lambda: context.taint.message.text or "")
        request = _REVIEW.format(
            folder=_folder_of(context), task=task[:_TASK_CHARS], summary=summary, diff=diff
        )
        tools = [name for name in _REVIEWER_TOOLS if context.host.offers(name)]
        return await context.host.subagent(request, context.run.terms.tier, tools)

    async def _run(self, context: ToolContext, script: str, argument: str) -> str:
        result = await self._repository.run(_COMMON + script, _branch_of(context), argument)
        return result.output.decode(errors="replace")


def _branch_of(context: ToolContext) -> str:
    """Named for the thread, so that a task which continues another finds its work."""
    return f"everthread-{context.run.thread_id}"


def _folder_of(context: ToolContext) -> str:
    return f"{FOLDER}/{_branch_of(context)}"
