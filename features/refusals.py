"""Refused facts as the owner handles them: list, accept or dismiss one, or answer a doubt."""

from ..memory.facts import history, policy, refusals
from ..memory.facts.facts import wording_of
from ..memory.facts.policy import Proposal
from ..memory.facts.refusals import RefusedFact
from ..memory.search.hits import Hit
from ..record.items import PRIVATE, load_items, parse_id
from .feature import Confirmation, Feature

_ASKED_AT_ONCE = 3
"""An import may raise many doubts. The others wait in the list."""


class Refusals(Feature):
    """What a model proposed to remember and was refused, as `agent.refused`."""

    def all(self, limit: int = 50) -> list[RefusedFact]:
        """Those that the owner has not answered, the newest first."""
        with self.memory.record.read() as db:
            return refusals.listed(db, limit)

    def accept(self, refusal_id: str | int) -> Hit:
        """Store it as the owner's word, dated from its source."""
        record = self.memory.record
        with record.write() as db:
            refused = refusals.close(db, parse_id(refusal_id))
            said = load_items(db, history.source_ids(db, refused.id)).values()
            # Someone else's line is no source of the owner's word: the owner now states it.
            own = [each for each in said if (each.origin, each.audience) == ("owner", PRIVATE)]
            source = own[0] if own and len(said) == 1 else None
            since = max((each.time for each in said), default=refused.time)
            pin = refusals.RefusalDetail.of(refused.detail).pin
            proposal = Proposal(refused.text or "", "owner", since, source, pin=pin)
            if source:
                proposal.tainted = False
            run_id = history.begin_run(db, "remember")
            fact_id = policy.apply(db, run_id, proposal, wording_of(record, proposal.text))
        return self.memory.publish(fact_id)

    def dismiss(self, refusal_id: str | int) -> None:
        """Take it off the list, and store nothing."""
        with self.memory.record.write() as db:
            refusals.close(db, parse_id(refusal_id))

    def reopen(self, refusal_id: str | int) -> None:
        """Take back its dismissal."""
        with self.memory.record.write() as db:
            refusals.reopen(db, parse_id(refusal_id))

    def confirmations(self) -> list[Confirmation]:
        with self.memory.record.read() as db:
            doubts = refusals.listed(db, _ASKED_AT_ONCE, doubts_only=True)
        title = "Shall I remember this as your word?"
        return [Confirmation(each.id, title, f"{each.text}\n\n{each.reason}") for each in doubts]

    def resolve(self, key: str, accept: bool) -> str:
        if accept:
            return f"Stored as #{self.accept(key).id}."
        self.dismiss(key)
        return "It is dismissed."
