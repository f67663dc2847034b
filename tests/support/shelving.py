"""Episodes to put on a shelf, and the real git to read it with."""

import os
import shutil
import subprocess

from helpers import missing

HEATING = {
    "title": "Choosing a heat pump",
    "digest": "We compared three heat pumps and ordered the Daikin Altherma for the cottage.",
    "rejected": "The Vaillant, because its fan would stand under the bedroom window.",
}


def episode(title="Moving the database", digest="We moved it to PostgreSQL.", front="", **more):
    sections = {
        "digest": digest,
        **dict.fromkeys(("done", "decided", "rejected", "errors", "open"), "Nothing."),
        **more,
    }
    body = "".join(
        f"\n## {name.capitalize()}\n\n{text}\n"
        for name, text in sections.items()
        if text is not None
    )
    return f"---\n{front}\n---\n\n" * bool(front) + f"# {title}\n{body}"


def shelve(agent, shelf="shared", **fields):
    return agent.shelf.add(agent.shelf.checked(episode(**fields), shelf))


def git(folder, *arguments):
    if not shutil.which("git"):
        missing("Install git to run the shelf's tests.")
    who = ["-c", "user.name=Owner", "-c", "user.email=owner@localhost"]
    alone = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", "-C", str(folder), *who, *map(str, arguments)], capture_output=True, env=alone
    )
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout.decode(errors="replace")


def every_object(folder):
    """Reachable or not, in lower case."""
    return git(folder, "cat-file", "--batch-all-objects", "--batch").lower()
