"""What an import did."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...config.limits import storable
from ...config.wording import counted

UNREADABLE = "files that could not be read"

_NAMES_SHOWN = 10
_CAUSES_SHOWN = 200


@dataclass(frozen=True)
class LeftOut:
    """A file, or a part of one, that an import did not take."""

    name: str
    reason: str
    """What it is counted under, in the plural."""
    cause: str = ""
    """What is wrong with this one, if anything is."""


@dataclass
class ImportReport:
    """The counts of one import: a history's messages, a document's passages, or items."""

    path: str
    kind: str = "history"
    format: str = ""
    imported: int = 0
    already_stored: int = 0
    erased: int = 0
    """Those that the owner had erased, and that stay so."""
    replaced: int = 0
    """Passages of the file's last version that this one no longer has."""
    empty: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    """What else was left out, by its reason."""
    left_out: list[LeftOut] = field(default_factory=list)
    """Those of the skipped that have a name."""
    threads: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count

    def leave_out(self, parts: Iterable[LeftOut]) -> None:
        """Count these, and keep their names."""
        for each in parts:
            self.skip(each.reason)
            self.left_out.append(LeftOut(storable(each.name), each.reason, storable(each.cause)))

    @property
    def named(self) -> list[str]:
        """What was left out, in lines for the owner: one for each fault, one for each reason."""
        faults = [each for each in self.left_out if each.cause]
        lines = [f"Left out {each.name}: {each.cause}." for each in faults[:_CAUSES_SHOWN]]
        if more := faults[_CAUSES_SHOWN:]:
            lines.append(f"Left out {len(more):,} more, which `import --json` names.")
        by_reason: dict[str, list[str]] = {}
        for each in self.left_out:
            if not each.cause:
                by_reason.setdefault(each.reason, []).append(each.name)
        for reason, names in by_reason.items():
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
            lines.append(f"Left out as {reason}: {', '.join(names[:_NAMES_SHOWN])}{more}.")
        return lines

    @property
    def others(self) -> dict[str, int]:
        return {
            "already stored": self.already_stored,
            "erased before": self.erased,
            "replaced": self.replaced,
            "empty": self.empty,
        }

    def __str__(self) -> str:
        unit = {"history": "message", "document": "passage"}.get(self.kind, "item")
        others = "".join(f", {count:,} {why}" for why, count in self.others.items() if count)
        line = f"{self.path}: {counted(self.imported, unit)} imported{others}"
        if self.threads:
            many = f"{len(self.threads):,} threads"
            line += f" (thread {self.threads[0]})" if len(self.threads) == 1 else f" ({many})"
        if skipped := ", ".join(f"{why} ({count:,})" for why, count in self.skipped.items()):
            line += f". Skipped: {skipped}"
        return "\n  ".join([" ".join([f"{line}.", *self.notes]), *self.named])
