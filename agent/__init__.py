"""`Agent`: the one door to Everthread."""

from ..config.errors import EverthreadError, Stopped, Veto
from ..features.feature import Confirmation
from ..memory.erasure.plans import Preview, PreviewChanged
from ..memory.personalities import COMMON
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
from ..record.incoming import Attachment, Incoming, Quoted, Submission
from ..record.messages import Message
from ..record.old_branches import ConfirmationNeeded, Leaving, OldBranch
from ..record.runs.approvals import Approval
from ..record.runs.run import Run, Terms
from ..record.threads import MAIN
from ..tools.hooks import HookCall
from ..tools.tool import Tool, ToolContext
from .agent import Agent
from .feed import Update

__all__ = [
    "COMMON",
    "MAIN",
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
