"""The agent's changes to its own nodes and topology, as `agent.changes`."""

from collections.abc import Iterable

from ...record.items import parse_id
from ...tools.sandbox.tools import risk_under
from ...tools.tool import Tool
from ..feature import Confirmation, Feature, FeatureContext
from .changes import ChangeStore
from .trial import propose

# A card in Telegram shows no more, and nobody should accept code of which they saw only a part.
_CARD_CHARS = 1_800


class SelfModification(Feature):
    """Lets the model propose a change, and the owner install it."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.store = ChangeStore(self.memory.home)

    def tools(self) -> Iterable[Tool]:
        if (settings := self.context.sandbox.settings).backend == "off":
            return ()
        risk, category = risk_under(settings), "changing your own code"
        return [Tool.of(self.self_propose, risk=risk, repeatable=True, category=category)]

    def confirmations(self) -> list[Confirmation]:
        cards = (
            Confirmation(
                str(change.id),
                f"Install change {change.id} ({change.branch})? It will run outside the sandbox.",
                f"{change.diff}\n{change.report}",
            )
            for change in self.store.all()
            if change.status == "proposed" and change.passed
        )
        return [card for card in cards if len(card.text) <= _CARD_CHARS]

    def resolve(self, key: str, accept: bool) -> str:
        change_id = parse_id(key)
        if not accept:
            return f"Rejected change {self.store.reject(change_id).id}."
        self.store.approve(change_id)
        return "Installed. It applies after a restart; `everthread changes revert` takes it back."

    async def self_propose(self, branch: str) -> str:
        """Test a workspace branch that changes your own nodes or topology, and offer it to the
        owner. See the coding skill."""
        change = await propose(self.context.sandbox, self.store, branch)
        if not change.passed:
            return f"{change.report}\nIt cannot be installed until it passes."
        return (
            f"{change.report}\nThe owner can now read and approve change {change.id}: in the "
            f"Workspace tab, or with `everthread changes show {change.id}`."
        )
