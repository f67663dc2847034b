"""`Agent`: the one door to Everthread."""

from ..config.errors import EverthreadError, Stopped, Veto
from ..config.past import Filter
from ..features.commitments.store import Commitment
from ..features.feature import Confirmation
from ..memory.browsing import PAGE_ROWS, Paged
from ..memory.entities.labels import Entity
from ..memory.erasure.plans import Preview, PreviewChanged
from ..memory.importers.report import ImportReport
from ..memory.importers.times import DateOrderNeeded
from ..memory.past.pages import PastPage
from ..memory.personalities import COMMON
from ..memory.score_parts import score_parts
from ..memory.search.hits import Hit
from ..nodes import events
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
from ..record.listing import Listing
from ..record.messages import Message
from ..record.old_branches import ConfirmationNeeded, Leaving, OldBranch
from ..record.runs.approvals import Approval, Decision
from ..record.runs.run import INSIDE, TO_OWNER, Run, Terms
from ..record.threads import MAIN
from ..tools.hooks import HookCall
from ..tools.tool import Tool, ToolContext
from .agent import Agent
from .feed import Update

__all__ = [
    "COMMON",
    "INSIDE",
    "MAIN",
    "PAGE_ROWS",
    "TO_OWNER",
    "Agent",
    "Approval",
    "ApprovalNeeded",
    "Attachment",
    "Commitment",
    "Confirmation",
    "ConfirmationNeeded",
    "DateOrderNeeded",
    "Decision",
    "Entity",
    "Event",
    "EverthreadError",
    "Failed",
    "Filter",
    "Finished",
    "Hit",
    "HookCall",
    "ImportReport",
    "Incoming",
    "Leaving",
    "Listening",
    "Listing",
    "Message",
    "Notice",
    "OldBranch",
    "Paged",
    "PastPage",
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
    "events",
    "score_parts",
]
