import pytest
from sandboxes import BACKENDS, options_for
from scripted import Say

from everthread.agent import ToolReturned


@pytest.fixture
def open_coder(model, open_agent):
    """Opens an agent on bubblewrap, or on the back end given."""
    opened = []

    def open_(backend="bubblewrap", **changes):
        opened.append(open_agent(**{**options_for(backend), **changes}))
        return opened[-1]

    yield open_
    for agent in opened[-1:]:
        if agent.settings.sandbox.backend == "podman":
            agent.sandbox.wait(agent.sandbox.runtime.reset())


@pytest.fixture
def coder(open_coder):
    return open_coder()


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def anywhere(backend, open_coder):
    return open_coder(backend)


@pytest.fixture
def call(model):
    """Has the model make these calls, one a round, and gives their results."""

    def call_(agent, *calls):
        model.will(*(Say(calls=[each]) for each in calls), "Done.")
        return [each.result for each in agent.stream("Go") if isinstance(each, ToolReturned)]

    return call_
