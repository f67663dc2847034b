"""`Agent`: the one door to Everthread."""

from ..config.errors import EverthreadError, Stopped, Veto
from ..memory.erasure.plans import Preview, PreviewChanged
from ..memory.messages import Message
from ..memory.old_branches import ConfirmationNeeded, Leaving, OldBranch
from ..memory.runs.approvals import Approval
from ..memory.runs.run import Run, Terms
from ..memory.search.hits import Hit
from ..nodes.events import (
    ApprovalNeeded,
    Event,
    Failed,
    Finished,
    Listening,
    Notice,
    Reasoning,
    Recalled,
    Reply,
    Restarted,
    Said,
    Started,
    Step,
    Text,
    ToolCalled,
    ToolReturned,
)
from ..tools.hooks import HookCall
from ..tools.tool import Tool, ToolContext
from .agent import Agent
from .feed import Update
from .incoming import Attachment, Incoming, Quoted, Submission
from .part import Confirmation

__all__ = [
    "Agent",
    "Approval",
    "ApprovalNeeded",
    "Attachment",
    "Confirmation",
    "ConfirmationNeeded",
    "Event",
    "EverthreadError",
    "Failed",
    "Finished",
    "Hit",
    "HookCall",
    "Incoming",
    "Leaving",
    "Listening",
    "Message",
    "Notice",
    "OldBranch",
    "Preview",
    "PreviewChanged",
    "Quoted",
    "Reasoning",
    "Recalled",
    "Reply",
    "Restarted",
    "Run",
    "Said",
    "Started",
    "Step",
    "Stopped",
    "Submission",
    "Terms",
    "Text",
    "Tool",
    "ToolCalled",
    "ToolContext",
    "ToolReturned",
    "Update",
    "Veto",
]
