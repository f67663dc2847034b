import pytest
from scripted import Say, content_of
from websites import Site

from everthread.agent import Incoming, Terms


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def quick(model, open_agent):
    return lambda **changes: open_agent(recall__effort="fast", **changes)


@pytest.fixture
def use(model):
    """Has the model call one tool, which the owner allows if asked. Gives what the model saw."""

    def use_(agent, tool, /, **arguments):
        model.will(Say(calls=[(tool, arguments)]))
        said = f"Please do this: {' '.join(map(str, arguments.values()))}"
        use_.reply = agent.ask(Incoming(said, terms=Terms(attended=True)))
        use_.asked = agent.approvals.pending()
        for approval in use_.asked:
            use_.reply = agent.approvals.answer(approval.id, "once")
        results = [each for each in model.asked()[-1]["messages"] if each["role"] == "tool"]
        return content_of(results[-1])

    return use_


@pytest.fixture
def offered(model):
    def offered_(agent):
        agent.ask("Hello")
        return {tool["function"]["name"] for tool in model.asked()[-1]["tools"]}

    return offered_
