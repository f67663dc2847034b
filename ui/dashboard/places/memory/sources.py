"""What was imported: chats and documents."""

from ...forms import CurrentAgent
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("memory/sources", "Sources", order=70)
def sources(agent: CurrentAgent, q: str = "", chats: int = 0, documents: int = 0) -> Markup:
    browse = agent.memory.browse
    found = {"chats": browse.chats(q, chats), "documents": browse.documents(q, documents)}
    return render("memory/sources", q=q, **found)
