"""Results as plain text, the same in every interface. It is never to be read as markup.

With `brief`, long results are cut to fit a phone. An erasure is worded by its `Listing`.
"""

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from typing import Any

from ...config.wording import counted, dollars
from ...features.commitments.store import Commitment
from ...features.pins.standing import Pin
from ...memory.explaining import Explanation
from ...memory.facts.backlog import Estimate
from ...memory.facts.facts import Revision
from ...memory.importers.report import ImportReport
from ...memory.past.pages import PastPage
from ...memory.personalities import Personality
from ...memory.score_parts import score_parts
from ...memory.search.hits import Hit
from ...models.plan_accounts import PlanAccount
from ...record.incoming import Submission
from ...record.items import PRIVATE
from ...record.messages import Message
from ...record.old_branches import OldBranch
from ...record.runs.approvals import Approval, Decision
from ...record.runs.journal import Call
from ...record.runs.run import Run
from ...record.spending.budget import BudgetStatus
from ...record.spending.shares import TITLES
from ...record.threads import Thread
from ...record.traces import TurnTrace
from ...record.usage import DailyUsage

_HIT_CHARS = 2_000
_BRIEF_HIT_CHARS = 400
_BRIEF_HITS = 10
_GLIMPSE_CHARS = 100

SEARCHABLE_SOON = (
    "Keyword search works now. Search by meaning follows: your own messages first, the newest "
    "first, each as soon as it is done."
)

PARTIES = {"owner": "You promised", "owed": "You are waiting", "agent": "I promised"}

_CHANGES = {
    "add": "added #{fact}",
    "confirm": "#{other} confirmed #{fact}",
    "close": "#{other} ended #{fact}",
    "correct": "#{other} corrected #{fact}",
    "merge": "merged #{fact} into #{other}",
    "retire": "retired #{fact}",
    "conflict": "#{fact} conflicts with #{other}",
    "split": "made #{fact} of the earlier time that #{other} held",
    "promote": "put line #{fact} in the profile",
    "drop": "took line #{fact} out of the profile",
}


def shortened(text: str, most: int | None) -> str:
    return text if most is None or len(text) <= most else f"{text[:most]}…"


def glimpse(text: str | None) -> str:
    """The start of a text, on one line."""
    return " ".join(shortened(text or "", _GLIMPSE_CHARS).split())


def hits(found: Sequence[Hit], *, explain: bool = False, brief: bool = False) -> str:
    shown = found[:_BRIEF_HITS] if brief else found
    parts = [_hit(each, explain=explain, brief=brief) for each in shown]
    if len(shown) < len(found):
        parts.append(f"…and {len(found) - len(shown)} more")
    return "\n\n".join(parts) or "Nothing relevant is remembered."


def past(page: PastPage, offset_option: str, *, brief: bool = False) -> str:
    """A page of the past. `offset_option` is what is typed before the next page's offset."""
    parts = [page.summary]
    for heading, found in page.sections():
        parts += [heading, *(_hit(each, brief=brief) for each in found)]
    if page.next_offset:
        parts.append(f"For more, add {offset_option}{page.next_offset}")
    return "\n\n".join(filter(None, parts))


def hit_author(hit: Hit) -> str:
    """Who said a message. For anything else its kind, with its origin unless that is the owner."""
    if hit.kind == "message":
        return hit.speaker or ""
    return hit.kind if hit.origin == "owner" else f"{hit.kind} ({hit.origin})"


def hit_notes(hit: Hit) -> list[str]:
    """Where it is from, who else knows it, and whether it has stopped being true."""
    details = hit.details
    notes = [hit.thread, hit.external_id, details.get("link") or details.get("file")]
    if "path" in details:
        notes.append(f"{details['shelf']}/{details['path']}")
    if "page" in details:
        notes.append(f"page {details['page']}")
    if details.get("shared"):
        notes.append("shared with the web reader")
    if (ended := details.get("valid_to")) == hit.time:
        notes.append("corrected")
    elif ended:
        notes.append(f"until {ended.astimezone(hit.time.tzinfo):%Y-%m-%d}")
    return [note for note in notes if note]


def hit_updates(hit: Hit) -> list[str]:
    """The facts that have replaced it, or conflict with it, in words."""
    return [
        *(f"Now: {text}" for text in hit.details.get("now", ())),
        *(f"Conflicts with: {text}" for text in hit.details.get("conflicts_with", ())),
    ]


def explanation(why: Explanation, *, brief: bool = False) -> str:
    parts = [_hit(why.memory, brief=brief), *explanation_notes(why)]
    for title, found in explanation_lists(why).items():
        parts.append(f"{title}:\n{_indent(hits(found, brief=brief))}")
    if why.revisions:
        parts.append(f"Revisions:\n{_indent(revisions(why.revisions, why.memory.time.tzinfo))}")
    return "\n\n".join(parts)


def explanation_notes(why: Explanation) -> list[str]:
    """What the owner must know about the memory, beside its lists."""
    notes = ["It is withdrawn from recall."] if why.withdrawn else []
    if why.memory.kind == "fact" and not why.sources:
        notes.append("You stated it yourself.")
    elif not (why.sources or why.recalled):
        notes.append("Nothing else went into it.")
    if why.said:
        about = f" It is about {why.about}." if why.about else ""
        notes.append(
            f"First said on {why.said[0]:%Y-%m-%d}; true from {why.memory.time:%Y-%m-%d}.{about}"
        )
    return notes


def explanation_lists(why: Explanation) -> dict[str, list[Hit]]:
    """The memories that it is tied to, by title. Empty lists are left out."""
    lists = {
        "Replaced by": why.replaced_by,
        "Replaces": why.replaces,
        "Conflicts with": why.conflicts,
        "Sources": why.sources,
        "Recalled for it": why.recalled,
        "Made from it": why.derived,
    }
    return {title: found for title, found in lists.items() if found}


def revision(change: Revision) -> str:
    text = _CHANGES[change.action].format(fact=change.fact, other=change.other)
    return f"{text} (undone)" if change.undone else text


def revisions(found: Iterable[Revision], zone: tzinfo | None) -> str:
    return "\n".join(
        f"{each.id}  {each.run}  {_minute(each.time, zone)}  {each.by}: {revision(each)}"
        for each in found
    )


def messages(found: Iterable[Message], most: int | None = None) -> str:
    """Each is cut to `most` characters, if that is given."""
    shown = (
        f"#{each.id}  {each.time:%Y-%m-%d %H:%M}  {each.speaker}\n"
        + _indent(shortened(each.text, most))
        for each in found
    )
    return "\n".join(shown) or "Nothing has been said here."


def threads(found: Iterable[Thread], zone: tzinfo, current: str | None = None) -> str:
    lines = []
    for each in found:
        parts = [f"{'→' if each.name == current else '•'} {each.name} ({each.messages:,})"]
        if each.audience != PRIVATE:
            parts.append("in a group")
        if each.forked_from:
            parts.append(f"forked from {each.forked_from}")
        if each.last_time:
            parts.append(f"last used {_minute(each.last_time, zone)}")
        lines.append(", ".join(parts))
    return "\n".join(lines)


def branches(found: Iterable[OldBranch], zone: tzinfo) -> str:
    shown = (
        f"{each.id}. {glimpse(each.first)} … {glimpse(each.last)}\n"
        f"  {counted(each.messages, 'message')}, set aside {_minute(each.time, zone)}"
        for each in found
    )
    return "\n".join(shown) or "Nothing has been set aside here."


def waiting(found: Iterable[Submission], zone: tzinfo) -> str:
    shown = (
        f"{each.id}. {glimpse(' '.join([each.text, *each.files]))}\n"
        f"  waiting in {each.thread} since {_minute(each.time, zone)}"
        for each in found
    )
    return "\n".join(shown) or "Nothing waits."


def plans(accounts: Sequence[PlanAccount]) -> str:
    """The accounts with Claude Code or Codex, of which the first is in use."""
    if not accounts:
        return "No account is listed. Put their names and folders in the setting model.accounts."
    first, *others = (f"{each.name} ({each.folder}): {each.state}" for each in accounts)
    return "\n".join([f"{first}, in use", *others])


def personalities(found: Iterable[Personality]) -> str:
    return "\n".join(f"• {each.name}: {each.description}" for each in found)


def runs(found: Iterable[Run], calls_of: Callable[[int], Iterable[Call]], zone: tzinfo) -> str:
    """A line each, which names the calls that may or may not have taken effect."""
    lines = []
    for run in found:
        by = "task" if run.is_task else "subagent" if run.parent_id else run.terms.driver
        line = f"{run.id}. {_minute(run.started, zone)}  {by} in {run.thread}: {run.status}"
        if in_doubt := [call.tool for call in calls_of(run.id) if call.state == "in_doubt"]:
            line += f", in doubt: {', '.join(in_doubt)}"
        lines.append(line)
    return "\n".join(lines) or "Nothing is running."


def imports(reports: Sequence[ImportReport]) -> str:
    lines = list(map(str, reports))
    if len(reports) > 1:
        lines.append(f"In all: {sum(each.imported for each in reports):,} imported.")
    return "\n".join(lines)


def estimate(cost: Estimate) -> str:
    text = f"Mining {counted(cost.texts, 'imported text')} for facts would take {cost}."
    if cost.declined:
        text += f" That includes {cost.declined:,} that you chose to keep from the model."
    return text


def total_cost(rows: Sequence[DailyUsage]) -> str:
    """The sum, as "at least" if some of the calls have no price."""
    priced = [row.cost for row in rows if row.cost is not None]
    if len(priced) == len(rows):
        return dollars(sum(priced))
    return f"at least {dollars(sum(priced))}" if priced else dollars(None)


def budget_shares(today: BudgetStatus) -> list[tuple[str, str, str]]:
    """Each kind of unattended work, with the tokens and money that it has spent."""
    return [
        (TITLES[share], f"{spent.tokens:,}", dollars(spent.dollars))
        for share, spent in today.shares.items()
    ]


def trace(turn: TurnTrace) -> str:
    parts = [f"Recall went without the {arm} arm, which failed." for arm in turn.failed_arms]
    for number, request in enumerate(turn.requests, 1):
        usage = request.usage
        reported = f"{usage.model} reported no usage."
        if usage.reported:
            reported = (
                f"{usage.model} counted {usage.input_tokens:,} in, "
                f"{usage.cached_tokens:,} of them cached, and {usage.output_tokens:,} out."
            )
        if usage.cost is not None:
            reported += f" It cost {'' if usage.reported else 'about '}{dollars(usage.cost)}."
        lines = [
            f"Message #{turn.message_id}, request {number}: {counted(request.tokens, 'token')}",
            *(f"{tokens:>9,}  {section}" for section, tokens in request.sections.items()),
            f"{request.reused_share:.0%} of it starts as the last request did. {reported}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def approval_heading(asked: Approval, most: int | None = None) -> str:
    """The question and why it is asked, without the list of what the call would erase."""
    if asked.preview:
        return f"Allow {asked.tool}?\n{asked.warning}".strip()
    reason, arguments = shortened(asked.reason, most), approval_arguments(asked, most)
    return f"Allow {asked.tool}?\n{reason}\n\n{arguments}".strip()


def approval_text(asked: Approval, most: int | None = None) -> str:
    """All that the owner needs to answer. Its reason and arguments are each cut to `most`."""
    heading = approval_heading(asked, most)
    return f"{heading}\n{asked.preview}" if asked.preview else heading


def approvals(found: Iterable[Approval], most: int | None = None) -> str:
    shown = (f"Approval {each.id}, in {each.thread}. {approval_text(each, most)}" for each in found)
    return "\n\n".join(shown) or "Nothing waits."


def answer_commands(number: str, choices: Mapping[Any, str]) -> str:
    """What stands in for a card's buttons."""
    return "\n".join(f"{label}: /answer {number} {choice}" for choice, label in choices.items())


def approval_arguments(asked: Approval, most: int | None = None) -> str:
    fields = json.loads(asked.arguments).items()
    text = "\n".join(f"{_argument(name)}: {_argument(value)}" for name, value in fields)
    if most is not None and len(text) > most:
        return f"{text[:most]}\n[{len(text) - most:,} more characters: see the dashboard]"
    return text


def approval_choices(asked: Approval) -> dict[Decision, str]:
    """The answers that mean something for this call, with their labels."""
    choices: dict[Decision, str] = {"once": "Allow once", "deny": "Deny"}
    if asked.site:
        choices["run"] = "On this site, for this task"
    elif not (asked.each_time or asked.preview):
        choices["run"], choices["always"] = "For this task", "Always"
        if asked.family:
            choices["family"] = f"Always the read-only tools of {asked.family}"
    return choices


def _argument(value: object) -> str:
    """No value can hide a control character, or pass one of its lines off as another argument."""
    if isinstance(value, str) and value.replace("\n", "").isprintable():
        return value.replace("\n", "\n  ")
    return json.dumps(value, ensure_ascii=False)


def _hit(hit: Hit, *, explain: bool = False, brief: bool = False) -> str:
    place, shown_id = ", ".join(hit_notes(hit)), hit.details.get("known_as", hit.id)
    lines = [
        f"#{shown_id}  {hit.time:%Y-%m-%d %H:%M}  {hit_author(hit)}  {place}".rstrip(),
        _indent(hit.matching_part(_BRIEF_HIT_CHARS if brief else _HIT_CHARS)),
        *map(_indent, hit_updates(hit)),
    ]
    if explain:
        ranks = ", ".join(f"{arm} #{rank}" for arm, rank in hit.arms.items()) or "its neighbours"
        lines.append(f"    score {hit.score:.2f} · found by {ranks}")
        lines += (f"    {part.points:+6.2f}  {part.reason}" for part in score_parts(hit.signals))
    return "\n".join(lines)


def _minute(time: datetime, zone: tzinfo | None) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M}"


def _indent(text: str) -> str:
    return textwrap.indent(text, "  ")


def commitments(found: Sequence[Commitment]) -> str:
    return "\n\n".join(map(commitment, found)) or "There are no such commitments."


def commitment(one: Commitment | None) -> str:
    """None stands for one whose making was taken back."""
    if one is None:
        return "That commitment is taken back."
    notes = commitment_notes(one, datetime.now(one.said.tzinfo).date())
    return f"#{one.id} {one.what}\n{' · '.join(notes)}"


def commitment_notes(one: Commitment, today: date) -> list[str]:
    """Whose it is, when it was said, when it is due, and how it ended."""
    notes = [PARTIES[one.who], f"said {one.said:%Y-%m-%d}"]
    if one.due:
        is_late = one.state == "open" and one.due < today
        notes.append(f"overdue since {one.due}" if is_late else f"due {one.due}")
    if one.state != "open":
        notes.append(f"{one.state} {one.changed:%Y-%m-%d}")
    return notes


def pins(found: Sequence[Pin]) -> str:
    by_topic: dict[str, list[str]] = {}
    for pin in found:
        room = "" if pin.in_prompt else "  (no room: recalled by subject)"
        line = f"#{pin.id}  {pin.time:%Y-%m-%d}  {pin.text}{room}"
        by_topic.setdefault(pin.topic, [pin.topic.capitalize()]).append(line)
    return "\n\n".join(map("\n".join, by_topic.values())) or "Nothing is pinned."


def unpinned(pin: Pin) -> str:
    return f"Unpinned #{pin.id}, which is still remembered: {pin.text}"
