"""What an import did."""

from dataclasses import dataclass, field


@dataclass
class ImportReport:
    """It counts a history's messages, a document's passages, or an export's items."""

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
    threads: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count

    @property
    def others(self) -> dict[str, int]:
        return {
            "already stored": self.already_stored,
            "erased before": self.erased,
            "replaced": self.replaced,
            "empty": self.empty,
        }

    def __str__(self) -> str:
        unit = {"history": "messages", "document": "passages"}.get(self.kind, "items")
        line = f"{self.path}: {self.imported:,} {unit} imported{_counted(self.others, ', ')}"
        if self.threads:
            many = f"{len(self.threads):,} threads"
            line += f" (thread {self.threads[0]})" if len(self.threads) == 1 else f" ({many})"
        return " ".join([f"{line}{_counted(self.skipped, '. Skipped: ')}.", *self.notes])


def summary(reports: list[ImportReport]) -> str:
    lines = list(map(str, reports))
    if len(reports) > 1:
        lines.append(f"In all: {sum(each.imported for each in reports):,} imported.")
    return "\n".join(lines)


def _counted(counts: dict[str, int], lead: str) -> str:
    parts = [f"{count:,} {why}" for why, count in counts.items() if count]
    return lead + ", ".join(parts) if parts else ""
