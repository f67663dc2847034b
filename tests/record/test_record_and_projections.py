"""Whatever is done in whatever order, the indexes say what the record says."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from everthread.agent import Agent
from everthread.memory.health import check_storage
from everthread.memory.index.keywords import IndexedSearch
from everthread.record import turns
from everthread.record.turns import Opening, Retry, from_owner

PICK = st.integers(0, 50)


def test_the_record_and_its_projections_agree(memory, tmp_path):
    embedder = memory.search.embedder

    class Life(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = Path(tempfile.mkdtemp(dir=tmp_path))
            self.open()
            self.memory.threads.create("main")
            self.threads, self.words, self.erased = {"main": []}, {}, set()

        def open(self):
            self.agent = Agent.open(self.folder, background=False)
            self.memory = self.agent.memory
            self.memory.indexer._embedder = embedder  # Loaded once for all examples.

        def teardown(self):
            self.memory.indexer.catch_up()
            assert [
                c for c in check_storage(self.agent.home, embedder.space) if c.status == "fault"
            ] == []
            nearest = self.memory.indexer.semantic.nearest(embedder.embed(["word"])[0], 100)
            assert nearest == self.living()
            self.agent.close()

        def thread(self, pick):
            return sorted(self.threads)[pick % len(self.threads)]

        def living(self):
            return {key for branch in self.threads.values() for key in branch} - self.erased

        def store(self, name, retry=None):
            word = f"word{len(self.words)}x"
            opening = Opening(from_owner(word), retry=retry, status="done")
            run = turns.open_run(self.memory.record, self.memory.threads.get(name).id, opening)
            self.words[run.id] = word
            self.threads[name].append(run.id)

        @rule(pick=PICK, times=st.integers(1, 3))
        def say(self, pick, times):
            for _ in range(times):
                self.store(self.thread(pick))

        @rule(pick=PICK, place=PICK)
        def retry(self, pick, place):
            branch = self.threads[name := self.thread(pick)]
            if branch and (key := branch[place % len(branch)]) not in self.erased:
                del branch[branch.index(key) :]
                self.store(name, Retry(key))

        @rule(pick=PICK)
        def fork(self, pick):
            name, new = self.thread(pick), f"fork{len(self.words)}-{len(self.threads)}"
            if new not in self.threads:
                self.agent.threads.fork(name, new)
                self.threads[new] = [*self.threads[name]]

        @precondition(lambda self: len(self.threads) > 1)
        @rule(pick=PICK)
        def delete(self, pick):
            self.agent.threads.delete(name := self.thread(pick))
            del self.threads[name]

        @precondition(lambda self: self.living())
        @rule(pick=PICK)
        def forget(self, pick):
            key = sorted(self.living())[pick % len(self.living())]
            self.agent.forget(self.agent.preview_forgetting(str(key)))
            self.erased.add(key)

        @rule(anew=st.booleans())
        def index(self, anew):
            (self.memory.indexer.rebuild if anew else self.memory.indexer.catch_up)()

        @rule(damage=st.sampled_from(["none", "cut", "gone"]))
        def restart(self, damage):
            self.agent.close()
            for path in self.folder.glob("chroma/*/*") if damage == "cut" else ():
                path.write_bytes(path.read_bytes()[:10])
            if damage == "gone":
                shutil.rmtree(self.folder / "chroma", ignore_errors=True)
            self.open()

        @invariant()
        def histories_and_keywords_hold_what_lives(self):
            for name, branch in self.threads.items():
                shown = [int(each.id) for each in self.agent.threads.history(name, 500)]
                assert shown == [key for key in branch if key not in self.erased]
            found = IndexedSearch(self.memory.record).search([*self.words.values()])
            assert {key for key, _ in found} == self.living()

    run_state_machine_as_test(Life, settings=settings(max_examples=8, stateful_step_count=20))
