from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from night_purposes import judges, proposes
from scripted import text_of

from everthread.memory.facts.policy import Proposal
from everthread.record.items import load_item
from everthread.record.storing import Draft, store


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


@pytest.fixture
def learn(agent):
    """Stores a fact with the message that it came from, each a day after the last."""
    days = count()

    def run(text, said=None, origin="owner", audience="private"):
        when = datetime(2024, 3, 1, tzinfo=UTC) + timedelta(next(days))
        thread = agent.memory.threads.ensure("notes")
        source = Draft("document", said or text, origin, when, thread_id=thread.id)
        source.audience = audience
        with agent.memory.record.write() as db:
            source = load_item(db, store(db, [source])[0])
        return agent.memory.publish(agent.memory.facts.add(Proposal(text, origin, when, source))).id

    return run


@pytest.fixture
def night(agent, model):
    """Runs consolidation on these proposals, and returns its run.

    `others` are proposed on other people's facts. The review says yes, but for the words given.
    """

    def run(*proposals, others=(), mended=(), **verdicts):
        def answer(request):
            if "were refused" in text_of(request):
                return proposes(*mended)(request)
            made = proposals if "Profile, with" in text_of(request) else others
            return proposes(*made)(request)

        model.default |= {"consolidate": answer, "night_review": judges(**verdicts)}
        (done,) = agent.night.run()
        return done

    return run
