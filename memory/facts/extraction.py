"""The steps that turn a batch of texts into facts. The extraction graph puts them in order."""

from dataclasses import replace

from ...record.database import Record
from ...record.items import Item, load_items
from ..background_model import BackgroundModel
from ..batches import samples
from ..batches.skipping import WHOLE, TextRange, fit_to_show
from . import backlog, comparison, history
from .backlog import Portion
from .comparison import Finding
from .reading import CommitmentWatch, read_claims
from .refusals import Refusal, keep
from .verifying import Statement, verify


def read(record: Record, portion: Portion, *, alone: bool = False) -> list[Item]:
    """The batch, after the message that came before it, which may be the question it answers."""
    with record.read() as db:
        texts = sorted(load_items(db, portion.ids).values(), key=lambda item: item.id)
        parent = [texts[0].parent_id] if texts[0].parent_id and not alone else []
        before = fit_to_show(db, load_items(db, parent).values())
    texts = [_piece_of(item, portion.spans.get(item.id, WHOLE)) for item in texts]
    return [each for each in (*(b for b in before if b.role == "assistant"), *texts) if each.text]


def _piece_of(item: Item, span: TextRange) -> Item:
    return replace(item, text=item.text and item.text[span.start : span.stop])


async def try_samples(model: BackgroundModel) -> None:
    """Raises ModelError unless the model can find facts in harmless talk, and compare them."""
    findings, refused = await find_claims(model, samples.MESSAGES)
    if not (findings or refused):  # Then the check of a fact has not been tried.
        line = samples.MESSAGES[2]
        await verify(model.ask, [], [Statement(line, line.text or "", line.text)], model.zone)
    await comparison.try_sample(model)


async def find_claims(
    model: BackgroundModel, texts: list[Item], watch: CommitmentWatch | None = None
) -> tuple[list[Finding], list[Refusal]]:
    """What the model finds and the texts bear out, and what it finds and is refused."""
    reading = await read_claims(model, texts, watch)
    findings = [Finding(each) for each in reading.proposals]
    for cause, effect in reading.causes:
        findings[effect].caused_by.append(findings[cause])
    return findings, reading.refusals


def apply(
    record: Record, portion: Portion, findings: list[Finding], refused: list[Refusal], purpose: str
) -> None:
    """Store the findings as one run, and count the batch as mined, all or nothing."""
    with record.write() as db:
        sources = [each.proposal.source for each in findings if each.proposal.source]
        sources += (source for each in refused for source in each.sources)
        read = {source.id: source.text for source in sources}
        # A source may have been erased or replaced while the model was reading it.
        live = {
            key: _piece_of(source, portion.spans.get(key, WHOLE)).text
            for key, source in load_items(db, read).items()
            if not source.replaced
        }
        if any(live.get(key) and live[key] != text for key, text in read.items()):
            return  # It has only lost words, so the batch is read again for its other facts.
        backlog.advance(db, portion)
        for each in refused:
            if all(live.get(source.id) for source in each.sources):
                keep(db, each)
        if findings := [each for each in findings if live.get(each.source_id)]:
            comparison.store(db, record, history.begin_run(db, purpose), findings)
