"""What tests of the tool policy share."""

from scripted import Say

from everthread.agent import Incoming, Terms, ToolReturned


def attended(text, **terms):
    return Incoming(text, terms=Terms(attended=True, **terms))


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def results(events):
    return [event.result for event in events if isinstance(event, ToolReturned)]


def offered(model):
    return {tool["function"]["name"] for tool in model.asked()[-1].get("tools", ())}


def with_mail(agent):
    """Gives the agent an outward tool, and returns the list of what it sends."""
    sent = []

    def send_mail(to: str, text: str = "") -> str:
        """Send an email."""
        sent.append((to, text))
        return "Sent."

    agent.add_tool(send_mail, "outward")
    return sent
