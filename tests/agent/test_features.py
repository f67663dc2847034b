"""A package from outside adds a whole feature with one entry point."""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest
from helpers import ROOT
from scripted import Say

from everthread.agent import Agent, EverthreadError

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1]
PLANTS = f"""{EXAMPLE}

from datetime import date, datetime

from sqlalchemy import Date, DateTime

from everthread.features.feature import Check, Confirmation, Periodic

waterings.append_column(Column("day", Date, default=date.today))
waterings.append_column(Column("at", DateTime, default=datetime.now))


class MorePlants(Plants):
    looks = erasures = 0

    def litres(self):
        with self.memory.record.read() as db:
            return list(db.scalars(select(waterings.c.litres)))

    def look(self):
        self.looks += 1

    def periodic(self):
        return [Periodic(self.look, 0.05)]

    def confirmations(self):
        return [Confirmation("7", "Repot the fern?", "")]

    def resolve(self, key, accept):
        return key + str(accept)

    def after_erase(self):
        self.erasures += 1

    @staticmethod
    def health_checks(home, settings):
        return [Check("plants", "ok", "all are alive")]
"""

PROGRAM = """
import json, sys, time
from everthread.agent import Agent

with Agent.open() as agent:
    plants = agent.features["plants"]
    agent.ask("Water them")
    while plants.looks < 2 or len(agent.threads.history("main")) < 3:
        time.sleep(0.05)
    agent.forget(agent.preview_forgetting(agent.memory.remember("I own a cactus").id))
    assert "owner" in [each.channel for each in agent.threads.history("main")]
    (asked,) = agent.confirmations()
    seen = [plants.litres(), plants.erasures, agent.resolve(asked.key, True)]
    agent.transfer.export(sys.argv[1])
with Agent.open(sys.argv[2]) as restored:
    restored.memory.import_file(sys.argv[1])
    print(json.dumps([*seen, restored.features["plants"].litres()]))
"""


@pytest.fixture
def install(tmp_path):
    """Installs a package as pip would, and gives a way to run Python beside it."""

    def install(entry_point):
        (info := tmp_path / "site" / "plants-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plants\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[everthread.features]\n{entry_point}\n")
        (info.parent / "plants.py").write_text(PLANTS)

        def run(program, *arguments):
            return subprocess.run(
                [sys.executable, "-P", "-c", textwrap.dedent(program), *map(str, arguments)],
                env={**os.environ, "PYTHONPATH": str(info.parent)},
                capture_output=True,
                text=True,
                timeout=180,
            )

        return run

    return install


COMMAND = "from everthread.cli.main import main; main()"


@pytest.mark.slow
def test_an_installed_feature_has_its_table_tool_job_prompt_and_checks(
    install, model, cli, tmp_path
):
    run = install("plants = plants:MorePlants")
    model.will(Say(calls=[("plants_water", {"litres": 3})]))

    done = run(PROGRAM, tmp_path / "export", tmp_path / "second")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[3], 1, "7True", [3]]
    assert "The plants have had 0 litres." in model.asked()[0]["messages"][0]["content"]
    assert "all are alive" in run(COMMAND, "doctor").stdout
    # This process does not have the feature.
    assert "Left out the table waterings" in cli("export", tmp_path / "without").out
    with Agent.open(tmp_path / "third") as new, pytest.raises(EverthreadError, match="waterings"):
        new.memory.import_file(tmp_path / "export")


@pytest.mark.parametrize(
    ("entry_point", "complaint"),
    [("plants = plants:waterings", "no subclass of Feature"), ("shelf = plants:Plants", "'shelf'")],
)
def test_an_installed_feature_that_cannot_work_is_named(install, entry_point, complaint):
    done = install(entry_point)(COMMAND, "threads")

    assert done.returncode == 1
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
